"""All that pages and services know of a pool which another scheduler runs. The bridges app provides it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias

from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.protocol import StreamName
from gridconsole.scheduler.findings import Explanation, Lint, SlotState

# Rows of the apps above this one.
Job: TypeAlias = Any
Attempt: TypeAlias = Any
Node: TypeAlias = Any
Booking: TypeAlias = Any
PolicyDocument: TypeAlias = Any


class Ability(Enum):
    """What a native pool can do, and a bridged one perhaps cannot."""

    SUBMIT = "submit jobs"
    ACT = "hold, release or cancel jobs"
    READ_OUTPUT = "read jobs' output"
    DRAIN = "drain or resume nodes"
    CONFIGURE = "apply policy"
    BOOK = "book nodes"
    EDIT = "edit a job or retry its tasks"
    WORKFLOWS = "run workflows, or files that become several jobs"
    MANAGE_AGENTS = "evict, label, move or benchmark nodes"
    TAKE_OUT_GPU = "keep one GPU from jobs"
    ELASTIC = "start and stop nodes, or keep to a power budget"
    SHARE = "show fair share"
    TUNE = "tune the policy by itself"


class Freshness(NamedTuple):
    as_of: datetime | None  # Of the oldest part. None until each has been heard once.
    troubles: list[str]  # A sentence for each part that is stale.

    @property
    def age_s(self) -> float | None:
        return (timezone.now() - self.as_of).total_seconds() if self.as_of else None


class Outside(Protocol):
    """The methods that change something are called within the service's transaction."""

    name: str  # Of the scheduler, for people.
    drain_effect: str  # A sentence.

    def why_not(self, ability: Ability) -> str:
        """A sentence, or nothing if it can."""

    def freshness(self, job: Job | None = None) -> Freshness: ...

    def drift(self) -> str:
        """A sentence, if the scheduler no longer has the policy that it was given."""

    def admit(self, job: Job, waits: Sequence[Any], groups: Sequence[dict[str, Any]]) -> None:
        """Refuses what the scheduler has no equivalent of."""

    def submit(self, job: Job, project: str) -> int:
        """This and the next two return the id of an order."""

    def act(self, actor: User | str, action: str, job_ids: Sequence[int], indices: str = "") -> int: ...

    def set_draining(self, actor: User, node_ids: Sequence[int], reason: str | None) -> int:
        """No reason at all resumes them."""

    def book(self, actor: User, booking: Booking) -> int: ...

    def unbook(self, actor: User, booking: Booking) -> None: ...

    def confirm(self, order_id: int) -> None:
        """After the commit. It waits a moment, and passes on the scheduler's refusal if one comes by then."""

    def explain(self, jobs: Sequence[Job]) -> dict[int, Explanation]: ...

    def warnings(self, job: Job) -> list[str]: ...

    def output(self, job: Job, attempt: Attempt, stream: StreamName, *, may_wait: bool) -> Any: ...

    def slots(self, node: Node) -> list[SlotState]: ...

    def unsupported(self, document: PolicyDocument) -> list[Lint]: ...

    def clear(self) -> None:
        """Forgets the pool's jobs and nodes, so that it can be removed."""


providers: list[Callable[[Any], Outside]] = []  # Each is given a pool.
