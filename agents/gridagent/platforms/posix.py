"""Files, sockets and signals as Linux and macOS have them. `windows/host.py` has the same names."""

import contextlib
import fcntl
import os
import resource
import shutil
import signal
import socket
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

SCRATCH_FOLDER = "/var/tmp"
CHECKS_FOLDER = Path("/etc/gridagent/checks.d")
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
CAN_JOIN_GANGS = CAN_STREAM = True
UPGRADE_OBSTACLE = ""
_OPEN_FILES = 16_384
_DEEPEST = 100

read_at = os.pread
link_folder = os.symlink


@contextlib.contextmanager
def alone_in(state_dir: Path) -> Iterator[None]:
    """Raises `BlockingIOError` if another agent is there."""
    os.umask(0o077)
    state_dir.mkdir(parents=True, exist_ok=True)
    os.chdir(state_dir)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def on_stop(loop: "AbstractEventLoop", handler: Callable[[int], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respects nohup.
            loop.add_signal_handler(number, handler, number)


def hold_name(name: str, held: contextlib.ExitStack) -> None:
    """An abstract socket's name is shared by all accounts, needs no folder, and is freed however its holder ends."""
    held.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0grid/{name}")


def refresh_time_zone() -> None:
    time.tzset()


def make_common_folder(folder: Path) -> None:
    """Jobs can pass through it. Raises `PermissionError` if someone else made it first."""
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to someone else")
    folder.chmod(0o711)


def share_contents(folder: Path) -> None:
    """Lets jobs reach what is sealed in it."""
    folder.chmod(0o711)


def seal(path: Path, mode: int) -> None:
    path.chmod(mode)


def keep_from_cleaners(folder: Path) -> None:
    """systemd-tmpfiles leaves a locked folder alone."""
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_SH)


def open_plain(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def remove_tree(folder: str) -> None:
    """Removes a scratch folder, including what the job made read-only. Follows no link."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder) and not os.path.islink(folder):
        with contextlib.suppress(OSError):
            _make_removable(folder)
        with contextlib.suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)


def _make_removable(folder: str) -> None:
    """Unlocks its folders, and moves to its top those that lie deeper than `rmtree` can go."""
    is_root = os.geteuid() == 0
    if not is_root:
        os.chmod(folder, 0o700)
    top, waiting = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), ["."]
    try:
        while waiting:
            for path, children, _, here in os.fwalk(waiting.pop(), dir_fd=top):
                for child in children:
                    if not is_root and stat.S_ISDIR(os.lstat(child, dir_fd=here).st_mode):
                        os.chmod(child, 0o700, dir_fd=here)
                while children and path.count("/") >= _DEEPEST:
                    waiting.append(os.urandom(8).hex())
                    os.rename(children.pop(), waiting[-1], src_dir_fd=here, dst_dir_fd=top)
    finally:
        os.close(top)


remove_scratch = remove_claim = remove_tree


def listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(os.path.relpath(path))  # A socket's path may be only about 100 bytes.
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener


def connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    if connection.connect_ex(os.path.relpath(path)) == 0:
        return connection
    connection.close()
    return None


def accept(listener: socket.socket) -> socket.socket | None:
    """Only the agent can reach the socket's folder."""
    return listener.accept()[0]


def output_pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    return reader, writer


read_pipe = os.read


class HeldFolder:
    """One of the agent's, which a runner can still use once it has become the job's account."""

    def __init__(self, path: str, writer_uid: int | None = None) -> None:
        self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        if writer_uid is not None:
            os.fchown(self._folder, writer_uid, -1)

    def open(self, name: str, flags: int) -> int:
        return os.open(name, flags, 0o600, dir_fd=self._folder)

    def rename(self, old: str, new: str) -> None:
        os.rename(old, new, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def unlink(self, name: str) -> None:
        os.unlink(name, dir_fd=self._folder)

    def touch(self) -> None:
        os.utime(self._folder)
