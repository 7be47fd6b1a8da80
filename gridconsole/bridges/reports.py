"""Taking in what a bridge says. Each report is one transaction, and is answered only once that has committed."""

import math
import secrets
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.utils import timezone

from gridconsole import batches
from gridconsole import bridge_protocol as wire
from gridconsole.accounts.mapping import owners_of
from gridconsole.accounts.models import User
from gridconsole.accounts.secrets import digest_of
from gridconsole.bridges import configuring, job_mirror, node_mirror, orders, rows
from gridconsole.bridges.models import Bridge, Diagnosis, Source
from gridconsole.formats.accounting.records import LAST_MOMENT, Record
from gridconsole.formats.indices import format_indices
from gridconsole.formats.text import one_line
from gridconsole.jobs.models import Job
from gridconsole.ledger import sources, store
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, Refusal

_LEAST_PATIENCE_S = 60
_OUT_OF_TURN = "The console has lost track of this bridge's reports, so it must start afresh."
_LARGEST = 2**31


def welcome(bridge: Bridge, hello: wire.Hello) -> wire.Welcome:
    session, pool = secrets.token_hex(16), bridge.pool
    said = msgspec.structs.asdict(hello)
    Bridge.objects.filter(pk=pool.id).update(session=session, last_report=0, heard_at=timezone.now(), **said)
    jobs, unfinished = pool.jobs.filter(finished_at=None, outside_id__gt=""), defaultdict[str, dict[str, str]](dict)
    indices = job_mirror.unfinished_indices(jobs)
    for job_id, source, key in jobs.values_list("id", "outside_source", "outside_id").order_by("id"):
        if job_id in indices:
            unfinished[source][key] = format_indices(indices[job_id])
    history = {
        each.name: wire.Cursor(each.history_since.timestamp(), each.history_until.timestamp())
        for each in pool.bridge_sources.all()
        if each.history_since and each.history_until
    }
    diagnoses = defaultdict(list)
    for source, key in Diagnosis.objects.filter(pool=pool).values_list("source", "key"):
        diagnoses[source].append(key)
    nodes = pool.nodes.filter(retired_at=None).values_list("outside_name", flat=True)
    live.nudge_pages()
    return wire.Welcome(session, unfinished, history, diagnoses, list(nodes))


def check_session(bridge: Bridge, session: str) -> None:
    if not session or session != bridge.session:
        raise Conflict(_OUT_OF_TURN)


def take(bridge: Bridge, report: wire.Report) -> None:
    check_session(bridge, report.session)
    if report.number == bridge.last_report:
        return  # Its answer was lost.
    now = timezone.now()
    _record(bridge, report.records)  # Safe to repeat, and it keeps transactions of its own.
    with transaction.atomic():
        in_turn = Bridge.objects.filter(pk=bridge.pk, session=report.session, last_report=report.number - 1)
        if not in_turn.update(last_report=report.number, heard_at=now):
            raise Conflict(_OUT_OF_TURN)
        bridge.refresh_from_db(fields=["next_id", "ids_stop"])
        try:
            changed = job_mirror.take_news(bridge, report.source, report.jobs, now) if report.jobs else []
        except ValueError as error:
            raise Refusal({"jobs": str(error)}) from None
        is_news = _take_the_rest(bridge, report, now)
        if changed or is_news:
            live.nudge_pages(changed)
    if report.standing and report.source == wire.NODES and not report.standing.problem:
        configuring.follow(bridge)
    if len(report.jobs) + len(report.nodes) > 20:
        batches.give_way()


def _take_the_rest(bridge: Bridge, report: wire.Report, now: datetime) -> bool:
    pool, mine = bridge.pool, Bridge.objects.filter(pk=bridge.pk)
    if report.diagnoses:
        Diagnosis.objects.filter(pool=pool, source=report.source, key__in=dict(report.diagnoses)).delete()
        place = {"pool_id": pool.id, "source": report.source}
        fresh = {key: msgspec.to_builtins(each) for key, each in report.diagnoses if each}
        rows.insert(Diagnosis, [{**place, "key": key, "content": content} for key, content in fresh.items()])
    if report.nodes:
        node_mirror.take_nodes(pool, report.nodes, now)
    if report.unlisted_nodes:
        node_mirror.note_unlisted(pool, report.unlisted_nodes, now)
    if report.settings:
        mine.update(reported_settings=msgspec.to_builtins(report.settings))
    if report.checks is not None:
        mine.update(checks=msgspec.to_builtins(report.checks))
    return _close_poll(bridge, report.source, report.standing, now) if report.standing else not report.records


def _close_poll(bridge: Bridge, name: str, standing: wire.Standing, now: datetime) -> bool:
    """Returns whether pages have more to show than a newer time."""
    patience_s = min(86_400, max(_LEAST_PATIENCE_S, standing.next_in_s + 3 * standing.took_s + 30))
    source = Source.objects.filter(pool=bridge.pool, name=name).first() or Source(
        pool=bridge.pool, name=name, due_at=now
    )
    is_news = source.id is None or source.trouble != standing.problem
    source.title, source.took_s, source.due_at = standing.title, standing.took_s, now + timedelta(seconds=patience_s)
    source.problem, source.history_problem = standing.problem, standing.history_problem
    if standing.history:
        source.history_since, source.history_until = map(rows.moment, (standing.history.since, standing.history.until))
    if standing.age_s is not None:
        source.as_of = now - timedelta(seconds=min(standing.age_s, 86_400))
    source.save()
    if standing.age_s is not None and name == wire.NODES:
        is_news |= bool(node_mirror.age_unlisted(bridge.pool, now))
    elif standing.age_s is not None:
        _follow_mapping(bridge)
        orders.give_up_on_lost_submissions(bridge, now)
    return is_news


def _follow_mapping(bridge: Bridge) -> None:
    """A job that was submitted elsewhere belongs to whoever has its account now."""
    owners = owners_of()
    if (digest := digest_of(repr(sorted(owners.items())))) == bridge.mapping_digest:
        return
    imported = Job.objects.filter(pool=bridge.pool, is_imported=True).order_by()
    for account, owner_id in list(imported.values_list("account", "owner_id").distinct()):
        if owners.get(account) != owner_id:
            imported.filter(account=account).update(owner=owners.get(account))
    Bridge.objects.filter(pk=bridge.pk).update(mapping_digest=digest)


def _record(bridge: Bridge, records: Sequence[Record]) -> None:
    if not (sound := [each for each in records if _is_sound(each)]):
        return
    owners = owners_of({each.user for each in sound})
    names = dict(User.objects.filter(id__in=owners.values()).values_list("id", "username"))
    for each in sound:
        each.pool, each.user = bridge.pool.name, names.get(owners.get(each.user, 0), each.user)
        for field in ("job", "queue", "project", "user", "name"):
            setattr(each, field, one_line(getattr(each, field)[:200]))
    store.add(sources.of_pool(bridge.pool), sound)


def _is_sound(record: Record) -> bool:
    numbers = [each for each in msgspec.structs.astuple(record) if type(each) in (int, float)]
    times = [each for each in (record.submitted, record.started, record.ended) if each is not None]
    is_in_range = all(math.isfinite(each) and 0 <= each < 2**53 for each in numbers) and 0 < record.attempts < _LARGEST
    return is_in_range and bool(times) and max(times) < LAST_MOMENT
