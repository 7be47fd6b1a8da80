"""Calls that came over REST. For as long as their request lasts, web is their caller, just as an executor would be."""

import asyncio
import contextlib
import uuid
from http import HTTPStatus
from typing import Literal, NamedTuple

from django.utils import timezone
from redis import RedisError

from gridconsole.accounts.models import User
from gridconsole.client.errors import GridError
from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.client.streams.master import Master
from gridconsole.control.junction import Junction
from gridconsole.formats.quantities import format_bytes
from gridconsole.stream_protocol import Answer, FromCaller, Load, ToCaller
from gridconsole.ui.refusals import Conflict, Refusal

MAX_ANSWER_BYTES = 32 * 1024**2
State = Literal["ok", "error", "lost", "unfinished", "unreadable"]


class Outcome(NamedTuple):
    state: State
    data: bytes
    task: int | None = None


class _Batch(Lane):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.outcomes: dict[int, Outcome] = {}
        self.is_over = asyncio.Event()
        self.cut_short = ""
        self._size, self._bytes = size, 0

    def settle(self, call: Call, answer: Answer, task: int) -> None:
        self._bytes += len(answer.data)
        if self._bytes > MAX_ANSWER_BYTES:
            self.cut_short = f"The answers to one request may come to {format_bytes(MAX_ANSWER_BYTES)}."
        else:
            state: State = "ok" if answer.kind == "ok" else "error" if answer.kind == "error" else "lost"
            self.outcomes[call.id] = Outcome(state, answer.data, task)
        if self.cut_short or len(self.outcomes) == self._size:
            self.is_over.set()


async def make_calls(
    user: User, job_id: int, calls: list[bytes], shared: list[str], timeout_s: float, reruns: int
) -> list[Outcome]:
    batch, master = _Batch(len(calls)), Master(job_id, reruns=reruns)
    for number, data in enumerate(calls):
        master.add(Call(number, batch, b"", data, shared))
    try:
        await _see_through(user, master, batch, timeout_s)
    except RedisError:
        raise Refusal("Calls cannot be relayed, since Redis does not answer.", HTTPStatus.SERVICE_UNAVAILABLE) from None
    except GridError as error:
        if not batch.outcomes:
            raise Conflict(str(error)) from None
        batch.cut_short = str(error)
    except TimeoutError:
        batch.cut_short = f"It had no answer in {timeout_s:g} s. {master.why_idle}".strip()
    return [batch.outcomes.get(n) or Outcome("unfinished", batch.cut_short.encode()) for n in range(len(calls))]


async def _see_through(user: User, master: Master, batch: _Batch, timeout_s: float) -> None:
    async def deliver(message: ToCaller) -> None:
        master.hear(message)

    async def transmit(message: FromCaller) -> None:
        if isinstance(message, Load):  # Its counts would be lost if it were cut short by the last answer.
            reports[:] = [asyncio.create_task(junction.accept(message))]
            await asyncio.shield(reports[0])
        else:
            await junction.accept(message)

    reports: list[asyncio.Task[None]] = []
    junction = Junction(user, master.job_id, uuid.uuid4().hex, deliver, failures_since=timezone.now())
    await junction.accept(master.take_load())  # So that its first roster says how many others are calling.
    try:
        async with junction.opened() as duties, asyncio.timeout(timeout_s):
            own = asyncio.create_task(master.speak(transmit)), asyncio.create_task(batch.is_over.wait())
            try:
                done, _ = await asyncio.wait([*own, *duties], return_when="FIRST_COMPLETED")
            finally:
                for task in own:
                    task.cancel()
            done.pop().result()
    finally:
        await asyncio.gather(*reports, return_exceptions=True)
        with contextlib.suppress(RedisError):
            await junction.say_gone(0)
            await junction.accept(master.take_load(is_last=True))
