"""Asking the console about the files that a task comes to need."""

import asyncio
import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec

from gridagent.console import Console, Unreachable
from gridagent.files.download import LONGEST_PAUSE_S, MOST_FRUITLESS_TRIES, CannotFetch
from gridagent.files.threads import in_own_thread
from gridconsole.protocol import HANDED_PATH, SHARED_PATH, Handed


async def handed(console: Console, is_connected: Callable[[], bool], job_id: int, index: int) -> list[Handed]:
    """The results of earlier steps that it takes."""
    answer = await _ask(console, is_connected, f"{HANDED_PATH}/{job_id}/{index}")
    return msgspec.convert(answer["files"], list[Handed])


async def shared_size(console: Console, is_connected: Callable[[], bool], job_id: int, digest: str) -> int:
    return int((await _ask(console, is_connected, f"{SHARED_PATH}/{job_id}/{digest}"))["size"])


async def _ask(console: Console, is_connected: Callable[[], bool], path: str) -> dict[str, Any]:
    request, fruitless = functools.partial(console.call, "GET", path), 0
    while True:
        try:
            status, answer = await in_own_thread(request)
        except Unreachable as error:
            fruitless += is_connected()  # An outage of the whole console is waited out.
            if fruitless >= MOST_FRUITLESS_TRIES:
                raise CannotFetch(f"the console did not answer in {fruitless} tries ({error})") from None
            await asyncio.sleep(min(LONGEST_PAUSE_S, 0.5 * (fruitless + 1)))
        else:
            if status != HTTPStatus.OK:
                raise CannotFetch(str(answer.get("detail")))
            return answer
