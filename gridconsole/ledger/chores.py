"""Running chores in the worker: a few at a time, so that its short tasks go on, and again if it dies halfway."""

import contextlib
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted, require_somewhere
from gridconsole.celery import app
from gridconsole.formats.text import inert, one_line
from gridconsole.ledger.models import Chore, Source
from gridconsole.pools.visibility import in_sight
from gridconsole.storage import holdings
from gridconsole.storage.models import Blob
from gridconsole.ui.refusals import NotFound, Refusal

LANES = 2
MAX_QUEUED_PER_USER = 100
MOST_TRIES = 3
KEPT = 100  # Of each kind, for each source and owner.
PRESUMED_DEAD = timedelta(seconds=30)
_REPORT_EVERY_S = 0.5

log = logging.getLogger(__name__)
State = Chore.State


class Stopped(BaseException):
    """The chore was cancelled, or given to another worker. Like KeyboardInterrupt, it is no error to be handled."""


class Progress:
    """Call it often, and at least every few seconds: that is how a chore shows that it lives, and is stopped."""

    def __init__(self, chore: Chore) -> None:
        self._row, self._due = this_try(chore), 0.0

    def __call__(self, done: float, step: str = "") -> None:
        if time.monotonic() >= self._due:
            share = min(done, 1.0) if done > 0 else 0.0  # Nor is it NaN, then.
            if not self._row.update(progress=share, step=one_line(step)[:200], seen_at=timezone.now()):
                raise Stopped
            self._due = time.monotonic() + _REPORT_EVERY_S


Work = Callable[[Chore, Progress], dict[str, Any]]
# By kind. Each app adds its own in `tasks.py`. It returns the result or raises `Refusal`, and must be safe to repeat.
WORK: dict[str, Work] = {}


def start(kind: str, source: Source, owner: User | None, request: dict[str, Any], blob: Blob | None = None) -> Chore:
    if owner and Chore.objects.filter(owner=owner, state=State.QUEUED).count() >= MAX_QUEUED_PER_USER:
        too_many = f"You have {MAX_QUEUED_PER_USER} imports and studies waiting. Cancel some, or let them finish."
        raise Refusal(too_many, HTTPStatus.TOO_MANY_REQUESTS)
    chore = Chore.objects.create(kind=kind, source=source, owner=owner, request=request, blob=blob)
    transaction.on_commit(_wake_worker)
    return chore


def _wake_worker() -> None:
    with contextlib.suppress(Exception):  # Without Redis it waits for the next beat.
        app.send_task("gridconsole.ledger.tasks.run_chores", retry=False, expires=10)


def visible(actor: User) -> QuerySet[Chore]:
    """A result tells of everyone's jobs, so a plain user sees only their own chores, and none about a dataset."""
    found = Chore.objects.select_related("source__pool", "owner")
    if not allowed(actor, Action.STUDY_HISTORY):
        studied = permitted(actor, Action.STUDY_HISTORY, pool_field="source__pool")
        found = found.filter(studied | Q(owner=actor), in_sight(actor, "source__pool"))
    return found if allowed(actor, Action.SEE_DATASETS) else found.exclude(source__pool=None)


def studies(actor: User, kind: str) -> QuerySet[Chore]:
    """The replays, or the searches, of the history that the actor may study."""
    require_somewhere(actor, Action.STUDY_HISTORY)
    return visible(actor).filter(permitted(actor, Action.STUDY_HISTORY, pool_field="source__pool"), kind=kind)


@transaction.atomic
def start_study(actor: User, kind: str, source: Source, request: dict[str, Any]) -> Chore:
    chore = start(kind, source, actor, request)
    audit.record(actor, "started", kind, chore.id, f"of {source}")
    return chore


def find(actor: User, chore_id: int) -> Chore:
    if found := visible(actor).filter(id=chore_id).first():
        return found
    raise NotFound(f"There is no import or study {chore_id} that you may see.")


@transaction.atomic
def cancel_as(actor: User, chore_id: int) -> Chore:
    chore = find(actor, chore_id)
    if _end(Chore.objects.filter(id=chore.id, ended_at=None), State.CANCELLED):
        audit.record(actor, "cancelled", chore.kind, chore.id, f"of {chore.source}")
    return find(actor, chore_id)


def cancel(chore: Chore) -> Chore:
    _end(Chore.objects.filter(id=chore.id, ended_at=None), State.CANCELLED)
    chore.refresh_from_db()
    return chore


def prune() -> None:
    place = Window(RowNumber(), partition_by=["source", "kind", "owner"], order_by="-id")
    old = Chore.objects.exclude(ended_at=None).annotate(place=place).filter(place__gt=KEPT)
    while ids := list(old.values_list("id", flat=True)[:200]):
        Chore.objects.filter(id__in=ids).only("id").delete()


def run_waiting() -> None:
    _take_back_from_the_dead()
    while chore := _claim():
        _run(chore)


def _take_back_from_the_dead() -> None:
    silent = Chore.objects.filter(state=State.RUNNING, seen_at__lt=timezone.now() - PRESUMED_DEAD)
    if silent.exists():
        problem = f"The worker stopped {MOST_TRIES} times while on it. It may be short of memory."
        _end(silent.filter(tries__gte=MOST_TRIES), State.FAILED, problem=problem)
        silent.update(state=State.QUEUED, lane=None, progress=0.0, step="")


def _claim() -> Chore | None:
    if not (chore := Chore.objects.filter(state=State.QUEUED).order_by("id").first()):
        return None
    taken = set(Chore.objects.filter(state=State.RUNNING).values_list("lane", flat=True))
    for lane in sorted(set(range(LANES)) - taken):
        with contextlib.suppress(IntegrityError), transaction.atomic():
            as_it_was = Chore.objects.filter(id=chore.id, state=State.QUEUED, tries=chore.tries)
            if as_it_was.update(state=State.RUNNING, lane=lane, tries=F("tries") + 1, seen_at=timezone.now()):
                chore.tries += 1
                return chore
    return None


def _run(chore: Chore) -> None:
    try:
        result = WORK[chore.kind](chore, Progress(chore))
        _end(this_try(chore), State.COMPLETED, result=result, progress=1.0)
    except Stopped:
        pass
    except Refusal as refusal:
        _end(this_try(chore), State.FAILED, problem=inert(str(refusal)))
    except Exception:
        if _end(this_try(chore), State.FAILED, problem="The console met an error of its own, which is in its log."):
            log.exception("The %s of %s failed", chore.kind, chore.source)


def this_try(chore: Chore) -> QuerySet[Chore]:
    return Chore.objects.filter(id=chore.id, state=State.RUNNING, tries=chore.tries)


@transaction.atomic
def _end(rows: QuerySet[Chore], state: str, **fields: Any) -> int:
    uploads = list(rows.exclude(blob=None).values_list("owner__username", "blob"))
    count = rows.update(state=state, lane=None, blob=None, step="", ended_at=timezone.now(), **fields)
    for owner, digest in uploads:
        holdings.let_go(owner, [digest])
    return count
