"""What people do: start a search, read what it found, and say whether a pool may tune itself."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.ledger import chores
from gridconsole.ledger.models import Chore, Source
from gridconsole.policy import history
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.history import Version
from gridconsole.policy.locking import lock_pool
from gridconsole.pools.models import Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.services import pool_for
from gridconsole.tuning import steering
from gridconsole.tuning.findings import Finding, Findings
from gridconsole.tuning.models import SelfTuning, Trial
from gridconsole.tuning.requests import Bounds, NewSearch, SearchPlan, Studied, TuningChange
from gridconsole.tuning.steering import SEARCH
from gridconsole.ui.refusals import Conflict, NotFound
from gridconsole.whatif.services import source_named


def source_of(actor: User, request: Studied) -> Source:
    return source_named(actor, request.dataset, request.pool)


@transaction.atomic
def start_search(actor: User, request: NewSearch) -> Chore:
    source, plan = source_of(actor, request), SearchPlan(jobs=request.jobs).model_dump(mode="json")
    if same := next((each for each in searches(actor, source).filter(ended_at=None) if each.request == plan), None):
        return same
    return chores.start_study(actor, SEARCH, source, plan)


def searches(actor: User, source: Source) -> QuerySet[Chore]:
    """The latest first. Those that a pool made for itself were held to its bounds, and are left out."""
    return chores.visible(actor).filter(kind=SEARCH, source=source, owner__isnull=False)


def latest_completed(actor: User, source: Source) -> Chore | None:
    return searches(actor, source).filter(state=Chore.State.COMPLETED).first()


def find_search(actor: User, search_id: int) -> Chore:
    if found := chores.studies(actor, SEARCH).filter(id=search_id).first():
        return found
    raise NotFound(f"There is no search {search_id}.")


def findings_of(search: Chore) -> Findings:
    if search.state != Chore.State.COMPLETED:
        raise Conflict(f"Search {search.id} has no result: its state is {search.state}.")
    return Findings.model_validate(search.result)


class Draft(NamedTuple):
    pool: Pool
    finding: Finding
    current: Version
    document: PolicyDocument


def draft(actor: User, search_id: int, kind: str, pool_name: str | None) -> Draft:
    """A recommendation, made to a pool's policy as it is now. Nothing is saved."""
    search = find_search(actor, search_id)
    finding = next((each for each in findings_of(search).recommendations if each.kind == kind), None)
    if not (finding and finding.adjustment):
        raise NotFound(f"Search {search.id} has no recommendation of kind {kind[:100]!r}.")
    pool = search.source.pool if search.source.pool and not pool_name else pool_for(pool_name, actor)
    current = history.latest(actor, pool)
    return Draft(pool, finding, current, finding.adjustment.applied_to(current.document))


def self_tuning(actor: User, pool: Pool) -> SelfTuning:
    require(actor, Action.STUDY_HISTORY, pool_id=pool.id)
    return SelfTuning.objects.filter(pool=pool).first() or SelfTuning(pool=pool)


def trials(actor: User, pool: Pool) -> QuerySet[Trial]:
    require(actor, Action.STUDY_HISTORY, pool_id=pool.id)
    return pool.trials.all()


@transaction.atomic
def change_self_tuning(actor: User, pool: Pool, request: TuningChange) -> SelfTuning:
    require(actor, Action.MANAGE_POLICY, pool_id=pool.id)
    pool.require(Ability.TUNE)
    lock_pool(pool.id)
    tuning, given = self_tuning(actor, pool), request.given()
    old = {"enabled": tuning.enabled, **tuning.bounds.model_dump()}
    tuning.enabled = given.pop("enabled", tuning.enabled)
    tuning.stored_bounds = Bounds.checked(**tuning.bounds.model_dump() | given).model_dump()
    new = {"enabled": tuning.enabled, **tuning.stored_bounds}
    if changed := {name: value for name, value in new.items() if value != old[name]}:
        audit.record(actor, "changed", "self-tuning", pool, audit.describe(changed))
    if not tuning.enabled:
        _stop(actor, tuning)
    tuning.revision += 1
    tuning.save()
    return tuning


def _stop(actor: User, tuning: SelfTuning) -> None:
    if tuning.search:
        chores.cancel(tuning.search)
        tuning.search = tuning.searched_at = None
    if trial := tuning.pool.trials.filter(ended_at=None).first():
        remark = f"{actor} turned self-tuning off. The change stays, and is no longer watched."
        steering.end(trial, Trial.State.STOPPED, remark, timezone.now())
