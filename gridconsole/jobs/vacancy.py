"""What a pool could start at this moment, for deciding whether work should move to it or from it."""

from datetime import UTC, datetime, timedelta

from django.db.models import Count, F, Q

from gridconsole.jobs import snapshot
from gridconsole.jobs.models import Job
from gridconsole.jobs.seating import Offer, Seating, enough
from gridconsole.jobs.standby import within_reach
from gridconsole.pools.models import Intent, Lease
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.room import find_room
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import HasTime

# A job that has waited longer has been seen by its controller, and evidently cannot use the room that there is.
_JUST_ARRIVED = timedelta(seconds=5)
_MOST_ARRIVALS = 500


class Vacancy:
    """Nodes that would be started for work count as room. Raises `OutOfTime` when matching has taken too long."""

    def __init__(self, pool_id: int, has_time: HasTime) -> None:
        self._pool_id, self._has_time = pool_id, has_time
        self._survey = snapshot.survey_of(pool_id)
        self._seating = Seating(self._survey, has_time)
        is_controlled = Lease.objects.held().filter(pool=pool_id).exists()
        self._standby = within_reach(pool_id, self._survey)
        working = (node for node in self._survey.nodes if node.accepting or node.id in self._standby)
        self._nodes = set(working if is_controlled else ())
        self._offers: dict[Shape, list[Offer]] = {}
        self._unspent: dict[Shape, list[Offer]] = {}
        self._has_seated_arrivals = False

    @property
    def has_free_cores(self) -> bool:
        return any(self._seating.load(node).cpus < node.cpus for node in self._nodes)

    def is_down_for(self, job: scheduling.Job) -> bool:
        """Whether the nodes that are working could not run it even if they were idle."""
        return not any(enough(form, self._offers_for(form)) for form in self._survey.shapes.of(job).forms)

    def is_full_for(self, job: scheduling.Job) -> bool:
        """For one of its own jobs, which may also come by its room through evictions."""
        if self._survey.limits.power.is_spent():
            return True
        for form in self._survey.shapes.of(job).forms:
            offers = ((slot, terms) for slot, terms in self._offers_for(form) if slot.node.kept_for in (None, job.id))
            if enough(form, ((slot, terms) for slot, terms in offers if find_room(terms, slot))):
                return False
        return True

    def seat(self, job: scheduling.Job, tasks: int) -> bool:
        """Whether a newcomer could start at once. If so, the room that its tasks would take is no longer on offer."""
        if not self._has_seated_arrivals:
            self._has_seated_arrivals = True
            self._seat_arrivals()
        forms = self._survey.shapes.of(job).forms
        for seated in range(tasks):
            if not any(self._seat_task(job, form) for form in forms):
                return seated > 0
            if not self._has_time():  # With no time to count what it takes, it is taken to take everything.
                self._nodes.clear()
                self._unspent.clear()
                self._offers.clear()
        return tasks > 0

    def _seat_arrivals(self) -> None:
        """Otherwise a burst of jobs would all be sent to the same free core."""
        moves = Intent.objects.filter(action=Intent.Action.MOVE, details__to_pool=self._pool_id)
        coming = {intent.job_id: intent.details["queue"] for intent in moves}
        surveyed_at = datetime.fromtimestamp(self._survey.now, UTC)  # In a large pool, some seconds ago.
        since, surveyed = surveyed_at - _JUST_ARRIVED, Count("claims", filter=Q(claims__since__lte=surveyed_at))
        waiting = Job.objects.filter(finished_at=None, state__in=[Job.State.QUEUED, Job.State.RUNNING])
        # Nodes that have yet to come up are room for all that waits, however long it has.
        is_new = Q(queued__gt=F("parked")) if self._standby else Q(submitted_at__gt=since) | Q(moved_at__gt=since)
        arrivals = waiting.filter(is_new, pool=self._pool_id)
        for rows in (waiting.filter(id__in=list(coming)).exclude(pool=self._pool_id), arrivals):
            for row in rows.for_matching().annotate(held=surveyed).order_by()[:_MOST_ARRIVALS]:
                row.queue = coming.get(row.id, row.queue)
                if self.has_free_cores:
                    self.seat(snapshot.for_scheduler(row), tasks_at_once(row) + row.running - row.held // row.nodes)

    def _seat_task(self, job: scheduling.Job, form: Shape) -> bool:
        if form not in self._unspent:
            self._unspent[form] = [offer for offer in self._offers_for(form) if offer[0].node.kept_for is None]
        chosen = enough(form, self._seating.with_room(self._unspent[form]))
        return bool(chosen and self._seating.is_within_limits(job, chosen) and self._seating.take(job, chosen))

    def _offers_for(self, form: Shape) -> list[Offer]:
        if form not in self._offers:
            self._offers[form] = [offer for offer in self._seating.offers_for(form) if offer[0].node in self._nodes]
        return self._offers[form]


def tasks_at_once(job: Job) -> int:
    in_line = job.queued - job.parked
    return in_line if job.max_running is None else min(in_line, job.max_running - job.running)
