"""The bank at work: under its steady load, through the loss of every socket, and through a restart of control."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx

from benchmarks.findings import Finding
from benchmarks.scale import bank, pages, traffic
from benchmarks.scale.servers import servers_cpu_s, servers_memory_mb
from benchmarks.scale.stand_ins import ASKED_AT, Crowd
from gridconsole.jobs.models import Attempt, Job
from gridconsole.pools.models import Node
from tests.rig import Console, until

STEADY_S = 60
_WARMING_S = 10
_PATIENCE_S = 300
_SLOWEST_PAGES_SHOWN = 16


def _seldom_until(condition: Callable[[], object]) -> None:
    """So that asking takes nothing from what is being timed."""
    until(condition, _PATIENCE_S, every_s=0.25)


def _of_pages(what: str, times_s: dict[str, float]) -> Iterator[Finding]:
    yield Finding(f"{what}, median of {len(times_s)}", 1000 * statistics.median(times_s.values()), "ms")
    yield Finding("  those over 300 ms", sum(each > 0.3 for each in times_s.values()), "pages")
    for path, each in Counter(times_s).most_common(_SLOWEST_PAGES_SHOWN):
        yield Finding(f"  {path}", 1000 * each, "ms", at_most=300)


@dataclass
class Trials:
    console: Console
    size: bank.Size
    crowd: Crowd
    load: traffic.Traffic

    def all(self, per_s: float, first_job: int) -> Iterator[Finding]:
        _seldom_until(lambda: self.crowd.tally().settled == self.size.nodes)
        self.load.per_s = per_s
        time.sleep(_WARMING_S)
        for trial in (self.steady, self.every_page, self.reconnecting, self.restarting):
            yield from trial()
        yield from self.losses(first_job)

    def _settle(self) -> None:
        """Until all that was submitted has started, and the console has caught up."""
        per_s, self.load.per_s = self.load.per_s, 0
        unfinished = Job.objects.filter(id__gte=min(self.load.accepted, default=2**62), finished_at=None)
        _seldom_until(lambda: not (self.load.under_way or unfinished.filter(name=traffic.NAME).exists()))
        self.load.per_s = per_s

    def steady(self) -> Iterator[Finding]:
        began, cpu_s, seen = time.time(), servers_cpu_s(self.console), len(self.load.dashboards_s)
        time.sleep(STEADY_S)
        share = 100 * (servers_cpu_s(self.console) - cpu_s) / (time.time() - began)
        dashboards_s, memory_mb = self.load.dashboards_s[seen:], servers_memory_mb(self.console)
        assert not self.load.failed_dashboards
        self._settle()
        waits_ms = [1000 * wait_s for asked_at, wait_s in self.crowd.tally().waits if asked_at >= began]
        yield Finding(f"Submit to start, median of {len(waits_ms):,}", statistics.median(waits_ms), "ms")
        yield Finding("  99th percentile", statistics.quantiles(waits_ms, n=100)[-1], "ms", at_most=100)
        yield Finding("A dashboard's update, median", 1000 * statistics.median(dashboards_s), "ms", at_most=300)
        yield Finding("  99th percentile", 1000 * statistics.quantiles(dashboards_s, n=100)[-1], "ms", at_most=300)
        yield Finding("The servers' share of a core", share, "%")
        yield Finding("The servers' memory", memory_mb, "MB", at_most=2000)

    def every_page(self) -> Iterator[Finding]:
        with httpx.Client(
            base_url=self.console.url, cookies=bank.admins_cookies(), timeout=60, trust_env=False
        ) as http:
            loads, updates = pages.times_s(http)
        yield from _of_pages("A page of all pools", loads)
        yield from _of_pages("Its first live update", updates)
        yield Finding("The servers' memory after that", servers_memory_mb(self.console), "MB", at_most=2000)
        self._settle()

    def reconnecting(self) -> Iterator[Finding]:
        self.console.child(" web").kill()
        began = time.time()
        heard = Node.objects.filter(online=True, last_seen_at__gt=datetime.fromtimestamp(began + 1, UTC))
        _seldom_until(lambda: self.crowd.tally().connected == self.size.nodes == heard.count())
        yield Finding("From killing web until every node is back", time.time() - began, "s", at_most=60)
        yield Finding("  the servers' memory then", servers_memory_mb(self.console), "MB", at_most=2000)
        self._settle()

    def restarting(self) -> Iterator[Finding]:
        self.console.child(" control").kill()
        began = time.time()
        for pool in bank.POOLS:
            self.console.admin.submit(["true"], pool=pool, env={ASKED_AT: str(began)})
        _seldom_until(lambda: [at for at, _ in self.crowd.tally().waits].count(began) == len(bank.POOLS))
        longest_s = max(wait_s for asked_at, wait_s in self.crowd.tally().waits if asked_at == began)
        yield Finding("From killing control until every pool starts a job", longest_s, "s", at_most=10)
        self._settle()

    def losses(self, first_job: int) -> Iterator[Finding]:
        """By the stand-ins' own count too."""
        self.load.per_s = 0
        self._settle()
        tally, jobs = self.crowd.tally(), Job.objects.filter(id__gte=first_job)
        completed = set(jobs.filter(name=traffic.NAME, state=Job.State.COMPLETED).values_list("id", flat=True))
        cut_short = Attempt.objects.filter(job__gte=first_job, current=False).count()
        lost = len(self.load.accepted - completed) + cut_short + tally.repeats + abs(self.size.nodes - tally.running)
        yield Finding("Tasks started in all that", tally.starts, "tasks")
        yield Finding("  lost, or started twice", lost, "tasks", at_most=0)
