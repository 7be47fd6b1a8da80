"""A submitted job's folder in its owner's home, which holds its inputs. Only the owner's account touches it."""

import contextlib
import posixpath
import tempfile
from collections.abc import Callable
from typing import IO

from gridagent.bridges import programs
from gridagent.bridges.programs import Failed
from gridagent.runner.identity import Identity
from gridconsole.bridge_protocol import Submission, folder_of
from gridconsole.protocol import Input

Fetch = Callable[[str, IO[bytes]], None]  # Writes the blob with this digest to the file.

_MAKE = 'umask 077 && mkdir -p -- "$1"'
_ENTER = 'cd -- "$1"'
_REMOVE = 'rm -rf -- "$1"'
_WRITE = 'umask 077 && mkdir -p -- "${1%/*}" && cat >"$1" && chmod -- "$2" "$1"'
_UNPACK = 'umask 077 && mkdir -p -- "$1" && cd -- "$1" && tar -xf -'


class JobFolder:
    def __init__(self, account: Identity, job: Submission, tag: str, timeout_s: float) -> None:
        self.account, self._job, self._timeout_s = account, job, timeout_s
        self.path = posixpath.join(account.home or "/", folder_of(job.id, tag))
        self.cwd = ""  # The job's own working folder, if it has one that can be entered.

    def prepare(self, fetch: Fetch) -> None:
        job = self._job
        if job.cwd and (self.can_enter(job.cwd) or not job.cwd_fallback):
            self._shell(_ENTER, job.cwd)
            self.cwd = job.cwd
        self._shell(_MAKE, self.path)
        inputs = [*job.staging.inputs, *(each for _, group in job.groups for each in group.inputs or ())]
        for each in {(each.path, each.digest): each for each in inputs}.values():
            self._place(each, fetch)

    def discard(self) -> None:
        with contextlib.suppress(Failed):
            self._shell(_REMOVE, self.path)

    def can_enter(self, folder: str) -> bool:
        try:
            self._shell(_ENTER, folder)
        except Failed:
            return False
        return True

    def write(self, name: str, content: bytes | IO[bytes], *, executable: bool = False) -> str:
        path = posixpath.join(self.path, name)
        self._shell(_WRITE, path, "700" if executable else "600", stdin=content)
        return path

    def _place(self, wanted: Input, fetch: Fetch) -> None:
        with tempfile.TemporaryFile() as file:
            fetch(wanted.digest, file)
            file.seek(0)
            if wanted.unpack:
                self._shell(_UNPACK, posixpath.join(self.path, wanted.path), stdin=file)
            else:
                self.write(wanted.path, file, executable=wanted.executable)

    def _shell(self, script: str, *arguments: str, stdin: bytes | IO[bytes] = b"") -> None:
        try:
            programs.run(
                ["/bin/sh", "-c", script, "sh", *arguments], self._timeout_s, account=self.account, stdin=stdin
            )
        except Failed as error:  # Not `Unanswered`: nothing has been submitted yet.
            raise Failed(f"On the front end, {self.account.name} cannot use {arguments[0]} ({error})") from None
