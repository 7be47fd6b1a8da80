"""Files, sockets and signals as Windows has them. `posix.py` has the same names."""

import _winapi
import contextlib
import msvcrt
import os
import shutil
import signal
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import psutil
import win32api
import win32event
import winerror

from gridagent.journal import SOCKET_FILE
from gridagent.platforms.windows import access, accounts, control, places
from gridagent.platforms.windows.errors import as_os_errors
from gridconsole.formats.confined import is_link

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

SCRATCH_FOLDER = tempfile.gettempdir()
CHECKS_FOLDER = places.CHECKS
DEFAULT_PATH = ""  # The account's own is always added.
CAN_JOIN_GANGS = CAN_STREAM = False
UPGRADE_OBSTACLE = "It runs Windows, where an agent is upgraded by running its PowerShell line again."
PROGRAM_ENDINGS = (".exe", ".bat", ".cmd", ".ps1")
_PIPE_BYTES = 1024**2
_SHARE_EVERYTHING = 7
_STOP_LOOK_S = 0.25
_LEAVING_S = 60
_REMOVAL_PAUSES_S = (0.05, 0.2, 0.5, 1.0, 2.0)
_seeking = threading.Lock()

listen, connect, accept = control.listen, control.connect, control.accept


@contextlib.contextmanager
def alone_in(state_dir: Path) -> Iterator[None]:
    """Raises `BlockingIOError` if another agent is there."""
    state_dir.parent.mkdir(parents=True, exist_ok=True)
    access.make_folder(state_dir)
    os.chdir(state_dir)
    with open("lock", "a") as lock:
        try:
            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError:
            raise BlockingIOError from None
        accounts.choose(state_dir)
        (state_dir / places.STOP_FILE).unlink(missing_ok=True)
        threading.Thread(target=_await_stop, args=[state_dir / places.STOP_FILE], daemon=True).start()
        yield


def _await_stop(stop_file: Path) -> None:
    while not stop_file.exists():
        time.sleep(_STOP_LOOK_S)
    signal.raise_signal(signal.SIGINT)


def on_stop(loop: "AbstractEventLoop", handler: Callable[[int], None]) -> None:
    for each in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(each, lambda number, _: loop.is_closed() or loop.call_soon_threadsafe(handler, number))


def hold_name(name: str, held: contextlib.ExitStack) -> None:
    default: Any = None
    with as_os_errors():
        mutex: Any = win32event.CreateMutex(default, False, f"Global\\gridagent-{name}")
    if win32api.GetLastError() == winerror.ERROR_ALREADY_EXISTS:
        mutex.Close()
        raise FileExistsError(name)
    held.callback(mutex.Close)


def refresh_time_zone() -> None:
    """Python has no `tzset` here, so a new zone takes a restart."""


def make_common_folder(folder: Path) -> None:
    access.make_folder(folder, access.here_only(accounts.chosen().sid, access.READ))


def share_contents(folder: Path) -> None:
    access.make_folder(folder, access.throughout(accounts.chosen().sid, access.READ))


def seal(path: Path, mode: int) -> None:
    """Its folder's access list does that. The read-only attribute would only keep the agent from deleting it."""


def keep_from_cleaners(folder: Path) -> None:
    """Nothing cleans the service's folder."""


def why_not_to_run(path: Path) -> str:
    if accounts.own_sid() == accounts.SYSTEM and access.can_others_change(path):
        return f"Not run, because the agent is SYSTEM and someone who is not an administrator can change {path}."
    return ""


def read_at(descriptor: int, size: int, position: int) -> bytes:
    with _seeking:
        os.lseek(descriptor, position, os.SEEK_SET)
        return os.read(descriptor, size)


def open_plain(path: str) -> int:
    """Unlike `os.open`, it lets the file be deleted meanwhile."""
    handle = _winapi.CreateFile(path, _winapi.GENERIC_READ, _SHARE_EVERYTHING, 0, _winapi.OPEN_EXISTING, 0, 0)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def link_folder(target: str, link: str) -> None:
    """A junction takes no privilege, but not every file system has them."""
    with contextlib.suppress(OSError):
        _winapi.CreateJunction(target, link)


def folder_bytes(folder: str) -> int:
    total, waiting = 0, [folder]
    while waiting:
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                found = os.lstat(entry.path)  # A listing's size lags behind a file that is being written.
                if stat.S_ISDIR(found.st_mode) and not is_link(found):
                    waiting.append(entry.path)
                total += found.st_size
    return total


def remove_tree(folder: str) -> None:
    """A process that has just ended, or a virus scanner, may hold a file for a moment longer."""
    for pause_s in (0, *_REMOVAL_PAUSES_S):
        time.sleep(pause_s)
        shutil.rmtree(folder, onerror=_remove_read_only)
        if not os.path.lexists(folder):
            return


def _remove_read_only(remove: Callable[..., object], path: str, _: object) -> None:
    with contextlib.suppress(OSError):
        if remove in (os.unlink, os.rmdir) and not is_link(os.lstat(path)):
            os.chmod(path, stat.S_IWRITE)
            remove(path)


def remove_scratch(folder: str) -> None:
    """As the jobs' account, since another job could swap a folder for a junction while it is being gone through."""
    with contextlib.suppress(OSError), accounts.chosen().impersonated():
        remove_tree(folder)


def remove_claim(folder: str) -> None:
    """Its runner holds files open there until it has left."""
    with contextlib.suppress(OSError, msgspec.DecodeError, psutil.Error):
        address = control.Address.read(Path(folder, SOCKET_FILE))
        if address.runner and not address.is_abandoned:
            psutil.Process(address.runner[0]).wait(_LEAVING_S)
    remove_tree(folder)


def output_pipe() -> tuple[int, int]:
    """A large one, since it can only be looked at now and then."""
    reader, writer = _winapi.CreatePipe(None, _PIPE_BYTES)
    return msvcrt.open_osfhandle(reader, os.O_RDONLY | os.O_NOINHERIT), msvcrt.open_osfhandle(writer, os.O_NOINHERIT)


def would_wait(pipe: int) -> bool:
    try:
        return not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe), 0)[-2]
    except OSError:  # It has ended.
        return False


def read_pipe(pipe: int, size: int) -> bytes:
    if would_wait(pipe):
        raise BlockingIOError
    return os.read(pipe, size)


class HeldFolder:
    """One of the agent's. It stays closed to the job's account, which a runner sets aside in order to use it."""

    def __init__(self, path: str, writer_uid: int | None = None) -> None:
        self._folder = Path(path)

    def open(self, name: str, flags: int) -> int:
        with accounts.chosen().set_aside():
            return os.open(self._folder / os.path.basename(name), flags)

    def rename(self, old: str, new: str) -> None:
        with accounts.chosen().set_aside():
            os.replace(self._folder / old, self._folder / new)

    def unlink(self, name: str) -> None:
        with accounts.chosen().set_aside():
            os.unlink(self._folder / name)

    def touch(self) -> None:
        with accounts.chosen().set_aside(), contextlib.suppress(PermissionError):  # The agent may be listing it.
            os.utime(self._folder)
