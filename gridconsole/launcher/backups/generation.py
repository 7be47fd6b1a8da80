"""A restored console's new generation of ids and epochs.

The console that was backed up went on, and agents and people remember numbers that it gave out afterwards. The backup
cannot say how many, and may have been restored before, so each counter leaps by more than the time could have used up.
"""

from datetime import UTC, datetime, timedelta

from django.apps import apps
from django.db.models import BigAutoField, F, Max, Model, Q
from django.db.models.functions import Greatest
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.services import COMMAND_LINE
from gridconsole.bridges.models import Bridge
from gridconsole.jobs.models import Claim, IdBlock, Job
from gridconsole.launcher.backups import schema, tables
from gridconsole.pools.models import Intent, Lease, Node, Pool

_ORIGIN = datetime(2026, 1, 1, tzinfo=UTC)
_LEAST_ID_LEAP = 100_000
_IDS_PER_S = 10  # At this rate, attempts' ids are exact in JavaScript for another two centuries.
_LEAST_BLOCK_LEAP = 100
_LEASE_EPOCH_LEAP = 10_000
_LEAST_NODE_EPOCH_LEAP = 1_000_000


def begin(taken_at: datetime) -> list[int]:
    """Returns the ids of the jobs that it held."""
    now = max(timezone.now(), taken_at)
    _skip_ids(now - taken_at, now - _ORIGIN)
    _raise_epochs(now - _ORIGIN)
    _doubt_open_claims()
    # Each bridge is thereby told to start afresh, and then sends everything.
    Bridge.objects.update(session="", last_report=0, next_id=0, ids_stop=0)
    audit.record(COMMAND_LINE, "restored", "backup", f"of {taken_at:%Y-%m-%d %H:%M:%S} UTC")
    return _hold_what_may_have_started()


def _last_id(model: type[Model]) -> int:
    return int(model._base_manager.aggregate(last=Max("pk"))["last"] or 0)


def _skip_ids(age: timedelta, clock: timedelta) -> None:
    leap = _LEAST_ID_LEAP + int(_IDS_PER_S * age.total_seconds())
    for model in schema.tables_of(apps):
        # A user's id chooses their uid on nodes, from a range that is short.
        if isinstance(model._meta.pk, BigAutoField) and model is not User:
            tables.set_last_id(model, _last_id(model) + leap)
    # Results are matched to attempts by these. Following the clock, they rise whichever backups are restored in turn.
    tables.set_last_id(IdBlock, max(_last_id(IdBlock) + _LEAST_BLOCK_LEAP, int(_IDS_PER_S * clock.total_seconds())))


def _raise_epochs(clock: timedelta) -> None:
    """An agent ignores orders below the highest epoch that it has seen, which is a lease's plus its node's offset.

    The clock goes into the offset, since a node that changes pools adds its lease's epoch to that.
    """
    by_the_clock = clock // timedelta(microseconds=1)
    Node.objects.update(epoch_offset=Greatest(F("epoch_offset") + _LEAST_NODE_EPOCH_LEAP, by_the_clock))
    Lease.objects.update(epoch=F("epoch") + _LEASE_EPOCH_LEAP, holder="", expires_at=None)


def _doubt_open_claims() -> None:
    """An agent forgets an attempt once its result is committed, and would never answer a recall of it.

    With a new incarnation, as after a reboot, the controller keeps the attempts that the agent still has and gives up
    on the rest. The part before the colon says that it is the same machine.
    """
    claimed = Node.objects.filter(id__in=Claim.objects.values("node"), pool__kind=Pool.Kind.NATIVE)
    for node_id, incarnation in list(claimed.values_list("id", "incarnation")):
        Node.objects.filter(id=node_id).update(incarnation=f"{incarnation.partition(':')[0]}:restored")


def _hold_what_may_have_started() -> list[int]:
    """A task that is not rerunnable must never start twice, and one that was waiting may have run since the backup."""
    waiting = Q(finished_at=None, queued__gt=0) & ~Q(state=Job.State.CANCELLED)
    retried = Q(id__in=Intent.objects.filter(action=Intent.Action.RETRY).values("job_id"))
    jobs = Job.objects.filter(waiting | retried, rerunnable=False, pool__kind=Pool.Kind.NATIVE)
    pools = dict(jobs.order_by("id").values_list("id", "pool_id"))
    # The state counts from the controller's first step. The intent outlasts any release or retry in the inbox.
    jobs.filter(waiting).update(state=Job.State.HELD)
    for job_id, pool_id in pools.items():
        Intent.objects.create(pool_id=pool_id, action=Intent.Action.HOLD, job_id=job_id)
        audit.record(COMMAND_LINE, "held", "job", job_id, "It is not rerunnable, and may have run since the backup.")
    return list(pools)
