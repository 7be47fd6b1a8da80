"""What a job's callers say of their calls. It is only in Redis, since no call is a row and nothing rests on it."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from redis import RedisError

from gridconsole import bus
from gridconsole.stream_protocol import Load

HISTORY_S = 60
_RATE_OVER_S = 3
_CALLER_LASTS_S = 4  # Each reports every second.
_TOTALS_LAST_S = 7 * 86400


class Reading(NamedTuple):
    waiting: int
    running: int
    answered: Counter[int]  # By task, as are the rates.
    rates: dict[int, float]
    history: list[int]  # Answers in each whole second, oldest first.

    @property
    def per_s(self) -> float:
        return sum(self.rates.values())


def _callers_key(job_id: int) -> str:
    return bus.key("callers", job_id)


def _answers_key(job_id: int, second: int | str = "all") -> str:
    return bus.key("answers", job_id, second)


def _current(callers: dict[bytes, bytes], now: float) -> dict[bytes, list[int]]:
    """By caller: its waiting calls, its running ones, and the workers that it wants."""
    reports = {caller: list(map(int, report.split())) for caller, report in callers.items()}
    return {caller: counts for caller, (at, *counts) in reports.items() if at > now - _CALLER_LASTS_S}


async def record(job_id: int, caller: str, load: Load) -> int:
    """Returns how many workers the job's other callers want."""
    now, key = time.time(), _callers_key(job_id)
    with contextlib.suppress(RedisError):
        steps = bus.async_client().pipeline(transaction=False)
        steps.hgetall(key)
        if load.is_last:
            steps.hdel(key, caller)
        else:
            steps.hset(key, caller, f"{now:.0f} {load.waiting} {load.running} {load.wanted}")
            steps.expire(key, HISTORY_S)
        for counts, life_s in ((_answers_key(job_id, int(now)), 2 * HISTORY_S), (_answers_key(job_id), _TOTALS_LAST_S)):
            for task, count in load.answered.items():
                steps.hincrby(counts, str(task), count)
            steps.expire(counts, life_s)
        callers = (await steps.execute())[0]
        return sum(wanted for name, (*_, wanted) in _current(callers, now).items() if name != caller.encode())
    return 0


def _counts(hashes: Iterable[dict[bytes, bytes]]) -> Counter[int]:
    total = Counter[int]()
    for each in hashes:
        total.update({int(task): int(count) for task, count in each.items()})
    return total


def read(job_id: int) -> Reading | None:
    now = time.time()
    try:
        steps = bus.client().pipeline(transaction=False)
        seconds = range(int(now) - HISTORY_S, int(now))
        for key in (_callers_key(job_id), _answers_key(job_id), *(_answers_key(job_id, each) for each in seconds)):
            steps.hgetall(key)
        callers, totals, *history = steps.execute()
    except RedisError:
        return None
    current = _current(callers, now).values()
    return Reading(
        waiting=sum(each[0] for each in current),
        running=sum(each[1] for each in current),
        answered=_counts([totals]),
        rates={task: count / _RATE_OVER_S for task, count in _counts(history[-_RATE_OVER_S:]).items()},
        history=[sum(map(int, each.values())) for each in history],
    )
