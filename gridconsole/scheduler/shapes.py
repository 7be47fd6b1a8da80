"""Jobs that nothing in the pool can tell apart share a shape, which is matched once for them all."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from gridconsole.classad import Ad
from gridconsole.scheduler import ads
from gridconsole.scheduler.marks import Mark, marks_of, unreduced
from gridconsole.scheduler.model import Job, Request
from gridconsole.scheduler.policy import NO_QUEUE, Policy, Queue

_MOST_REQUESTS_REMEMBERED = 200_000


@dataclass(eq=False, frozen=True, slots=True, weakref_slot=True)
class Shape:
    cpus: int
    memory_mb: int | None
    gpus: int
    gpu_model: str
    gpu_memory_mb: int
    from_admin: bool
    rerunnable: bool
    time_limit_s: int | None  # Only where it must end before a booking or a maintenance window starts.
    queue: Queue | None  # None for one that has been removed.
    nodes: int
    same: str
    disk_mb: int
    exclusive: bool
    is_staged: bool
    avoids: frozenset[str]  # In lower case.
    os: str  # Empty for any but Windows.
    runtimes: tuple[str, ...]
    serves: bool
    owning_project: str  # Its project in lower case, if that owns nodes.
    kind: Hashable  # Jobs of different kinds tend to wait for different nodes, so room is held for one of each.
    bookings: frozenset[int]  # Those that it may use.
    on_cpus: "Shape | None"  # What it runs as when its GPUs are optional and none is free.
    reads: frozenset[str]  # Every name that matching it may look up, in its own ad or a slot's.
    marks: frozenset[Mark]
    ad: Ad  # Only that much of it.

    @property
    def forms(self) -> tuple["Shape", ...]:
        return (self, self.on_cpus) if self.on_cpus else (self,)


class Shapes:
    """Valid for as long as the pool's expressions read these names and have these marks."""

    def __init__(self, pool_reads: frozenset[str], policy: Policy, pool_marks: frozenset[Mark] = frozenset()) -> None:
        self.pool_reads, self.pool_marks = pool_reads, pool_marks
        self._policy = policy
        self._owners = _owners(policy)
        self._has_maintenance = any(each.is_maintenance for each in policy.bookings)
        self._by_request = WeakValueDictionary[Hashable, Shape]()
        self._recent = deque[Shape](maxlen=256)  # So that a shape outlasts a lull in its jobs.
        self._by_content = WeakValueDictionary[Hashable, Shape]()

    def would_serve(self, policy: Policy) -> bool:
        mine = self._policy
        return (mine.bookings, mine.queues, self._owners) == (policy.bookings, policy.queues, _owners(policy))

    def of(self, job: Job) -> Shape:
        shape = self._by_request.get(job.request) or self._by_request.get((job.request, job.id, job.priority))
        if shape is None:
            shape = self._make(job, job.request)
            is_shared = shape.reads.isdisjoint(ads.OF_ONE_JOB)
            if len(self._by_request) >= _MOST_REQUESTS_REMEMBERED:
                self._by_request.clear()
            self._by_request[job.request if is_shared else (job.request, job.id, job.priority)] = shape
        return shape

    def _make(self, job: Job, request: Request) -> Shape:
        whole_ad, queue = ads.job_ad(job, request), self._policy.queue(request.queue)
        same, selector = request.same.lower() if request.nodes > 1 else "", (queue or NO_QUEUE).nodes
        names = {*self.pool_reads, *selector.reads, "requirements", "rank", *([same] if same else ())}
        avoids = frozenset(map(str.lower, request.avoids))
        implied = {Mark("machine", name) for name in avoids}
        implied |= {Mark("disk", request.disk_mb * 1024)} if request.disk_mb else set()
        reads = ads.reachable(names, whole_ad) | {each.name for each in implied}
        ad = {name: whole_ad[name] for name in sorted(reads) if name in whole_ad}
        is_optional = request.gpus and request.gpus_optional
        project = (request.project or "").lower()
        owning_project = project if project in self._owners else ""
        bookings = frozenset(booking.id for booking in self._policy.bookings if request.holds(booking))
        content = (
            *(request.cpus, request.memory_mb, request.gpus, request.gpu_model.casefold(), request.gpu_memory_mb or 0),
            *(request.from_admin, request.rerunnable),
            request.time_limit_s if self._has_maintenance or not request.rerunnable else None,
            *(queue, request.nodes, same, request.disk_mb or 0, request.exclusive, request.is_staged, avoids),
            request.os or ("any" if "opsys" in ads.reachable(["requirements", *selector.reads], whole_ad) else ""),
            request.runtimes,
            request.serves,
            owning_project,
            (
                request.queue.lower(),
                bool(request.gpus and not is_optional),
                request.requirements,
                request.os,
                owning_project,
                bookings,
            ),
            bookings,
            self._make(job, request._replace(gpus=0, gpu_model="", gpu_memory_mb=None)) if is_optional else None,
            reads,
            self.pool_marks | marks_of([*ad.values(), selector]) | unreduced(same) | implied,
        )
        key = content, tuple(ad.items())
        if (shape := self._by_content.get(key)) is None:
            shape = self._by_content[key] = Shape(*content, ad)
            self._recent.append(shape)
        return shape


def _owners(policy: Policy) -> set[str]:
    return {group.owner.lower() for group in policy.groups if group.owner}
