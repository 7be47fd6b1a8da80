"""Starting and finding replays, for pages and REST alike."""

from django.db.models import Exists, F, OuterRef, QuerySet, Sum
from django.http import HttpResponseBase

from gridconsole.accounting.report import as_csv
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, permitted, require, require_somewhere
from gridconsole.ledger import chores, sources, store
from gridconsole.ledger.models import Chore, Segment, Source
from gridconsole.policy import files
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.requests import PolicyParts
from gridconsole.pools.services import pool_for
from gridconsole.ui.refusals import Conflict, NotFound, Refusal
from gridconsole.whatif import figures, periods
from gridconsole.whatif.machine import Hardware
from gridconsole.whatif.requests import NewReplay
from gridconsole.whatif.result import ReplayResultOut
from gridconsole.whatif.workload import MAX_JOBS, check_count

REPLAY = "replay"  # A kind of chore.


def source_named(actor: User, dataset: str | None, pool: str | None) -> Source:
    require_somewhere(actor, Action.STUDY_HISTORY)
    if dataset:
        return sources.dataset(actor, dataset)
    found = pool_for(pool, actor)
    require(actor, Action.STUDY_HISTORY, pool_id=found.id)
    return sources.of_pool(found)


def with_history(actor: User) -> list[Source]:
    """Pools first."""
    require_somewhere(actor, Action.STUDY_HISTORY)
    found = Source.objects.filter(Exists(Segment.objects.filter(source=OuterRef("id")))).select_related("pool")
    found = found.filter(permitted(actor, Action.STUDY_HISTORY, pool_field="pool"))
    return sorted(found, key=lambda source: (not source.pool_id, source.id))


def start(actor: User, wanted: NewReplay) -> Chore:
    source = source_named(actor, wanted.dataset, wanted.pool)
    if wanted.file is not None:
        document = wanted.policy.applied_to(_read(wanted.file))
        wanted = wanted.model_copy(update={"base": "default", "policy": PolicyParts(**dict(document))})
    if groups := wanted.nodes or wanted.add_nodes:
        Hardware.of_groups(groups)  # Refuses too many.
    _check_size(source, wanted)
    request = wanted.model_dump(mode="json", exclude={"file", "policy"})
    request["policy"] = wanted.policy.model_dump(mode="json", include=wanted.policy.model_fields_set)
    return find(actor, chores.start_study(actor, REPLAY, source, request).id)


def _read(file: str) -> PolicyDocument:
    try:
        return files.from_file(file)
    except Refusal as refusal:
        raise Refusal({"file": refusal.problems.get("file") or str(refusal)}) from None


def _check_size(source: Source, wanted: NewReplay) -> None:
    """Without reading the history. The worker makes the exact count."""
    since, until = periods.asked(source, wanted).ends
    if not source.segments.exists():
        remedy = "Replay a dataset instead." if source.pool_id else "Wait for its import."
        raise Refusal(f"There are no finished jobs in the history of {source} yet. {remedy}")
    inside = store.touching([source], since, until)
    if since is not None:
        inside = inside.filter(first_at__gte=since)
    if until is not None:
        inside = inside.filter(first_at__lt=until)
    if (rows := inside.aggregate(rows=Sum("count", default=0))["rows"]) > 2 * MAX_JOBS:
        check_count(rows)


def _replays(actor: User) -> QuerySet[Chore]:
    """Each has its result's `headline`."""
    return chores.studies(actor, REPLAY).annotate(headline=F("result__headline"))


def listed(actor: User, source: Source | None = None) -> QuerySet[Chore]:
    """Without their results, which are large."""
    found = _replays(actor).defer("result")
    return found.filter(source=source) if source else found


def find(actor: User, replay_id: int) -> Chore:
    if found := _replays(actor).filter(id=replay_id).first():
        return found
    raise NotFound(f"There is no replay {replay_id}.")


def result_of(chore: Chore) -> ReplayResultOut:
    if chore.result is None:
        raise Conflict(f"Replay {chore.id} has no result: its state is {chore.state}.")
    return ReplayResultOut.model_validate(chore.result)


def table(actor: User, replay_id: int, name: str) -> HttpResponseBase:
    figure = figures.named(result_of(find(actor, replay_id)), name)
    return as_csv(figure, f"replay-{replay_id}")
