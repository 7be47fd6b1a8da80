"""What a policy does with a job as it is submitted, by the rules that real submissions meet."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from gridconsole.jobs.queue_limits import Breach, as_admitted, breaches, crowding, queue_named
from gridconsole.jobs.queue_ranking import ranked
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.scheduler.model import Job, Request, Slot
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import Survey, unhurried
from gridconsole.whatif.machine import Hardware, Size, size_in_words

_CLOCK = frozenset({"clockmin", "clockday"})
_REASONS = {"queue": "queue closed", "project": "no access", "time_limit_s": "time limit", "cpus": "core limit"}
TOO_MANY_WAITING, FITS_NO_NODE, NEVER_STARTS = "too many waiting", "fits no node", "never starts"


class Wish(NamedTuple):
    """A job as its owner would submit it. Amounts are for all of its nodes."""

    user: str
    project: str
    queue: str
    size: Size
    had_cpus: int
    had_nodes: int  # 0 if unknown.
    filled_nodes: bool
    time_limit_s: int | None
    limit_is_usual: bool  # It is presumed to follow its own queue's default.


class Refused(NamedTuple):
    reason: str
    detail: str


class Way(NamedTuple):
    queue: Queue | None
    request: Request


class Admission:
    def __init__(self, hardware: Hardware, policy: PolicyDocument, now: float, *, reroute: bool) -> None:
        self._hardware, self._policy, self._reroute = hardware, policy, reroute
        self._survey = Survey(hardware.idle_nodes(), _at_any_hour(policy).compiled(), now)
        self._slots: dict[Shape, list[Slot]] = {}
        self._ways: dict[Wish, list[Way] | Refused] = {}
        self._waiting = defaultdict[tuple[int, str], set[Job]](set)

    def enter(self, job: Job, wish: Wish) -> Refused | None:
        """Gives the job its request, as its queue has it."""
        if (ways := self._ways.get(wish)) is None:
            ways = self._ways[wish] = self._ways_in(job, wish)
        if isinstance(ways, Refused):
            return ways
        full: list[Breach] = []
        for queue, request in ways:
            if queue and queue.max_queued_per_user:
                waiting = self._waiting[job.owner, queue.name]
                if found := crowding(queue, len(waiting), 1):
                    full += found
                    continue
                waiting.add(job)
            job.request = request
            return None
        return Refused(TOO_MANY_WAITING, full[0].text)

    def started(self, job: Job) -> None:
        if waiting := self._waiting.get((job.owner, job.request.queue)):
            waiting.discard(job)

    def _ways_in(self, job: Job, wish: Wish) -> list[Way] | Refused:
        """Best first."""
        nodes = self._hardware.nodes_for(wish.size, wish.had_nodes, wish.filled_nodes)
        cpus, memory_mb, gpus = wish.size.split(nodes)
        who = Request(time_limit_s=wish.time_limit_s, owner_name=wish.user, project=wish.project or None)
        asked = who._replace(cpus=cpus, memory_mb=memory_mb or None, gpus=gpus, nodes=nodes)
        ways = [Way(None, asked)]
        if self._policy.queues:
            own = queue_named(self._policy, wish.queue)
            tried = [own] if own and not self._reroute else self._policy.queues
            requests = {each.name: _in_queue(asked, each, wish.limit_is_usual and each is own) for each in tried}
            # Limits go by the cores that it asked for, not by what spreading it evenly rounds them up to.
            misses = {it.name: breaches(requests[it.name]._replace(cpus=wish.size.cpus, nodes=1), it) for it in tried}
            if not (takers := [each for each in tried if not misses[each.name]]):
                nearest = (misses[own.name] if own else min(misses.values(), key=len))[0]
                return Refused(_REASONS[nearest.field], nearest.text)
            if len(takers) > 1:
                takers = ranked(replace(job, request=asked), takers, self._slots_for)
            ways = [Way(each, requests[each.name]) for each in takers]
        if self._hardware.is_bag and wish.had_cpus > self._hardware.cpus:
            return Refused(FITS_NO_NODE, f"it had {wish.had_cpus:,} cores, and there are {self._hardware.cpus:,}")
        return [way for way in ways if self._slots_for(replace(job, request=way.request))] or _misfit(ways[0].request)

    def _slots_for(self, job: Job) -> list[Slot]:
        shape = self._survey.shapes.of(job)
        if (slots := self._slots.get(shape)) is None:
            slots = self._slots[shape] = self._survey.suiting(shape, unhurried)
        return slots


def _in_queue(request: Request, queue: Queue, follows_default: bool) -> Request:
    has_default = follows_default and (queue.default_time_s or queue.max_time_s)
    return as_admitted(request._replace(time_limit_s=None) if has_default else request, queue)


def follows_clock(policy: PolicyDocument) -> bool:
    return any(each.reads_clock or each.reads & _CLOCK for each in policy.compiled().asked_of_jobs)


def _at_any_hour(policy: PolicyDocument) -> PolicyDocument:
    """A job that a node would not start at one hour has only to wait."""
    if not follows_clock(policy):
        return policy
    groups = [group.model_copy(update={"start": ""}) for group in policy.groups]
    return policy.model_copy(update={"start": "true", "groups": groups})


def _misfit(request: Request) -> Refused:
    size = size_in_words(request.cpus, request.memory_mb, request.gpus)
    where = f" of queue {request.queue}" if request.queue else ""
    if request.nodes > 1:
        return Refused(FITS_NO_NODE, f"fewer than {request.nodes:,} nodes{where} would each give it {size}")
    return Refused(FITS_NO_NODE, f"no node{where} would give it {size}")
