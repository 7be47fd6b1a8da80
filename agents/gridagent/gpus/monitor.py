"""The latest readings of the real GPUs. They come from a sampler in another process, since NVML may hang or crash."""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Callable, Collection

import msgspec

from gridagent import children
from gridagent.duties import together
from gridagent.gpus.outsiders import Outsiders, OwnWork
from gridagent.gpus.samples import CardCount, Message, Sample, XidSeen
from gridconsole.protocol import MAX_LISTED_PER_GPU, GpuReading, Xid

INTERVAL_S = 2.5
# Patience is counted in unanswered polls, not by the clock, so time in which the agent did not run is not held
# against a card.
_POLLS_UNTIL_LOST = 12
_POLLS_FOR_STARTING = 36  # On top. Without persistence mode, the driver takes seconds to wake each card.
_FRESH_PATIENCE_S = 2.0
_LONGEST_RESTART_POLLS = 8
_APPLICATION_XIDS = (13, 31, 43, 45, 68, 109)
_CRASHES = [-each for each in signal.Signals if each.name in ("SIGSEGV", "SIGABRT", "SIGBUS")]
_LONGEST_LINE_BYTES = 4 * 1024**2
_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)
log = logging.getLogger(__name__)


class _Device:
    def __init__(self, uuid: str) -> None:
        self.uuid = uuid
        self.latest: GpuReading | None = None
        self.answered = 0  # The request.
        self.polls_left = 0
        self.is_starting = False
        self.xids: list[Xid] = []
        self.outsiders = Outsiders(uuid)

    def await_sampler(self) -> None:
        """Allowed once until it answers, or a sampler that keeps dying would put off the verdict for ever."""
        if not self.is_starting:
            self.is_starting, self.polls_left = True, _POLLS_UNTIL_LOST + _POLLS_FOR_STARTING

    def add_xid(self, xid: Xid) -> None:
        self.xids = [*(each for each in self.xids if each.code != xid.code), xid]
        if len(self.xids) > MAX_LISTED_PER_GPU:
            self.xids.remove(next((each for each in self.xids if each.code in _APPLICATION_XIDS), self.xids[0]))

    def reading(self) -> GpuReading | None:
        return self.latest and msgspec.structs.replace(self.latest, xids=self.xids, outsiders=self.outsiders.current)

    def bearing_on_health(self) -> object:
        if (it := self.latest) is None:
            return None
        flags = it.is_lost, it.is_slowed_by_heat, it.retirement_pending, it.retirement_failed, it.needs_reset
        return flags, it.ecc_uncorrected, it.retired, {each.pid for each in self.outsiders.current}


class GpuMonitor:
    def __init__(
        self,
        uuids: list[str],
        own_work: Callable[[], OwnWork],
        on_change: Callable[[], None],
        interval_s: float = INTERVAL_S,
    ) -> None:
        self._devices = {uuid: _Device(uuid) for uuid in uuids}
        self._own_work = own_work
        self._on_change = on_change
        self._interval_s = interval_s
        self._request = 1
        self._card_count = 0
        self._samplers: set[asyncio.StreamWriter] = set()
        self._has_news = asyncio.Event()

    def readings(self) -> list[GpuReading]:
        """A device that has yet to be read is left out."""
        return [reading for device in self._devices.values() if (reading := device.reading())]

    async def run(self) -> None:
        if self._devices:
            await together(self._keep_sampling(0, 1), self._poll())

    async def first_readings(self) -> None:
        await self._answers(self._devices, 1)

    async def refresh(self, uuids: Collection[str]) -> None:
        """Has these read anew, but does not wait long."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._answers(uuids, self._ask()), _FRESH_PATIENCE_S)

    async def _answers(self, uuids: Collection[str], request: int) -> None:
        while any(self._devices[uuid].answered < request for uuid in uuids):
            self._has_news.clear()
            await self._has_news.wait()

    def _ask(self) -> int:
        self._request += 1
        for sampler in self._samplers:
            if not sampler.is_closing() and not sampler.transport.get_write_buffer_size():
                sampler.write(b"%d\n" % self._request)
        return self._request

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(self._interval_s)
            for device in self._devices.values():
                device.polls_left -= 1
                if device.polls_left < 0 and not (device.latest and device.latest.is_lost):
                    log.warning("The driver has stopped answering for %s.", device.uuid)
                    device.latest = GpuReading(device.uuid, is_lost=True)
                    self._on_change()
            self._ask()

    async def _keep_sampling(self, first: int, step: int) -> None:
        """For the cards whose index is `first`, and every `step` from there."""
        pause_polls = 0
        while True:
            for device in self._devices.values():
                device.await_sampler()
            began = self._request
            try:
                code = await self._sample(first, step)
            except OSError as error:
                log.warning("The GPU sampler could not be started: %s", error)
            else:
                log.warning("The GPU sampler %s, and will be started again.", children.describe_exit(code))
                if code in _CRASHES and first + step < self._card_count:  # Narrows it down to the card at fault.
                    await together(self._keep_sampling(first, 2 * step), self._keep_sampling(first + step, 2 * step))
            if self._request - began > _POLLS_UNTIL_LOST:
                pause_polls = 0
            await asyncio.sleep(self._interval_s * pause_polls)
            pause_polls = min(pause_polls + 1, _LONGEST_RESTART_POLLS)

    async def _sample(self, first: int, step: int) -> int:
        """Runs a sampler until it ends."""
        process = await asyncio.create_subprocess_exec(
            *children.module_command("gridagent.gpus.sampler", str(first), str(step), *self._devices),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=children.environment_without_secrets(),
            start_new_session=True,
            limit=_LONGEST_LINE_BYTES,
        )
        assert process.stdin and process.stdout
        self._samplers.add(process.stdin)
        try:
            process.stdin.write(b"%d\n" % self._request)
            async for line in process.stdout:
                self._hear(line)
            return await process.wait()
        finally:
            self._samplers.discard(process.stdin)
            await children.kill_group(process)

    def _hear(self, line: bytes) -> None:
        try:
            message = _decoder.decode(line)
        except msgspec.DecodeError as error:
            log.warning("A GPU reading is left out (%s)", error)
            return
        if isinstance(message, CardCount):
            self._card_count = message.count
        elif isinstance(message, XidSeen):
            for uuid in message.uuids:
                self._devices[uuid].add_xid(message.xid)
            self._on_change()
        else:
            self._note(self._devices[message.reading.uuid], message)

    def _note(self, device: _Device, sample: Sample) -> None:
        before = device.bearing_on_health()
        device.latest, device.answered = sample.reading, sample.request
        device.polls_left, device.is_starting = _POLLS_UNTIL_LOST, False
        device.outsiders.update(sample.occupants or [], self._own_work(), time.monotonic())
        self._has_news.set()
        if device.bearing_on_health() != before:
            self._on_change()
