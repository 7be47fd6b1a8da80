"""A round of looking for trouble. Any number of processes may try; one gets each round."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache, partial

from django.db import transaction

from gridconsole.alerts import (
    aside_checks,
    bridge_checks,
    console_checks,
    fleet_checks,
    node_checks,
    spells,
    stalls,
    timing,
)
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Alert, Watch
from gridconsole.alerts.troubles import Findings
from gridconsole.pools.models import Pool
from gridconsole.ui import live

log = logging.getLogger(__name__)


def evaluate(now: datetime) -> bool:
    """False if no round was due, or another process took it."""
    watch = Watch.objects.get_or_create(id=1)[0]
    since_last = abs(now - watch.began_at) if watch.began_at else timedelta.max
    # One that is under way is waited for, or processes with slow rounds would overtake each other for ever.
    if since_last < (timing.LONGEST_BREAK if watch.is_under_way else timing.between_rounds()):
        return False
    if not Watch.objects.filter(round=watch.round).update(round=watch.round + 1, began_at=now, is_under_way=True):
        return False
    if since_last >= timing.LONGEST_BREAK:
        Alert.objects.filter(opened_at=None, cleared_at=None).delete()
        watch.controllers = {}
    controllers, sightings = console_checks.controllers_down(watch.controllers, now)
    redis = console_checks.redis_down()
    checks = _checks(now, controllers, redis, is_slow_round=watch.round % timing.ROUNDS_PER_SLOW_CHECK == 0)
    changes = spells.follow([controllers, redis, *_findings_of(checks)], now)
    with transaction.atomic():
        # A round that took so long that another has begun is out of date.
        this_round = Watch.objects.filter(round=watch.round + 1)
        if not this_round.update(controllers=sightings, is_under_way=False, completed_at=now):
            return False
        changes.save(now)
        if changes.are_news and not redis.troubles:
            live.nudge_pages()
    return True


def _checks(
    now: datetime, controllers: Findings, redis: Findings, *, is_slow_round: bool
) -> Iterator[Callable[[], Findings]]:
    pools = set(Pool.objects.values_list("id", flat=True))
    unheard = pools if redis.troubles else {each.pool_id for each in controllers.troubles}
    yield partial(console_checks.workers_stalled, now, is_explained=unheard == pools)
    bridged = cache(bridge_checks.of_bridged_pools)
    yield from (lambda: bridged()[0], lambda: bridged()[1], partial(node_checks.nodes_lost, now, unheard))
    yield from (node_checks.gpus_sick, node_checks.nodes_quarantined, node_checks.checks_failing, _disks_full)
    yield from (fleet_checks.elastic_failing, fleet_checks.upgrades_halted, partial(aside_checks.rows_set_aside, now))
    if is_slow_round:
        yield from (
            lambda: stalls.queues_stalled(now, unheard | {each.pool_id for each in bridged()[0].troubles}),
            node_checks.gpu_warnings,
            node_checks.nodes_slow,
        )


def _findings_of(checks: Iterator[Callable[[], Findings]]) -> Iterator[Findings]:
    for check in checks:
        try:
            yield check()
        except Exception:
            log.exception("A check for alerts failed. Its alerts stay as they are, and the other checks go on.")


def _disks_full() -> Findings:
    already_full = set(Alert.objects.uncleared().filter(kind=Kind.DISK_FULL).values_list("subject", flat=True))
    troubles = console_checks.full_data_disk(already_full) + node_checks.full_disks(already_full)
    return Findings(Kind.DISK_FULL, troubles)
