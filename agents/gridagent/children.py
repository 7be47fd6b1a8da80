"""Programs that the agent runs for itself, any of which may hang, flood its output or leave processes behind."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Self

KEPT_BYTES = 64 * 1024
_FLOOD_PAUSE_S = 0.01
_DEATH_PATIENCE_S = 1.0  # One that is stuck in a driver or on a dead mount may never end.


def module_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def environment_without_secrets() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("GRID")}


async def kill_group(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with contextlib.suppress(OSError):
            process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
        try:
            await _ended(process)
        except asyncio.CancelledError:
            # As the agent stops, a duty is cancelled twice: by `asyncio.run`, and then by its own task group.
            await _ended(process)
            raise


async def _ended(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _DEATH_PATIENCE_S)


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


async def start(command: Sequence[str], environment: Mapping[str, str]) -> "Child":
    if sys.platform == "win32":
        from gridagent.platforms.windows.children import JobChild  # It builds on this module.

        return await JobChild.start(command, environment)
    return await Child.start(command, environment)


class Child:
    """A program in a process group of its own. The start of its output, from both streams, is kept."""

    def __init__(self, process: asyncio.subprocess.Process, pipe: int) -> None:
        self._process = process
        self._pipe = pipe
        self._output = bytearray()
        self._resuming: asyncio.TimerHandle | None = None

    @classmethod
    async def start(cls, command: Sequence[str], environment: Mapping[str, str]) -> Self:
        # Not asyncio's own pipe, with which waiting would last as long as any process that inherited it.
        ours, theirs = os.pipe()
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                env=environment,
                cwd="/",
                start_new_session=True,
            )
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        os.set_blocking(ours, False)
        return cls(process, ours)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    @property
    def lines(self) -> list[str]:
        """Those that are not blank."""
        text = self._output.decode(errors="replace").replace("\0", "")
        return [line.strip() for line in text.splitlines() if line.strip()]

    async def finish(self, time_limit_s: float) -> int | None:
        """Its exit code, or None if its group had to be killed at the time limit."""
        loop = asyncio.get_running_loop()
        loop.add_reader(self._pipe, self._read)
        try:
            return await asyncio.wait_for(self._process.wait(), time_limit_s)
        except TimeoutError:
            return None
        finally:
            self._read()
            if self._resuming:
                self._resuming.cancel()
            loop.remove_reader(self._pipe)
            os.close(self._pipe)
            await kill_group(self._process)

    def _read(self) -> None:
        try:
            data = os.read(self._pipe, KEPT_BYTES)
        except BlockingIOError:
            return
        self._output += data[: KEPT_BYTES - len(self._output)]
        loop = asyncio.get_running_loop()
        if not data:
            loop.remove_reader(self._pipe)
        elif len(self._output) == KEPT_BYTES and loop.remove_reader(self._pipe):
            self._resuming = loop.call_later(_FLOOD_PAUSE_S, loop.add_reader, self._pipe, self._read)
