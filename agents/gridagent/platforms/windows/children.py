"""A program that the agent runs for itself on Windows, in a Job Object that ends whatever it leaves."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Self

import psutil
import win32api
import win32con

from gridagent import children
from gridagent.platforms.windows import commands, host, variables
from gridagent.platforms.windows.jobs import Job

_LOOK_S = 0.05


class JobChild(children.Child):
    def __init__(self, process: subprocess.Popen[bytes], job: Job, pipe: int) -> None:
        self._popen, self._job, self._pipe, self._output = process, job, pipe, bytearray()

    @classmethod
    async def start(cls, command: Sequence[str], environment: Mapping[str, str]) -> Self:
        system = win32api.GetSystemDirectory()
        executable, line = commands.command_line(command[0], command[1:], system)
        job, (ours, theirs) = Job.create(), host.output_pipe()
        with contextlib.ExitStack() as unless_started, open(theirs, "wb") as output:
            unless_started.callback(os.close, ours)
            process = subprocess.Popen(
                line,
                executable=executable,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=variables.merged(children.environment_without_secrets(), environment),
                cwd=system,
                creationflags=subprocess.CREATE_NO_WINDOW | win32con.CREATE_SUSPENDED,
            )
            unless_started.callback(process.kill)
            job.add(process.pid)
            psutil.Process(process.pid).resume()
            unless_started.pop_all()
        return cls(process, job, ours)

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    async def finish(self, time_limit_s: float) -> int | None:
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(time_limit_s):
                    while self.is_alive:
                        self._read()
                        await asyncio.sleep(_LOOK_S)
            return self._popen.returncode
        finally:
            self._read()
            self._job.kill()
            os.close(self._pipe)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._output += host.read_pipe(self._pipe, children.KEPT_BYTES)[: children.KEPT_BYTES - len(self._output)]
