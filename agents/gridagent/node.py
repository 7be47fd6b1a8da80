"""The running agent: obeys the pool's controller, and keeps it told of everything that this node holds."""

import asyncio
import contextlib
import itertools
import logging
import math
import signal
import time
import zlib
from collections import Counter
from collections.abc import Callable, Coroutine

import msgspec

from gridagent import probes
from gridagent.cgroups import Cgroups
from gridagent.claim import Claim
from gridagent.config import Config, Refused
from gridagent.console import Console
from gridagent.files.depot import Depot
from gridagent.files.shelves import Key
from gridagent.forkserver import ForkServer
from gridagent.health import HealthProbes
from gridagent.journal import GRACE_S, Setup
from gridagent.limits import Watch
from gridagent.link import Link
from gridagent.output import OutputSender
from gridagent.platforms import host, platform
from gridagent.reporting import Reporter
from gridagent.runner.rsh import program
from gridagent.runtimes import Runtimes
from gridagent.scavenging.scavenger import Scavenger
from gridagent.scratch_watch import ScratchWatch
from gridagent.spool import Spool
from gridagent.upgrades.upgrader import Upgrader
from gridconsole import protocol
from gridconsole.protocol import Assign, Close, Committed, Gpu, Outcome, Recall, Report, Result, SetTimeLimit, Work

_CLOSED_CLAIMS_REMEMBERED = 10_000
_HEARTBEATS_PER_OUTPUT_REPEAT = 6
_LAST_REPORT_S = 3.0
# With the waits around them, these two fit in the 90 s that systemd allows a service for stopping.
_LAST_CHECKPOINT_S = 45.0
_LAST_UPLOAD_S = 30.0
_HEALTH_NEWS_INTERVAL_S = 1.0
log = logging.getLogger(__name__)


