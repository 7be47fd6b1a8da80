"""How long things must last. Nearly all follow from one setting, so that they stay in proportion."""

from datetime import timedelta

from django.conf import settings

from gridconsole.alerts.kinds import Kind
from gridconsole.celery import CANARY_EVERY_S

ROUNDS_PER_SLOW_CHECK = 12
CANARY_IS_LATE = timedelta(seconds=2 * CANARY_EVERY_S)
KEPT_FOR = timedelta(days=30)
# After a longer break between rounds the console was not running, and what had begun before it must begin again.
LONGEST_BREAK = timedelta(seconds=30)


def _patience() -> timedelta:
    return timedelta(seconds=settings.ALERT_AFTER_S)


def between_rounds() -> timedelta:
    return min(_patience() / 6, timedelta(seconds=5))


def to_open(kind: str) -> timedelta:
    if kind == Kind.NODE_LOST:
        return max(_patience(), timedelta(seconds=settings.NODE_LOST_S))
    if kind == Kind.WORKER_STALLED:  # A new console's first canary has yet to be sent.
        return max(timedelta(seconds=settings.STALLED_AFTER_S), CANARY_IS_LATE)
    if kind == Kind.QUEUE_STALLED:
        return timedelta(seconds=settings.STALLED_AFTER_S)
    if kind in (Kind.GPU_SICK, Kind.NODE_QUARANTINED, Kind.UPGRADE_HALTED, Kind.NODE_SLOW, Kind.SET_ASIDE):
        return timedelta(0)  # These have been judged already.
    return _patience()


def to_clear(*, is_repeat: bool) -> timedelta:
    return 30 * _patience() if is_repeat else _patience()


def counts_as_repeat() -> timedelta:
    return 60 * _patience()


def crash_loop_span() -> timedelta:
    return 4 * _patience()


def quiet_before_sending() -> timedelta:
    """Nodes that fail together are found over a few rounds, since their heartbeats are not in step."""
    return 1.5 * between_rounds()


def longest_before_sending() -> timedelta:
    return 6 * between_rounds()
