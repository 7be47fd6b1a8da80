"""A seeded fault run: the same seed gives the same faults and jobs, though not the same timing."""

import contextlib
import itertools
import random
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tests.faults.injecting import Faults
from tests.faults.judging import broken_promises
from tests.faults.load import Load, uptime_s
from tests.faults.site import Site
from tests.rig import until

_RECOVERS_WITHIN_S = 120


class Report(NamedTuple):
    faults: Counter[str]
    tasks: int
    starts: int
    broken: list[str]
    takeovers_s: list[float]
    longest_recovery_s: float


def _rounds(faults: Faults, chance: random.Random) -> Iterator[list[str]]:
    """Each pass has every kind. Some sudden ones come while another holds."""
    while True:
        rounds = [[name] for name in (*faults.lasting, *faults.awaited)]
        for name in faults.sudden:
            hosts = [each for each in rounds if each[0] not in faults.awaited]
            if chance.random() < 0.7:
                chance.choice(hosts).append(name)
            else:
                rounds.append([name])
        chance.shuffle(rounds)
        yield from rounds


def _is_at_work(site: Site, load: Load, since: float, acknowledged: int) -> bool:
    """Every node has started a task, and a job has been accepted."""
    if load.error:
        raise load.error
    recent = itertools.takewhile(lambda each: each.at > since, reversed(load.notes))
    nodes = {each.node for each in recent if each.event == "start"}
    return len(nodes) == len(site.nodes) and len(load.acknowledged) > acknowledged


def run(site: Site, seed: int, fault_count: int, tell: Callable[[str], None] = lambda _: None) -> Report:
    chance, injected, longest_s = random.Random(seed), Counter[str](), 0.0
    faults = Faults(site, chance)
    every = faults.sudden | faults.lasting | faults.awaited
    broken = []
    with Load(site, seed) as load:
        until(lambda: _is_at_work(site, load, 0, 0), _RECOVERS_WITHIN_S)
        for names in _rounds(faults, chance):
            try:
                with contextlib.ExitStack() as holding:
                    for name in names:
                        holding.enter_context(every[name]())
                        time.sleep(chance.uniform(0, 1.5))  # How long it lasts, and not a wait for anything.
                injected.update(names)
                healed = uptime_s(), len(load.acknowledged)
                until(lambda: _is_at_work(site, load, *healed), _RECOVERS_WITHIN_S)  # noqa: B023
            except TimeoutError:  # The hours before it are still worth judging.
                broken.append(f"The site did not recover, at {' + '.join(names)}: {traceback.format_exc()}")
                break
            longest_s = max(longest_s, took_s := uptime_s() - healed[0])
            tell(f"{injected.total():5} {' + '.join(names)}: at work again after {took_s:.1f} s")
            if injected.total() >= fault_count:
                break
    with contextlib.suppress(TimeoutError):  # What is left will be judged.
        until(lambda: not site.admin.jobs(state="unfinished", limit=1).count, _RECOVERS_WITHIN_S)
    notes = load.notes
    broken += broken_promises(site.admin, load.acknowledged, notes, faults.harms)
    tasks, starts = sum(each.task_count for each in load.acknowledged), sum(each.event == "start" for each in notes)
    return Report(injected, tasks, starts, broken, faults.takeovers_s, longest_s)
