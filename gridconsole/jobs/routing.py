"""Admitting a job to one of its pool's queues, or saying why not and which would take it.

`find_queues` may match expressions, so it is asked outside a transaction. `enter` counts, so it is asked within the one
that commits the job.
"""

import functools
from collections import Counter
from collections.abc import Set

from gridconsole.jobs import backlog, snapshot
from gridconsole.jobs.models import Job
from gridconsole.jobs.queue_choice import best_first
from gridconsole.jobs.queue_limits import Breach, as_admitted, breaches, crowding, queue_named, time_limit_in
from gridconsole.policy.current import policy_of
from gridconsole.policy.document import Queue
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent
from gridconsole.scheduler.model import Request
from gridconsole.scheduler.survey import listed
from gridconsole.ui.refusals import Refusal

_MOST_NAMED = 20
_MOST_EXPLAINED = 6


class Admission:
    """Of `tasks` more waiting tasks of a job, which need not be saved, to the pool that it has."""

    def __init__(self, job: Job, tasks: int) -> None:
        self.job, self.tasks = job, tasks
        self.policy = policy_of(job.pool_id)
        self.queues: list[Queue] = []  # Those that it may enter, best first.

    @functools.cached_property
    def _request(self) -> Request:
        return snapshot.for_scheduler(self.job).request

    @functools.cached_property
    def _waiting(self) -> Counter[str]:
        return backlog.waiting_beside(self.job)

    def check_resources(self) -> None:
        pool, counts = self.job.pool, {each.name.lower(): each.count for each in self.policy.resources}
        for name, count in self.job.resources.items():
            if name not in counts:
                known = listed(list(counts), _MOST_NAMED) or "none"
                raise Refusal({"resources": f"pool {pool} has none named {name!r} (resources: {known})"})
            if count > counts[name]:
                raise Refusal({"resources": f"pool {pool} has only {counts[name]:,} of {name}, not {count:,}"})

    def find_queues(self) -> None:
        if self.job.queue:
            self.queues = [self._named_queue()]
            self._refuse_if(self._breaches(self.queues[0]))
        elif self.policy.queues:
            self.queues = best_first(self.job, [each for each in self.policy.queues if not self._breaches(each)])
            if not self.queues:
                raise self._none_fits()
        self._drop_full_queues()

    def enter(self) -> None:
        """Gives the job the best queue that has room for it, and that queue's time limit if it has none."""
        if not self.queues:
            return
        if any(each.max_queued_per_user for each in self.queues):
            backlog.take_turn(self.job.owner_id)
            vars(self).pop("_waiting", None)
            self._drop_full_queues()
        best = self.queues[0]
        self.job.queue, self.job.time_limit_s = best.name, time_limit_in(best, self.job.time_limit_s)

    def _drop_full_queues(self) -> None:
        with_room = [each for each in self.queues if not self._crowding(each)]
        if self.queues and not with_room:
            raise self._refusal(self._crowding(self.queues[0])) if self.job.queue else self._none_fits()
        self.queues = with_room

    def stay(self, changed: Set[str]) -> None:
        """For an edit that leaves the job in its queue."""
        queue = self._named_queue()
        self._refuse_if(breaches(as_admitted(self._request, queue), queue, changed))
        if "time_limit_s" in changed:
            self.job.time_limit_s = time_limit_in(queue, self.job.time_limit_s)

    def come_back(self) -> None:
        """For failed tasks. They are held to the limits as they are now, in the queue and with the time they had."""
        job = self.job
        if self.policy.queues and not (job.queue or job.running or job.serves == Job.Serves.WORKERS):
            self._join_the_queues()
        elif job.queue or self.policy.queues:
            self.queues = [self._named_queue()]
            self._refuse_if(breaches(self._request, self.queues[0]))
            self.enter()

    def _join_the_queues(self) -> None:
        """For a job from before the pool had any. That is rare enough for it to match within the transaction."""
        job = self.job
        self.find_queues()
        self.enter()
        inbox.post(job.pool_id, Intent.Action.EDIT, job.id, queue=job.queue, time_limit_s=job.time_limit_s)

    def _breaches(self, queue: Queue) -> list[Breach]:
        return breaches(as_admitted(self._request, queue), queue)

    def _crowding(self, queue: Queue) -> list[Breach]:
        return crowding(queue, self._waiting[queue.name.lower()], self.tasks) if queue.max_queued_per_user else []

    def _named_queue(self) -> Queue:
        job = self.job
        if queue := queue_named(self.policy, job.queue):
            return queue
        if not self.policy.queues:
            raise Refusal({"queue": f"pool {job.pool} has no queues, and so none named {job.queue!r}"})
        missing = f"has no queue named {job.queue!r}" if job.queue else "now has queues, so edit the job to name one"
        raise self._refusal([Breach("queue", f"pool {job.pool} {missing}")])

    def _refuse_if(self, found: list[Breach]) -> None:
        if found:
            raise self._refusal(found)

    def _refusal(self, found: list[Breach]) -> Refusal:
        own = queue_named(self.policy, self.job.queue)
        others = (each for each in self.policy.queues if each is not own)
        takers = listed(
            [each.name for each in others if not (self._breaches(each) or self._crowding(each))], _MOST_NAMED
        )
        problems = dict(found)
        problems[found[-1].field] += f". Queues that would take it: {takers}" if takers else ". No queue would take it"
        return Refusal(problems)

    def _none_fits(self) -> Refusal:
        nearest_first = sorted(self.policy.queues, key=lambda each: len(self._breaches(each)))
        misses = [self._breaches(each) or self._crowding(each) for each in nearest_first]
        reasons, fields = [found[0].text for found in misses], {found[0].field for found in misses}
        if (more := len(reasons) - _MOST_EXPLAINED) > 0:
            reasons[_MOST_EXPLAINED:] = [f"and so on for {more:,} more"]
        field = fields.pop() if len(fields) == 1 else "queue"
        return Refusal({field: f"no queue of pool {self.job.pool} would take it: {'; '.join(reasons)}"})
