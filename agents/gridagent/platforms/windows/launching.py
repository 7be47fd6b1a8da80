"""Starting a task on Windows. The runner is impersonating the job's account throughout."""

import contextlib
import errno
import msvcrt
import os
import string
from collections.abc import Iterator
from typing import Any, ClassVar

import pywintypes
import win32api
import win32con
import win32netcon
import win32process
import win32wnet

from gridagent.platforms.windows import accounts, commands, variables
from gridagent.platforms.windows.errors import as_os_errors
from gridagent.platforms.windows.jobs import Job
from gridagent.runner.identity import CannotStart
from gridagent.runner.launch import SCRATCH_VARIABLE, Launcher
from gridconsole.formats.windows import is_absolute
from gridconsole.protocol import Task

_ENDINGS = (".com", ".exe", ".bat", ".cmd", ".ps1")


class Drives:
    """cmd.exe will not start in a folder on a share, so each share is given a letter for as long as the claim lasts."""

    def __init__(self) -> None:
        self._letters: dict[str, str] = {}

    def lettered(self, folder: str) -> str:
        """Unchanged if it has a letter, or cannot be given one."""
        share, rest = os.path.splitdrive(folder)
        if share.startswith("\\\\") and share not in self._letters:
            taken = win32api.GetLogicalDriveStrings()
            free = [f"{each}:" for each in string.ascii_uppercase[3:] if f"{each}:" not in taken]
            with contextlib.suppress(pywintypes.error, IndexError):
                win32wnet.WNetAddConnection2(win32netcon.RESOURCETYPE_DISK, free[-1], share)  # type: ignore
                self._letters[share] = free[-1]
        return self._letters[share] + (rest or os.sep) if share in self._letters else folder

    def close(self) -> None:
        for letter in self._letters.values():
            with contextlib.suppress(pywintypes.error):
                win32wnet.WNetCancelConnection2(letter, 0, True)


class WindowsLauncher(Launcher):
    # A runner has one of each, however many launchers it makes.
    claim_job: ClassVar[Job]
    account_variables: ClassVar[dict[str, str]]
    drives: ClassVar[Drives] = Drives()

    def _login_variables(self) -> dict[str, str]:
        return {"PATH": "", "PYTHONIOENCODING": "utf-8"}  # The console shows output as UTF-8.

    def _check_python_environment(self) -> str:
        return ""

    def _install_script(self) -> list[str]:
        script = commands.script_for(self._work.script)
        with open(path := os.path.join(self._scratch, script.name), "wb") as file:
            file.write(script.content)
        return [*script.interpreter, path]

    def enter(self, task: Task) -> tuple[str, str]:
        try:
            folder, note = super().enter(task)
        finally:
            os.chdir(win32api.GetSystemDirectory())  # A folder that a process is in cannot be removed.
        return os.path.normpath(folder), note

    def _change_to(self, folder: str) -> None:
        if not is_absolute(folder):
            raise OSError(errno.ENOENT, "it runs Windows")
        os.chdir(folder)

    def _environment_of(self, task: Task, folder: str) -> dict[str, str]:
        given = super()._environment_of(task, folder)
        temporary = dict.fromkeys(("TEMP", "TMP"), given[SCRATCH_VARIABLE])
        return variables.merged(self.account_variables, given | temporary)

    def spawn(self, task: Task, folder: str, stdout: int, stderr: int, stdin: int | None = None) -> int:
        """It is left suspended, for `Tree.adopt`."""
        environment, (name, *arguments) = self._environment_of(task, folder), self._argv
        try:
            program, share = _find(name, folder, environment["PATH"]), ""
            if program.lower().endswith(commands.BATCH_ENDINGS) or commands.is_cmd(program):
                folder = self.drives.lettered(folder)
                if folder.startswith("\\\\"):
                    folder, share = self._scratch_of(task), folder
            executable, line = commands.command_line(program, arguments, win32api.GetSystemDirectory(), share)
            with open(os.devnull, "rb") as nothing, as_os_errors():
                streams = (nothing.fileno() if stdin is None else stdin, stdout, stderr)
                return self._create(executable, line, environment, folder, streams)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise CannotStart(f"Cannot start {name[:200]!r}: {cause}.".replace("%1", "It")) from None

    def _create(
        self, executable: str, line: str, environment: dict[str, str], folder: str, streams: tuple[int, int, int]
    ) -> int:
        account, start, default = accounts.chosen(), win32process.STARTUPINFO(), None
        start.dwFlags = win32con.STARTF_USESTDHANDLES
        if not account.is_own:
            start.lpDesktop = ""  # One of its own, out of reach of whoever is logged in.
        flags = win32con.CREATE_SUSPENDED | win32con.CREATE_UNICODE_ENVIRONMENT
        create: Any = win32process.CreateProcessAsUser
        with _inherited(streams) as handles:
            start.hStdInput, start.hStdOutput, start.hStdError = handles
            process, _, pid, _ = create(
                account.token, executable, line, default, default, True, flags, environment, folder, start
            )
        try:
            with account.set_aside():
                self.claim_job.add(pid)
        except OSError:
            win32process.TerminateProcess(process, 1)
            raise
        return int(pid)


@contextlib.contextmanager
def _inherited(descriptors: tuple[int, ...]) -> Iterator[list[int]]:
    handles = [msvcrt.get_osfhandle(each) for each in descriptors]
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    try:
        yield handles
    finally:
        for handle in handles:
            os.set_handle_inheritable(handle, False)


def _find(name: str, folder: str, path: str) -> str:
    """As cmd.exe would: in the working folder, then on the job's PATH. Windows would search the runner's."""
    endings = ("",) if name.lower().endswith(_ENDINGS) else _ENDINGS
    is_bare = not os.path.dirname(name)
    for place in [folder, *(path.split(";") if is_bare else ())]:
        for ending in endings:
            if os.path.isfile(found := os.path.normpath(os.path.join(folder, place.strip('"'), name + ending))):
                return found
    if is_bare:
        raise ValueError(f"no such program is in {folder} or on the job's PATH. For a built-in of cmd.exe, use cmd /c")
    raise ValueError("there is no such program on this node, or the jobs' account cannot reach it")
