"""The changes that can be recommended. Each can be stored, and made to whatever a policy has since become."""

from itertools import count
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.text import counted
from gridconsole.jobs.queue_limits import queue_named, time_limit_in
from gridconsole.policy.document import PolicyDocument, Queue, Reservation

Kind = Literal["short_queue", "development_limits", "default_time", "shared_nodes", "order", "gpu_reservation"]
KINDS: dict[Kind, str] = {
    "short_queue": "A short queue",
    "development_limits": "Tighter development limits",
    "default_time": "A lower default time",
    "shared_nodes": "Shared nodes",
    "order": "A different order",
    "gpu_reservation": "A different GPU reservation",
}
# Not `fcfs`: it only leaves more cores idle, and the jobs that pile up make it by far the slowest to replay.
Order = Literal["fair", "easy"]
ORDERS: tuple[Order, ...] = get_args(Order)
GENERAL_QUEUE = "normal"
_TOP_PRIORITY = 1000


class _OfQueue(BaseModel):
    kind: Kind
    queue: Queue  # As it was replayed. A policy that has none of its name is given it.

    @property
    def subject(self) -> str:
        """Adjustments that differ only in degree have the same."""
        return f"{self.kind} {self.queue.name.lower()}"

    def _in(self, document: PolicyDocument) -> Queue:
        return queue_named(document, self.queue.name) or self.queue.model_copy(update={"nodes": "true"})


class ShortQueue(BaseModel):
    kind: Literal["short_queue"] = "short_queue"
    beside: str = ""  # The queue whose nodes, users and charges it has.
    max_time_s: int
    max_cpus: int

    @property
    def subject(self) -> str:
        return self.kind

    @property
    def title(self) -> str:
        return f"Add a short queue for jobs of up to {_size(self.max_time_s, self.max_cpus)}"

    def name_in(self, document: PolicyDocument) -> str:
        names = ("short" if number == 1 else f"short{number}" for number in count(1))
        return next(name for name in names if not queue_named(document, name))

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        like = queue_named(document, self.beside) or Queue(name=GENERAL_QUEUE)
        short = _revised(
            like,
            name=self.name_in(document),
            max_time_s=self.max_time_s,
            default_time_s=None,
            min_cpus=like.min_cpus if (like.min_cpus or 0) <= self.max_cpus else None,
            max_cpus=self.max_cpus,
            priority=min(like.priority + 1, _TOP_PRIORITY),
        )
        return _with_queue(document, short)


class DevelopmentLimits(_OfQueue):
    kind: Literal["development_limits"] = "development_limits"
    max_time_s: int
    max_cpus: int

    @property
    def title(self) -> str:
        return f"Limit queue {self.queue.name} to {_size(self.max_time_s, self.max_cpus)}"

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        queue = self._in(document)
        longest_s = min(self.max_time_s, queue.max_time_s or self.max_time_s)
        most_cpus = max(min(self.max_cpus, queue.max_cpus or self.max_cpus), queue.min_cpus or 1)
        default_s = queue.default_time_s and min(queue.default_time_s, longest_s)
        return _with_queue(
            document, _revised(queue, max_time_s=longest_s, max_cpus=most_cpus, default_time_s=default_s)
        )


class DefaultTime(_OfQueue):
    kind: Literal["default_time"] = "default_time"
    default_time_s: int

    @property
    def title(self) -> str:
        return f"Lower the default time of queue {self.queue.name} to {exact_duration_s(self.default_time_s)}"

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        queue = self._in(document)
        lower_s = min(self.default_time_s, time_limit_in(queue, None) or self.default_time_s)
        return _with_queue(document, _revised(queue, default_time_s=lower_s))


class SharedNodes(_OfQueue):
    kind: Literal["shared_nodes"] = "shared_nodes"

    @property
    def title(self) -> str:
        return f"Let jobs in queue {self.queue.name} share nodes"

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        return _with_queue(document, _revised(self._in(document), exclusive=False))


class NewOrder(BaseModel):
    kind: Literal["order"] = "order"
    order: Order

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.order}"

    @property
    def title(self) -> str:
        return f"Change the order of jobs to {self.order}"

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        return document.model_copy(update={"order": self.order})


class GpuReservation(BaseModel):
    kind: Literal["gpu_reservation"] = "gpu_reservation"
    rule: str  # A policy that has no rule of this name is given one.
    cpus_per_gpu: int
    lend: bool
    direction: Literal["more", "less", "lent"]

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.direction} {self.rule}"

    @property
    def title(self) -> str:
        lending = ", and lend them while they are idle" * self.lend
        return f"Keep {counted(self.cpus_per_gpu, 'core')} for each free GPU{lending}"

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        rules = {each.name: each for each in document.reservations}
        rule = rules.get(self.rule) or Reservation(name=self.rule, cpus_per_gpu=0)
        rules[self.rule] = rule.model_copy(update={"cpus_per_gpu": self.cpus_per_gpu, "lend": self.lend})
        return document.model_copy(update={"reservations": list(rules.values())})


Adjustment = Annotated[
    ShortQueue | DevelopmentLimits | DefaultTime | SharedNodes | NewOrder | GpuReservation, Field(discriminator="kind")
]


def _size(seconds: int, cpus: int) -> str:
    return f"{exact_duration_s(seconds)} and {counted(cpus, 'core')}"


def _revised(queue: Queue, **settings: Any) -> Queue:
    return Queue.model_validate(queue.model_dump() | settings)


def _with_queue(document: PolicyDocument, queue: Queue) -> PolicyDocument:
    """Once a pool has a queue every job needs one, so its first comes with another that takes the rest."""
    queues = {each.name.lower(): each for each in document.queues or [Queue(name=GENERAL_QUEUE)]}
    return document.model_copy(update={"queues": list((queues | {queue.name.lower(): queue}).values())})
