"""What a pool could start at this moment, for deciding whether work should move to it or from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from datetime import UTC, datetime, timedelta

from django.db.models import Count, Q
from django.db.models.functions import Now

from gridconsole.jobs import snapshot
from gridconsole.jobs.models import Job
from gridconsole.policy import allocations
from gridconsole.pools.models import Intent, Lease
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.limits import uses_on
from gridconsole.scheduler.room import Terms, find_room, place
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import HasTime
from gridconsole.scheduler.terms import judge

# A job that has waited longer has been seen by its controller, and evidently cannot use the room that there is.
_JUST_ARRIVED = timedelta(seconds=5)
_MOST_ARRIVALS = 500

Offer = tuple[scheduling.Slot, Terms]


class Vacancy:
    """Raises `OutOfTime` when matching has taken too long."""

    def __init__(self, pool_id: int, has_time: HasTime) -> None:
        self._pool_id, self._has_time = pool_id, has_time
        self._survey = snapshot.survey_of(pool_id)
        is_controlled = Lease.objects.filter(pool=pool_id, expires_at__gt=Now()).exists()
        self._nodes = {node for node in self._survey.nodes if node.accepting and is_controlled}
        self._offers: dict[Shape, list[Offer]] = {}
        # The survey may be shared, so what has been given away here is counted in copies.
        self._loads: dict[scheduling.Node, scheduling.Load] = {}
        self._limits = self._survey.limits.copy()
        self._limits.held_projects = allocations.holding(self._survey.now)
        self._unspent: dict[Shape, list[Offer]] = {}
        self._has_seated_arrivals = False

    @property
    def has_free_cores(self) -> bool:
        return any(self._load(node).cpus < node.cpus for node in self._nodes)

    def is_down_for(self, job: scheduling.Job) -> bool:
        """Whether the nodes that are working could not run it even if they were idle."""
        return not any(self._enough(form, self._offers_for(form)) for form in self._survey.shapes.of(job).forms)

    def is_full_for(self, job: scheduling.Job) -> bool:
        """For one of its own jobs, which may also come by its room through evictions."""
        for form in self._survey.shapes.of(job).forms:
            offers = ((slot, terms) for slot, terms in self._offers_for(form) if slot.node.kept_for in (None, job.id))
            if self._enough(form, ((slot, terms) for slot, terms in offers if find_room(terms, slot))):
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
        arrivals = waiting.filter(Q(submitted_at__gt=since) | Q(moved_at__gt=since), pool=self._pool_id)
        for rows in (waiting.filter(id__in=list(coming)).exclude(pool=self._pool_id), arrivals):
            for row in rows.for_matching().annotate(held=surveyed).order_by()[:_MOST_ARRIVALS]:
                row.queue = coming.get(row.id, row.queue)
                if self.has_free_cores:
                    self.seat(snapshot.for_scheduler(row), tasks_at_once(row) + row.running - row.held // row.nodes)

    def _seat_task(self, job: scheduling.Job, form: Shape) -> bool:
        if not (chosen := self._enough(form, self._with_room(form))):
            return False
        use = max(uses_on(form.nodes, (terms for _, terms in chosen)))
        if (stop := self._limits.stop(job.request, use)) and not stop.may_exceed:
            return False
        self._limits.count(job.request, 1, use)
        for slot, terms in chosen:
            load = self._loads[slot.node] = deepcopy(self._load(slot.node))
            gpus = room.gpus if (room := place(terms, slot, load)) else ()
            load.add(scheduling.Claim(job, slot.node, *terms.amount, self._survey.now, gpus, slot.number))
        return True

    def _with_room(self, form: Shape) -> Iterator[Offer]:
        """Room only shrinks here, so an offer that has none is not looked at again."""
        if form not in self._unspent:
            self._unspent[form] = [offer for offer in self._offers_for(form) if offer[0].node.kept_for is None]
        offers = self._unspent[form]
        for position in reversed(range(len(offers))):
            slot, terms = offers[position]
            if place(terms, slot, self._load(slot.node)):
                yield slot, terms
            else:
                del offers[position]

    def _load(self, node: scheduling.Node) -> scheduling.Load:
        return self._loads.get(node, node.load)

    def _offers_for(self, form: Shape) -> list[Offer]:
        if form not in self._offers:
            self._offers[form] = [
                (slot, terms)
                for alike in self._survey.classes(form.reads, self._has_time)
                if (terms := judge(form, alike.sample, self._survey.now))
                for slot in alike.slots
                if slot.node in self._nodes
            ]
        return self._offers[form]

    @staticmethod
    def _enough(form: Shape, offers: Iterable[Offer]) -> list[Offer]:
        """One for each node of a task, or none."""
        domains = defaultdict[object, dict[scheduling.Node, Offer]](dict)
        for slot, terms in offers:
            domains[terms.domain][slot.node] = slot, terms
            if len(domains[terms.domain]) == form.nodes:
                return list(domains[terms.domain].values())
        return []


def tasks_at_once(job: Job) -> int:
    return job.queued if job.max_running is None else min(job.queued, job.max_running - job.running)
