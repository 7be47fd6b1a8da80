"""Jobs that nothing in the pool can tell apart share a shape, which is matched once for them all."""

from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from gridconsole.classad import Ad
from gridconsole.scheduler import ads
from gridconsole.scheduler.marks import Mark, marks_of
from gridconsole.scheduler.model import Job, Request
from gridconsole.scheduler.policy import Booking


@dataclass(eq=False, frozen=True, slots=True, weakref_slot=True)
class Shape:
    cpus: int
    memory_mb: int | None
    gpus: int
    gpu_model: str
    gpu_memory_mb: int
    from_admin: bool
    rerunnable: bool
    time_limit_s: int | None  # Only of a job that cannot be evicted, and so must end before a booking starts.
    bookings: frozenset[int]  # Those that it may use.
    on_cpus: "Shape | None"  # What it runs as when its GPUs are optional and none is free.
    reads: frozenset[str]  # Every name that matching it may look up, in its own ad or a slot's.
    marks: frozenset[Mark]
    ad: Ad  # Only that much of it.

    @property
    def needs_gpus(self) -> bool:
        return self.gpus > 0 and self.on_cpus is None

    @property
    def forms(self) -> tuple["Shape", ...]:
        return (self, self.on_cpus) if self.on_cpus else (self,)


class Shapes:
    """Valid for as long as the pool's expressions read these names and have these marks, and it has these bookings."""

    def __init__(
        self, pool_reads: frozenset[str], bookings: tuple[Booking, ...], pool_marks: frozenset[Mark] = frozenset()
    ) -> None:
        self.pool_reads, self.pool_marks = pool_reads, pool_marks
        self._bookings = bookings
        self._by_request = WeakValueDictionary[Hashable, Shape]()
        self._by_content = WeakValueDictionary[Hashable, Shape]()

    def of(self, job: Job) -> Shape:
        shape = self._by_request.get(job.request) or self._by_request.get((job.request, job.id, job.priority))
        if shape is None:
            shape = self._make(job, job.request)
            is_shared = shape.reads.isdisjoint(ads.OF_ONE_JOB)
            self._by_request[job.request if is_shared else (job.request, job.id, job.priority)] = shape
        return shape

    def _make(self, job: Job, request: Request) -> Shape:
        whole_ad = ads.job_ad(job, request)
        reads = ads.reachable({*self.pool_reads, "requirements", "rank"}, whole_ad)
        ad = {name: whole_ad[name] for name in sorted(reads) if name in whole_ad}
        without_gpus = request._replace(gpus=0, gpu_model="", gpu_memory_mb=None)
        content = (
            *(request.cpus, request.memory_mb, request.gpus, request.gpu_model.casefold(), request.gpu_memory_mb or 0),
            *(request.from_admin, request.rerunnable, None if request.rerunnable else request.time_limit_s),
            frozenset(booking.id for booking in self._bookings if request.holds(booking)),
            self._make(job, without_gpus) if request.gpus and request.gpus_optional else None,
            reads,
            self.pool_marks | marks_of(ad.values()),
        )
        return self._by_content.setdefault((content, tuple(ad.items())), Shape(*content, ad))
