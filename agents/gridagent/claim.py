"""The agent's side of one claim: it instructs the runner, reads its journal, and stands in for it if it dies."""

import asyncio
import contextlib
import functools
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridagent import cgroups, journal, processes
from gridagent.attempt import Attempt, Stream
from gridagent.files.depot import Depot
from gridagent.files.outbox import Outbox
from gridagent.files.shared import SharedFetcher
from gridagent.files.supply import Supply
from gridagent.forkserver import ForkServer
from gridagent.journal import Begun, End, Ended, Output, Packet, Pause, Ready, Setup, Wanted
from gridagent.platforms import host, platform
from gridagent.scavenging.suspension import Suspension
from gridconsole import protocol
from gridconsole.formats.confined import BINARY
from gridconsole.formats.limits import OUT_OF_MEMORY
from gridconsole.protocol import Assign, ClaimState, Outcome, Recall, Relay, Result, SetTimeLimit, Task, Variant

log = logging.getLogger(__name__)

OnNews = Callable[["Claim"], None]
Send = Callable[[Relay | protocol.Stream], Awaitable[None]]


class Claim:
    def __init__(self, claim_id: int, folder: Path, setup: Setup, on_news: OnNews, send: Send, depot: Depot) -> None:
        self.id = claim_id
        self.setup = setup
        self.time_limit_s = setup.work.time_limit_s
        self.time_limit_known_at = time.monotonic()
        self.runner: Ready | None = None
        self.running: Attempt | None = None
        self.uncommitted: dict[int, Attempt] = {}
        self.closed_at: float | None = None
        self.grace_s = 0.0  # How long it was given to checkpoint when it was closed.
        self.alive = True
        self._folder = folder
        self._on_news = on_news
        self._send = send
        self._journal = os.open(folder / journal.JOURNAL_FILE, os.O_RDONLY | os.O_CREAT | BINARY, 0o600)
        self._read_to = 0
        self._records: journal.Frames[journal.Record] | None = journal.Frames(journal.RECORDS)
        self._waiting: set[int] = set()
        self._seen: set[int] = set()
        # By attempt, since an order may arrive twice.
        self._held_back: dict[int, tuple[Task, Variant | None]] | None = None
        self._unsent = bytearray()
        self._writer: asyncio.StreamWriter | None = None
        self._verdict = Outcome.LOST, "The process that was running it died."
        self._attending: asyncio.Task[None]
        self._was_runner_found = False  # If not, its pid may be a stranger's by now.
        self.suspension = Suspension.read(folder)
        self.ended_cpu_s = 0.0  # Of all its attempts that have ended.
        self._has_had_hog = False  # The kernel's count of kills is the claim's, not the attempt's.
        self.supply: Supply | None = None
        self._outbox: Outbox | None = None
        self._shared: SharedFetcher | None = None
        if setup.inbox:
            self.supply = Supply(setup, depot.cache, depot.ask_handed, self._pass_on, self._tell)
            self._outbox = Outbox(setup.outbox, depot.console, self.uncommitted, lambda: on_news(self))
            ask_size = functools.partial(depot.ask_shared_size, setup.work.job_id)
            self._shared = SharedFetcher(self.supply, ask_size, self._tell)

    @classmethod
    def create(
        cls, claim_id: int, folder: Path, setup: Setup, on_news: OnNews, send: Send, depot: Depot, forks: ForkServer
    ) -> "Claim":
        setup = depot.equip(claim_id, setup) if setup.work.staging else setup
        folder.mkdir()
        (folder / journal.SETUP_FILE).write_bytes(msgspec.msgpack.encode(setup))
        claim = cls(claim_id, folder, setup, on_news, send, depot)
        with host.listen(folder / journal.SOCKET_FILE) as listener:
            claim._connect()
            # If this fails the listener closes, which looks like the runner dying and is handled as that.
            with contextlib.suppress(OSError):
                forks.fork(claim_id, listener, is_staged=bool(setup.inbox))
        return claim

    @classmethod
    def adopt(cls, claim_id: int, folder: Path, on_news: OnNews, send: Send, depot: Depot) -> "Claim":
        """Takes up a claim from before the agent restarted. Its runner may still be at work."""
        setup = journal.SETUPS.decode((folder / journal.SETUP_FILE).read_bytes())
        claim = cls(claim_id, folder, setup, on_news, send, depot)
        claim._connect()
        claim.catch_up()
        claim.pause_runner(bool(claim.suspension.reason))
        return claim

    @property
    def is_idle(self) -> bool:
        return self.running is None and not self._waiting

    @property
    def is_at_work(self) -> bool:
        return self.alive and not self.is_idle and not self.suspension.reason

    @property
    def is_using_its_share(self) -> bool:
        """Whether a process of this claim is on its cores and GPUs, or could be put there without a new order."""
        return self.alive and not self.is_held_back and (self.closed_at is None or not self.is_idle)

    @property
    def is_held_back(self) -> bool:
        return self._held_back is not None

    def hold_back(self) -> None:
        """Keeps tasks from the runner until `let_start`."""
        self._held_back = {}

    def let_start(self) -> None:
        held, self._held_back = self._held_back or {}, None
        for task, variant in held.values():
            self._pass_on(task, variant)

    @property
    def checkpoint_grace_s(self) -> int:
        staging = self.setup.work.staging
        return staging.checkpoint.grace_s if staging and staging.checkpoint else 0

    @property
    def is_packing(self) -> bool:
        return self._outbox is not None and self._outbox.is_being_filled

    @property
    def account(self) -> str:
        return self.runner.account if self.runner else ""

    def state(self) -> ClaimState:
        return ClaimState([*self._waiting, *self.uncommitted], self.time_limit_s, self.suspension.reason)

    def assign(self, tasks: list[Task], variants: Mapping[int, Variant]) -> None:
        if self.closed_at is not None or not self.alive:
            self.recall([task.attempt for task in tasks])
        elif fresh := [task for task in tasks if task.attempt not in self._seen]:
            self._waiting.update(task.attempt for task in fresh)
            if self.supply:
                for task in fresh:
                    self.supply.add(task, variants.get(task.attempt))
            elif self._held_back is None:
                self._tell(Assign(self.id, fresh))
            else:
                self._held_back.update((task.attempt, (task, None)) for task in fresh)

    def _pass_on(self, task: Task, variant: Variant | None) -> None:
        if self._held_back is None:
            self._tell(Assign(self.id, [task], variants={task.attempt: variant} if variant else {}))
        else:
            self._held_back[task.attempt] = task, variant

    def recall(self, attempts: list[int]) -> None:
        unseen = [attempt for attempt in attempts if attempt not in self._seen]
        self._waiting.update(unseen)
        if self.supply:
            self.supply.release([attempt for attempt in unseen if attempt in self.supply.pending])
        if not self.alive:
            self._settle_waiting(Outcome.RETURNED)
        elif unseen:
            self._tell(Recall(self.id, unseen))  # Only the runner knows whether it has just started one.

    def give_back_waiting(self) -> None:
        self.recall(sorted(self._waiting))

    def pause_runner(self, is_on: bool) -> None:
        if self.setup.knows_pause:
            self._tell(Pause(is_on))

    def forget(self, committed: list[int]) -> None:
        for attempt in committed:
            self.uncommitted.pop(attempt, None)
        if self._outbox:
            self._outbox.forget(set(committed))

    def set_time_limit(self, limit_s: int | None) -> None:
        self.time_limit_s, self.time_limit_known_at = limit_s, time.monotonic()
        self._tell(SetTimeLimit(self.id, limit_s))
        # The next agent holds the task to the limit that it finds there, even before it has reached the console.
        setup = replace(self.setup, work=replace(self.setup.work, time_limit_s=limit_s))
        draft = self._folder / f"{journal.SETUP_FILE}.new"
        with contextlib.suppress(OSError):
            draft.write_bytes(msgspec.msgpack.encode(setup))
            draft.replace(self._folder / journal.SETUP_FILE)

    def deliver(self, packet: Relay | protocol.Stream) -> None:
        has_room = self._writer and self._writer.transport.get_write_buffer_size() < journal.MOST_UNSENT_BYTES
        if has_room and isinstance(packet, protocol.Stream):
            self._tell(packet)
        elif has_room and isinstance(packet, Relay) and self.setup.work.gang:
            self._tell(Packet(packet.peer, packet.packet))

    def end(self, attempt: Attempt, reason: str) -> None:
        self._tell(End(attempt.id, Outcome.FAILED, reason))

    def close(self, outcome: Outcome, reason: str, checkpoint_within_s: float = 0.0) -> None:
        """Closing it again can only shorten the time that it has to checkpoint."""
        grace_s = min(checkpoint_within_s, self.checkpoint_grace_s)
        if self._outbox and not checkpoint_within_s:
            self._outbox.give_up_in(journal.GRACE_S)
        if self.closed_at is None:
            self.closed_at, self.grace_s = time.monotonic(), grace_s
            self._verdict = outcome, reason
            self._tell(End(None, outcome, reason, grace_s))
            self.recall([*(self._held_back or ()), *(self.supply.pending if self.supply else ())])
        elif grace_s < self.grace_s:
            self._tell(End(None, outcome, reason, grace_s))

    def kill_runner(self, verdict: tuple[Outcome, str] | None = None) -> None:
        """For a runner that has stopped obeying, which its job can bring about."""
        self._verdict = verdict or self._verdict
        if self.runner and self.alive and self._was_runner_found:
            processes.kill_tree(self.runner.pid)

    def _tell(self, instruction: journal.Instruction) -> None:
        if self._writer is None:
            self._unsent += journal.frame(instruction)
        elif not self._writer.is_closing():
            self._writer.write(journal.frame(instruction))

    def _connect(self) -> None:
        connection = host.connect(self._folder / journal.SOCKET_FILE)
        self._was_runner_found = connection is not None
        self._attending = asyncio.create_task(self._attend(connection))

    async def _attend(self, connection: socket.socket | None) -> None:
        if connection:
            with connection, contextlib.suppress(OSError):
                reader, self._writer = await asyncio.open_connection(sock=connection)
                with contextlib.closing(self._writer):
                    self._writer.write(self._unsent)
                    await self._listen(reader)
        await self._stand_in_for_runner()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        remarks = journal.Frames(journal.REMARKS)
        try:
            while data := await reader.read(1 << 16):
                for remark in remarks.feed(data) if self.setup.has_remarks else [journal.Ring()]:
                    await self._hear(remark)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning("The runner of claim %s is unintelligible: %s", self.id, error)
            self.kill_runner()

    async def _hear(self, remark: journal.Remark) -> None:
        match remark:
            case Packet(peer=peer, data=data):
                await self._send(Relay(self.id, peer, data))
            case protocol.Stream():
                remark.claim = self.id  # A runner may speak for no other.
                await self._send(remark)
            case Wanted(digest=digest) if self._shared:
                self._shared.want(digest)
            case journal.Ring():
                self.catch_up()

    async def _stand_in_for_runner(self) -> None:
        self.catch_up()
        if self.running and self.runner and self.setup.boot_id == platform.boot_id():
            await asyncio.to_thread(self._kill_what_is_left, self.runner)
        if self.running:
            self._apply(Ended(self.running.id, time.time(), self._verdict[0], reason=self._verdict[1]))
        self.alive = False
        # If nothing ever got started here, counting a loss stops the console from sending the task back for ever.
        trusted = self._records is not None and bool(self._seen)
        self._settle_waiting(Outcome.RETURNED if trusted else Outcome.LOST)

    def _kill_what_is_left(self, runner: Ready) -> None:
        if not self.setup.cgroup:
            processes.kill_orphans(runner, self.setup.scratch)
            return
        cgroups.kill(self.setup.cgroup)
        if self._verdict[0] is Outcome.LOST and not self._has_had_hog and cgroups.oom_kills(self.setup.cgroup):
            self._verdict = Outcome.FAILED, cgroups.oom_reason(self.setup.work.memory_mb)

    def _settle_waiting(self, outcome: Outcome) -> None:
        reason = "" if outcome is Outcome.RETURNED else "The node could not start a process to run it."
        for attempt in sorted(self._waiting):
            self._apply(Ended(attempt, time.time(), outcome, reason=reason))
        self._on_news(self)

    def catch_up(self) -> None:
        """Reads what the runner has added to the journal."""
        try:
            while self._records and (data := host.read_at(self._journal, 1 << 18, self._read_to)):
                self._read_to += len(data)
                for record in self._records.feed(data):
                    self._apply(record)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning("Claim %s has an unreadable journal: %s", self.id, error)
            self._records = None
            self.kill_runner()
        if self._outbox:
            self._outbox.look()
        self._on_news(self)

    def _apply(self, record: journal.Record) -> None:
        match record:
            case Ready() if self.runner is None and not self._seen:
                self.runner = record
            case Begun():
                self.running = self._note(Attempt(record.attempt, record.at, record.note))
            case Output(stream=name, data=data) if self.running and self._records:
                stream = self.running.streams.setdefault(name, Stream(self._journal))
                if stream.size + len(data) <= self.setup.work.stream_limit_bytes:
                    stream.add(self._records.consumed - len(data), len(data))
            case Ended():
                attempt = self.uncommitted.get(record.attempt) or self._note(Attempt(record.attempt))
                attempt.ended, attempt.reported_at = record, None
                self.ended_cpu_s += record.cpu_s or 0.0
                self._has_had_hog |= record.reason.startswith(OUT_OF_MEMORY)
                if self.supply:
                    self.supply.release([attempt.id])
                if attempt is self.running:
                    self.running = None

    def _note(self, attempt: Attempt) -> Attempt:
        self._waiting.discard(attempt.id)
        self._seen.add(attempt.id)
        self.uncommitted[attempt.id] = attempt
        return attempt

    def result_of(self, attempt: Attempt, ended: Ended) -> Result:
        outcome, reason, note = attempt.verdict(ended)
        result = Result(
            self.id,
            attempt.id,
            outcome,
            attempt.started_at,
            ended.at,
            ended.exit_code,
            reason,
            self.account,
            note,
            ended.cpu_s,
            attempt.peak_memory_mb or ended.largest_process_mb,
            is_evicted=outcome is Outcome.CANCELLED and bool(self.suspension.eviction),
            suspended_s=self.suspension.seconds_between(attempt.started_at, ended.at),
            gpu_percent=attempt.gpu_use.percent,
            peak_gpu_memory_mb=attempt.gpu_use.peak_memory_mb,
        )
        if reason.startswith(OUT_OF_MEMORY):  # The kernel may have been quicker than any measurement.
            result.peak_memory_mb = max(result.peak_memory_mb or 0, self.setup.work.memory_mb)
        if stdout := attempt.streams.get("stdout"):
            result.stdout, result.stdout_size = stdout.read(), stdout.size
        if stderr := attempt.streams.get("stderr"):
            result.stderr, result.stderr_size = stderr.read(), stderr.size
        return result

    async def dismiss_runner(self) -> None:
        """An idle runner leaves when its socket closes. Scratch goes too; the journal stays."""
        if self._shared:
            self._shared.close()
        self._attending.cancel()
        await asyncio.wait([self._attending])
        self.alive = False
        if self.setup.cgroup:
            await asyncio.to_thread(cgroups.remove, self.setup.cgroup)
        await asyncio.to_thread(host.remove_scratch, self.setup.scratch)

    async def remove(self) -> None:
        await self.dismiss_runner()
        os.close(self._journal)
        await asyncio.to_thread(host.remove_claim, str(self._folder))
        if self._outbox:
            self._outbox.close()
            await asyncio.to_thread(host.remove_tree, os.path.dirname(self.setup.outbox))
