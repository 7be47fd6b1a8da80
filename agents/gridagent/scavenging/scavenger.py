"""Watching the machine's owner, and carrying out what the node's scavenging rule then says."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import psutil

from gridagent import processes
from gridagent.claim import Claim
from gridagent.durable import write_durably
from gridagent.platforms import platform
from gridagent.scavenging.owner import Owner, Readings, Spending
from gridconsole.formats.quantities import format_duration_s
from gridconsole.protocol import HEARTBEAT_S, Facts, Outcome, Scavenging, Standing

if TYPE_CHECKING:
    from gridagent.scavenging.judge import Judge

_RULE_FILE = "scavenging"
_INTERVAL_S = 0.4
_MIB = 1024**2
_MEMORY_STEPS = 16
_NO_TIME_S = 0.001
_rules: msgspec.json.Decoder[Scavenging | None] = msgspec.json.Decoder(Scavenging | None)
log = logging.getLogger(__name__)


class Scavenger:
    def __init__(self, state_dir: Path, facts: Facts, claims: Mapping[int, Claim], on_news: Callable[[], None]) -> None:
        self._file = state_dir / _RULE_FILE
        self._facts, self._claims, self._on_news = facts, claims, on_news
        facts.whole_memory_mb = facts.memory_mb
        self._owner = Owner()
        self._ended: dict[int, float] = {}
        self._lowered: set[psutil.Process] = set()
        self._killed: set[int] = set()
        self._judge: Judge | None = None
        self.standing: Standing | None = None
        self.readings = Readings()
        self.needed, self.has_looked = asyncio.Event(), asyncio.Event()
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            self._adopt(_rules.decode(self._file.read_bytes()))

    @property
    def may_start(self) -> bool:
        return not (self._facts.monitor_only or (self.standing and self.standing.refusal))

    def follow(self, rule: Scavenging | None) -> None:
        if (rule and rule.digest) != (self.standing and self.standing.rule):
            with contextlib.suppress(OSError):
                write_durably(self._file, msgspec.json.encode(rule).decode("utf-8"))
            self._adopt(rule)
            if rule is None:
                self._facts.memory_mb = self._facts.whole_memory_mb
            elif not self._claims:
                self._offer_spare_memory()
            self.needed.set()
        self._on_news()

    def _adopt(self, rule: Scavenging | None) -> None:
        rule = rule if self._facts.can_scavenge else None
        self._facts.monitor_only = self._facts.only_if_scavenged and not (rule and rule.opens_monitor)
        self._facts.can_benchmark = not (rule or self._facts.only_if_scavenged)  # It would take every core and GPU.
        self._judge = self.standing = None
        if rule:
            # Imported late, so that an agent with no rule does not hold the expression language in memory.
            from gridagent.scavenging.judge import Judge

            self._judge = Judge(rule)
            self.standing = Standing(rule.digest, self._refusal(self._judge))

    def claim_ended(self, claim: Claim) -> None:
        self._ended[claim.id] = claim.ended_cpu_s
        self._killed.discard(claim.id)

    async def run(self) -> None:
        if self._judge or self._facts.only_if_scavenged:  # Load is known only from a second look.
            await asyncio.to_thread(self._owner.measure, self._spending(), {})
            await asyncio.sleep(_INTERVAL_S)
        while True:
            self.needed.clear()
            await self._look()
            self.has_looked.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INTERVAL_S if self._judge else HEARTBEAT_S):
                    await self.needed.wait()

    def _spending(self) -> dict[int, Spending]:
        return {claim.id: Spending(_runner_of(claim), claim.ended_cpu_s) for claim in self._claims.values()}

    async def _look(self) -> None:
        claims, ended, self._ended = list(self._claims.values()), self._ended, {}
        self.readings, trees = await asyncio.to_thread(self._owner.measure, self._spending(), ended)
        if self._judge and self.standing and (refusal := self._refusal(self._judge)) != self.standing.refusal:
            self.standing = Standing(self.standing.rule, refusal)
            self._on_news()
        if self._judge and not self._claims:
            self._offer_spare_memory()
        for claim in claims:
            await self._attend(claim, trees.get(_runner_of(claim) or 0, []))
        if self._judge:
            await asyncio.to_thread(self._lower, trees)

    def _offer_spare_memory(self) -> None:
        """What the owner's programs hold stays theirs while they are away. It moves in steps, so it seldom changes."""
        memory = psutil.virtual_memory()
        step_mb, spare_mb = max(1, memory.total // _MIB // _MEMORY_STEPS), memory.available // _MIB
        if not spare_mb - 2 * step_mb < self._facts.memory_mb <= spare_mb:
            offered_mb = min(self._facts.whole_memory_mb, max(1, spare_mb // step_mb) * step_mb)
            if offered_mb != self._facts.memory_mb:
                self._facts.memory_mb = offered_mb
                self._on_news()

    def _refusal(self, judge: "Judge") -> str:
        judge.observe(self.readings, platform.load_average(), time.localtime().tm_gmtoff, time.time())
        return judge.refusal()

    def _lower(self, trees: Mapping[int, list[psutil.Process]]) -> None:
        """For a task that began before the rule did, or that has made a session of its own."""
        present = {process for tree in trees.values() for process in tree}
        for process in present - self._lowered:
            platform.give_way(process.pid)
        self._lowered = present

    async def _attend(self, claim: Claim, tree: list[psutil.Process]) -> None:
        suspension = claim.suspension
        if not self.may_start and claim.closed_at is None:
            claim.give_back_waiting()
        if claim.running and suspension.eviction and claim.closed_at is None:  # An earlier agent had begun that.
            claim.close(Outcome.CANCELLED, suspension.eviction, math.inf)
        if self._facts.monitor_only and claim.running and claim.setup.is_scavenged and not suspension.eviction:
            await self._evict(claim, "Evicted because its node went back to being only monitored.")
        elif suspension.reason and not (self._judge and claim.running and claim.closed_at is None):
            await self._continue(claim)
        elif self._judge and claim.running and claim.alive:
            await self._obey(claim, self._judge, tree)

    async def _obey(self, claim: Claim, judge: "Judge", tree: list[psutil.Process]) -> None:
        from gridagent.scavenging.judge import Action, Occupant

        assert claim.running
        suspension, started_at = claim.suspension, claim.running.started_at or 0.0
        activity, since = "Suspended" if suspension.reason else "Busy", max(suspension.since, started_at)
        if claim.closed_at is not None:
            activity, since = "Vacating", time.time() - (time.monotonic() - claim.closed_at)
        action, cause = judge.verdict(Occupant(claim.setup.work, activity, since, started_at))
        if action is Action.SUSPEND:
            log.info("Suspending job %s, because %s.", claim.setup.work.job_id, cause)
            suspension.begin(cause)
            claim.pause_runner(True)
            claim.give_back_waiting()
            self._on_news()
        elif action is Action.CONTINUE:
            await self._continue(claim)
        elif action is Action.PREEMPT:
            await self._evict(claim, _eviction(cause, suspension.reason, time.time() - since))
        elif action is Action.KILL:
            self._kill(claim, tree)
        if suspension.reason and (runner := _runner_of(claim)) and not processes.are_at_rest(tree):
            await asyncio.to_thread(processes.suspend_descendants, runner)

    async def _continue(self, claim: Claim, eviction: str = "") -> None:
        if claim.suspension.reason and (runner := _runner_of(claim)):
            await asyncio.to_thread(processes.resume_descendants, runner)
        claim.suspension.end(eviction)
        claim.pause_runner(False)
        self._on_news()

    async def _evict(self, claim: Claim, reason: str) -> None:
        log.info("Job %s: %s", claim.setup.work.job_id, reason)
        await self._continue(claim, reason)
        claim.close(Outcome.CANCELLED, reason, math.inf)

    def _kill(self, claim: Claim, tree: list[psutil.Process]) -> None:
        """The runner is told first, so that it does not take half-written files for a checkpoint."""
        if claim.id in self._killed:
            processes.kill_all(tree)
        else:
            self._killed.add(claim.id)
            claim.close(Outcome.CANCELLED, claim.suspension.eviction, _NO_TIME_S)


def _runner_of(claim: Claim) -> int | None:
    return claim.runner.pid if claim.runner and claim.alive else None


def _eviction(cause: str, suspended_because: str, for_s: float) -> str:
    if suspended_because:
        return f"Evicted from its node after {format_duration_s(for_s)} suspended, because {suspended_because}."
    return f"Evicted from its node because {cause}."