class Node:
    def __init__(
        self,
        config: Config,
        console: Console,
        name: str,
        forks: ForkServer,
        spool: Spool,
        gpus: list[Gpu],
        cgroups: Cgroups | None,
    ) -> None:
        self._config = config
        self._name = name
        self._forks = forks
        self._spool = spool
        self._cgroups = cgroups
        self._runtimes = Runtimes(config.containers, spool.images, gpus)
        self._facts = probes.read_facts(config, gpus)
        self._facts.containers = self._runtimes.names
        self._facts.isolation = cgroups.description if cgroups else platform.ISOLATION
        self._gpu_uuids = {gpu.uuid for gpu in gpus}
        self._boot_id = platform.boot_id()
        self._incarnation = f"{spool.id}:{self._boot_id}"
        self._epoch = 0
        self._claims: dict[int, Claim] = {}
        self._closed: dict[int, None] = {}
        self._errands: set[asyncio.Task[None]] = set()
        self._link = Link(console, self._on_message)
        self._health = HealthProbes(config, name, self._facts, self._claims, self._hand_on)
        self._reporter = Reporter(self._claims, self._link, self._health.real_gpus, self._send_fresh_readings)
        self._output = OutputSender(self._claims, self._link, console, self._reporter)
        self._watch = Watch(self._claims)
        self._scavenger = Scavenger(config.state_dir, self._facts, self._claims, self._on_scavenging_news)
        self._scratch_watch = ScratchWatch(self._claims)
        self._depot = Depot(
            config, spool, console, lambda: self._link.connected, self._cached_in_use, self._health.changed.set
        )
        self._upgrader = Upgrader(config, console, self._link, self._facts, self._claims, self._send_state)
        self._stopping = asyncio.Event()
        self._is_hurried = False

    async def run(self) -> None:
        """Until a signal or a refusal, either of which ends the tasks. A crash or an upgrade leaves them running."""
        host.on_stop(asyncio.get_running_loop(), self._on_signal)
        self._adopt_claims()
        link, stop = asyncio.create_task(self._connect()), asyncio.create_task(self._stopping.wait())
        duties = (
            self._heartbeat(),
            self._send_health_news(),
            self._health.run(),
            self._reporter.run(),
            self._output.run(),
            self._watch.run(),
            self._scavenger.run(),
            self._scratch_watch.run(),
            self._depot.prefetcher.run(),
            self._upgrader.run(),
            self._leave_when_idle(),
        )
        done, _ = await asyncio.wait([link, stop, *map(asyncio.create_task, duties)], return_when="FIRST_COMPLETED")
        if done <= {link, stop}:
            await self._stop()
        for task in done:
            task.result()
        if link.done():
            with contextlib.suppress(Refused):  # It came while the agent was stopping anyway.
                link.result()

    async def _leave_when_idle(self) -> None:
        """A claim may come and go between two looks, so each one that has been closed counts too."""
        closed, idle_since = None, time.monotonic()
        while (patience_s := self._config.leave_after) and time.monotonic() - idle_since < patience_s:
            await asyncio.sleep(1)
            if self._claims or closed != (closed := next(reversed(self._closed), None)):
                idle_since = time.monotonic()
        if patience_s:
            log.info("Leaving, after %s s without a task.", patience_s)
            self._stopping.set()
        await asyncio.Event().wait()

    def _on_signal(self, number: int) -> None:
        self._is_hurried |= self._stopping.is_set() and number == signal.SIGINT
        self._stopping.set()

    async def _connect(self) -> None:
        await self._scavenger.has_looked.wait()
        await self._health.first_results()
        await self._link.run()

    def _adopt_claims(self) -> None:
        for claim_id in self._spool.claim_ids():
            folder = self._spool.claims / str(claim_id)
            try:
                self._claims[claim_id] = Claim.adopt(claim_id, folder, self._on_news, self._link.send, self._depot)
            except (FileNotFoundError, msgspec.DecodeError):
                host.remove_tree(str(folder))  # It was half made or half removed.
        self._depot.tidy(self._claims)
        if self._cgroups:
            self._cgroups.take_over([claim.setup for claim in self._claims.values()])

    def _on_scavenging_news(self) -> None:
        self._health.changed.set()
        self._watch.needed.set()
        if self._scavenger.standing:
            self._health.benchmarker.give_way()

    def _cached_in_use(self) -> set[Key]:
        return {key for claim in self._claims.values() if claim.supply for key in claim.supply.in_use}

    async def _stop(self) -> None:
        self._stopping.set()
        await self._link.send(protocol.Gone())
        claims = list(self._claims.values())
        for claim in claims:
            claim.close(Outcome.LOST, "The node's agent was stopped.", _LAST_CHECKPOINT_S)
        self._scavenger.needed.set()
        await _until(lambda: all(claim.is_idle for claim in claims), GRACE_S + 1)
        await self._wait_for_files(claims)
        for claim in claims:
            if not claim.is_idle:
                claim.kill_runner()
        await _until(lambda: not (self._claims and self._link.connected), _LAST_REPORT_S)
        await asyncio.gather(*self._errands, *(claim.dismiss_runner() for claim in self._claims.values()))

    async def _wait_for_files(self, claims: list[Claim]) -> None:
        def is_at_work(claim: Claim) -> bool:
            is_uploading = self._link.connected and any(each.bundles for each in claim.uncommitted.values())
            return is_uploading or (not claim.is_idle and (claim.grace_s > 0 or claim.is_packing))

        if any(map(is_at_work, claims)):
            log.warning("Waiting for tasks' checkpoints and outputs to be saved. Ctrl-C gives up on them.")
            patience_s = min(_LAST_CHECKPOINT_S, max(claim.grace_s for claim in claims)) + _LAST_UPLOAD_S
            await _until(lambda: self._is_hurried or not any(map(is_at_work, claims)), patience_s)

    async def _heartbeat(self) -> None:
        for beat in itertools.count(1):
            await asyncio.sleep(protocol.HEARTBEAT_S)
            await self._send_state()
            self._reporter.repeat(everything=False)
            if beat % _HEARTBEATS_PER_OUTPUT_REPEAT == 0:
                self._output.repeat()

    async def _send_health_news(self) -> None:
        while True:
            await self._health.changed.wait()
            await self._send_state()
            await asyncio.sleep(_HEALTH_NEWS_INTERVAL_S)

    async def _send_fresh_readings(self, gpus: set[str]) -> None:
        await self._health.monitor.refresh(gpus)
        await self._send_state()

    async def _send_state(self) -> None:
        self._health.changed.clear()
        if not self._stopping.is_set():
            claims = {claim.id: claim.state() for claim in self._claims.values()}
            self._facts.utc_offset_s = probes.read_utc_offset_s()
            usage = probes.read_usage(self._config, self._scratch_watch.used_mb, self._scavenger.readings)
            health, cached = self._health.read(), self._depot.cache.report
            standing = self._scavenger.standing
            await self._link.send(
                protocol.State(self._incarnation, self._facts, usage, claims, health, cached, standing)
            )

    def _run_errand(self, errand: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)

    def _on_news(self, claim: Claim) -> None:
        self._reporter.needed.set()
        self._watch.needed.set()
        if claim.setup.work.disk_mb:
            self._scratch_watch.needed.set()
        if any(attempt.streams for attempt in claim.uncommitted.values()):
            self._output.needed.set()
        if claim.closed_at is not None and claim.is_idle and not claim.uncommitted and claim.id in self._claims:
            del self._claims[claim.id]
            self._scavenger.claim_ended(claim)
            self._remember_closed(claim.id)
            self._run_errand(claim.remove())
            if claim.supply and claim.supply.in_use:
                self._depot.cache.trim()
        if not claim.is_using_its_share:
            self._hand_on()

    def _hand_on(self) -> None:
        """The console frees a claim's share when it gives up on it, which may be well before its processes end."""
        for claim in list(self._claims.values()):
            if claim.is_held_back and claim.closed_at is None and self._has_room_for(claim.setup.work):
                claim.let_start()

    def _has_room_for(self, work: Work) -> bool:
        others = [each.setup.work for each in self._claims.values() if each.is_using_its_share]
        if others and work.cpus + sum(each.cpus for each in others) > self._facts.cpus:
            return False
        taken = {uuid for each in others for uuid in each.gpus} | self._health.benchmarker.gpus_in_use
        return taken.isdisjoint(work.gpus)

    def _remember_closed(self, claim_id: int) -> None:
        self._closed[claim_id] = None
        if len(self._closed) > _CLOSED_CLAIMS_REMEMBERED:
            del self._closed[next(iter(self._closed))]

    def _on_message(self, message: protocol.ToAgent) -> None:
        if isinstance(message, protocol.Resync):
            self._run_errand(self._send_state())
            self._reporter.repeat(everything=True)
            self._reporter.needed.set()
            self._output.repeat()
        elif isinstance(message, protocol.Refresh):
            if not self._facts.monitor_only:
                self._depot.prefetcher.needed.set()
        elif isinstance(message, protocol.Benchmark):
            self._health.benchmarker.request(message)
        elif isinstance(message, protocol.Upgrade):
            self._upgrader.request(message)
        elif isinstance(message, protocol.Scavenge):
            self._scavenger.follow(message.rule)
        elif isinstance(message, protocol.Relay | protocol.Stream):
            self._deliver(message)
        elif (
            isinstance(message, protocol.Orders)
            and message.epoch >= self._epoch
            and message.incarnation == self._incarnation
        ):
            self._epoch = message.epoch
            for command in message.commands:
                if claim := self._claims.get(command.claim):
                    self._obey(claim, command)
                else:
                    self._obey_without_claim(command)

    def _deliver(self, packet: protocol.Relay | protocol.Stream) -> None:
        if (claim := self._claims.get(packet.claim)) is None:
            return
        if isinstance(packet, protocol.Stream) and not claim.setup.takes_callers:
            packet.packet, packet.refusal = b"", "The task began before its node's agent was upgraded to take callers."
            self._run_errand(self._link.send(packet))
        else:
            claim.deliver(packet)

    def _obey(self, claim: Claim, command: protocol.Command) -> None:
        match command:
            case Assign(tasks=tasks) if not self._scavenger.may_start:
                claim.recall([task.attempt for task in tasks])
            case Assign(tasks=tasks):
                claim.assign(tasks, command.variants)
            case Recall(attempts=attempts):
                claim.recall(attempts)
            case SetTimeLimit(time_limit_s=limit_s):
                claim.set_time_limit(limit_s)
            case Close(attempts=attempts):
                claim.close(Outcome.CANCELLED, "Cancelled while running.", math.inf if command.will_resume else 0.0)
                claim.recall(attempts)
                if claim.suspension.reason:  # It has to be woken in order to end.
                    self._scavenger.needed.set()
            case Committed(attempts=attempts):
                claim.forget(attempts)
        self._on_news(claim)

    def _obey_without_claim(self, command: protocol.Command) -> None:
        match command:
            case Assign(tasks=tasks, work=work) if not work or not self._can_open(command.claim, work):
                self._turn_down(command.claim, [task.attempt for task in tasks], Outcome.RETURNED)
            case Assign(tasks=tasks, work=Work() as work):
                try:
                    self._open_claim(command.claim, work).assign(tasks, command.variants)
                except OSError as error:
                    log.error("Cannot take work: %s", error)
                    reason = f"The node could not take it: {error.strerror or 'its scratch folder is unusable'}."
                    self._turn_down(command.claim, [task.attempt for task in tasks], Outcome.LOST, reason)
            case Recall(attempts=attempts) | Close(attempts=attempts):
                self._turn_down(command.claim, attempts, Outcome.RETURNED)

    def _can_open(self, claim_id: int, work: Work) -> bool:
        takes_work = self._scavenger.may_start and not self._stopping.is_set() and self._runtimes.can_run(work)
        return takes_work and claim_id not in self._closed and self._gpu_uuids.issuperset(work.gpus)

    def _turn_down(self, claim_id: int, attempts: list[int], outcome: Outcome, reason: str = "") -> None:
        self._remember_closed(claim_id)
        if attempts:
            results = [Result(claim_id, attempt, outcome, reason=reason) for attempt in attempts]
            self._run_errand(self._link.send(Report(time.time(), [], results)))

    def _open_claim(self, claim_id: int, work: Work) -> Claim:
        self._health.benchmarker.give_way()
        self._spool.prepare_scratch()
        if work.gang:
            program.install(self._spool.scratch)
        scratch = str(self._spool.scratch / str(claim_id))
        setup = Setup(work, self._name, self._free_cores(work.cpus), scratch, self._config.uid_range, self._boot_id)
        setup.is_scavenged, setup.knows_pause = self._scavenger.standing is not None, True
        setup.takes_callers = self._facts.can_stream
        setup.container = self._runtimes.container_for(work)
        setup.cgroup = self._cgroups.make(claim_id, setup) if self._cgroups else ""
        folder = self._spool.claims / str(claim_id)
        claim = Claim.create(claim_id, folder, setup, self._on_news, self._link.send, self._depot, self._forks)
        if not self._has_room_for(work):
            claim.hold_back()
        self._claims[claim_id] = claim
        return claim

    def _free_cores(self, count: int) -> list[int]:
        in_use = Counter(core for each in self._claims.values() if each.closed_at is None for core in each.setup.cores)
        cores = platform.usable_cores()
        first = zlib.crc32(self._name.encode()) % len(cores)  # So that agents sharing a machine start apart.
        return sorted(cores[first:] + cores[:first], key=in_use.__getitem__)[:count]


async def _until(condition: Callable[[], bool], timeout_s: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            while not condition():
                await asyncio.sleep(0.02)
