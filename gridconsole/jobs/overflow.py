"""Deciding that a job should leave its pool for another. Only its pool's controller then moves it."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.jobs import backlog, snapshot
from gridconsole.jobs.budget import within
from gridconsole.jobs.models import ROAMING, Claim, Job
from gridconsole.jobs.queue_limits import as_admitted
from gridconsole.jobs.routing import Admission
from gridconsole.jobs.vacancy import Vacancy, tasks_at_once
from gridconsole.policy.current import policy_of
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.pools.visibility import can_see
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.survey import OutOfTime
from gridconsole.ui.refusals import Refusal

CONSOLE = "gridconsole"  # The actor, in the audit trail, of what nobody asked for.
_ONE_ROUND_S = 1.0
_ONE_JOB_S = 0.25
_MOST_OF_A_KIND = 100
_MOST_CONSIDERED = 1000
_KIND = ("owner_id", "queue", "nodes", "cpus", "memory_mb", "gpus", "requirements")
# After a move a job stays for a while, and twice as long after each further one, so that it cannot bounce.
_FIRST_STAY = timedelta(seconds=30)
_MOST_DOUBLINGS = 7


class Move(NamedTuple):
    admission: Admission  # Of a copy of the job, to the other pool.
    why: str


def describe_move(why: str, pool: str, queue: str, new_limit_s: int | None) -> str:
    where = f"queue {queue} of pool {pool}" if queue else f"pool {pool}"
    limit = f". Its time limit is that queue's, {exact_duration_s(new_limit_s)}" if new_limit_s else ""
    return f"to {where}, because {why}{limit}"


def admit_new(job: Job, pools: list[Pool]) -> tuple[Admission, str]:
    """To the first pool that takes it, or if that is full or down, to one with room. With why, if it so moved."""
    home = _first_to_admit(job, pools)
    if not (pools[1:] if job.pools else home.policy.overflow_pool):
        return home, ""
    try:
        move = _Mover().decide(home.job, _as_it_would_run(home), is_new=True)
    except OutOfTime:
        move = None
    if move is None:
        return home, ""
    move.admission.job.former_pools, move.admission.job.moved_at = [home.job.pool.name], timezone.now()
    return move


def _first_to_admit(job: Job, pools: list[Pool]) -> Admission:
    refusals = {}
    for pool in pools:
        job.pool = pool
        try:
            return _admission(job)
        except Refusal as refusal:
            if len(pools) == 1:
                raise
            refusals[pool.name] = refusal
    reasons = ". ".join(f"In {name}, {refusal}" for name, refusal in refusals.items())
    raise Refusal({"pools": f"none would take it. {reasons}"})


def _admission(job: Job) -> Admission:
    admission = Admission(job, job.queued)
    admission.check_resources()
    admission.find_queues()
    return admission


def _readmission(job: Job, pool: Pool) -> Admission | None:
    """To the queue of the same name if that takes it, or else to the best that fits."""
    for queue in dict.fromkeys((job.queue, "")):
        moved = copy.copy(job)
        moved.pool, moved.queue = pool, queue
        with contextlib.suppress(Refusal):
            return _admission(moved)
    return None


def _as_it_would_run(admission: Admission) -> scheduling.Job:
    job = snapshot.for_scheduler(admission.job)
    if admission.queues:
        job.request = as_admitted(job.request, admission.queues[0])
    return job


def move_waiting_jobs() -> None:
    """Safe to repeat, and to run on several workers at once."""
    mover, has_time, slow_owners = _Mover(), within(_ONE_ROUND_S), set[int]()
    for row in takewhile(lambda _: has_time(), mover.candidates()):
        try:
            if row.owner_id not in slow_owners and (move := mover.decide(row, snapshot.for_scheduler(row))):
                _post(row, move)
        except OutOfTime:
            slow_owners.add(row.submitter.id)


def _post(job: Job, move: Move) -> None:
    moved = move.admission.job
    with contextlib.suppress(Refusal), transaction.atomic():
        backlog.take_turn(job.owner_id)
        if not backlog.pending_actions(job.id):
            move.admission.enter()
            place = {"to_pool": moved.pool_id, "queue": moved.queue, "former_pools": [*job.former_pools, job.pool.name]}
            inbox.post(job.pool_id, Intent.Action.MOVE, job.id, why=move.why, **place)


class _Mover:
    """It reads each pool once, and remembers what room it has given away."""

    def __init__(self) -> None:
        self._pools = {pool.name: pool for pool in Pool.objects.filter(kind=Pool.Kind.NATIVE)}
        self._has_time = within(_ONE_JOB_S)
        self._vacancy = functools.cache(lambda pool: Vacancy(pool.id, lambda: self._has_time()))
        self._can_see = functools.cache(can_see)
        self._overflow_of = functools.cache(lambda pool: self._pools.get(policy_of(pool.id).overflow_pool))

    def candidates(self) -> Iterator[Job]:
        """Users, and kinds of job, take turns, so that many which cannot move never hide one that can."""
        if len(self._pools) < 2:
            return
        idle = Job.objects.filter(finished_at=None, state=Job.State.QUEUED, queued__gt=F("parked")).exclude(
            Exists(Claim.objects.filter(job=OuterRef("id"))) | Exists(Intent.objects.filter(job_id=OuterRef("id")))
        )
        turn = Window(RowNumber(), partition_by=[F(name) for name in _KIND], order_by=["-priority", "id"])
        roamers = Job.objects.filter(ROAMING, finished_at=None).order_by()
        with_roamers = set(roamers.values_list("pool", flat=True).distinct())
        for pool in (each for each in self._pools.values() if each.id in with_roamers or self._overflow_of(each)):
            movable = idle.filter(Q() if self._overflow_of(pool) else ROAMING, pool=pool)
            if movable.exists() and self._is_there_room_beside(pool):
                in_turn = movable.annotate(turn=turn).filter(turn__lte=_MOST_OF_A_KIND).order_by("turn", "id")
                yield from filter(_has_stayed, in_turn.for_matching().select_related("pool")[:_MOST_CONSIDERED])

    def _is_there_room_beside(self, pool: Pool) -> bool:
        return any(self._vacancy(other).has_free_cores for other in self._pools.values() if other != pool)

    def decide(self, row: Job, job: scheduling.Job, *, is_new: bool = False) -> Move | None:
        own = self._vacancy(row.pool)
        self._has_time = within(_ONE_JOB_S)
        if not own.is_full_for(job):
            return None
        is_down = own.is_down_for(job)
        why = f"pool {row.pool} {'had no working node that could run it' if is_down else 'was full'}"
        for other, admission in self._takers(row, with_free_cores=True):
            if other.seat(_as_it_would_run(admission), tasks_at_once(row)):
                return Move(admission, why)
        # Of the pools that its owner listed, it had better wait in one that works.
        for other, admission in self._takers(row, with_free_cores=False) if is_new and is_down and row.pools else ():
            if not other.is_down_for(_as_it_would_run(admission)):
                return Move(admission, why)
        return None

    def _takers(self, row: Job, *, with_free_cores: bool) -> Iterator[tuple[Vacancy, Admission]]:
        for pool in self._open_to(row):
            if pool == row.pool or not self._can_see(row.submitter, pool):
                continue
            if with_free_cores and not self._vacancy(pool).has_free_cores:
                continue
            if admission := _readmission(row, pool):
                yield self._vacancy(pool), admission

    def _open_to(self, row: Job) -> list[Pool]:
        """Those that it lists, or else the one that it was submitted to and each overflow pool in turn."""
        if row.pools:
            return [self._pools[name] for name in row.pools if name in self._pools]
        chain = [self._pools.get(row.first_pool, row.pool)]
        while (pool := self._overflow_of(chain[-1])) and pool not in chain:
            chain.append(pool)
        return chain


def _has_stayed(job: Job) -> bool:
    if job.moved_at is None:
        return True
    return timezone.now() >= job.moved_at + _FIRST_STAY * 2 ** min(len(job.former_pools) - 1, _MOST_DOUBLINGS)
