"""The files that a task's standard streams come from and go to."""

import os
from collections.abc import Callable

from gridagent.runner.identity import CannotStart
from gridconsole.formats.confined import BINARY, NO_WAIT, shown
from gridconsole.protocol import StreamName

_AS_A_FILE = NO_WAIT | BINARY | getattr(os, "O_NOCTTY", 0)


def open_stdin(path: str, folder: str) -> int:
    path = os.path.join(folder, path)
    try:
        descriptor = os.open(path, os.O_RDONLY | _AS_A_FILE)  # A FIFO would wait for a writer.
    except OSError as error:
        raise CannotStart(f"Cannot open {shown(path)} for standard input: {error.strerror}.") from None
    if NO_WAIT:
        os.set_blocking(descriptor, True)
    return descriptor


class StreamFile:
    """It is always added to at its end, so that many tasks can share it. Trouble with it is only worth a note."""

    def __init__(self, stream: StreamName, path: str, base: str, *, append: bool, note: Callable[[str], None]) -> None:
        self._stream, self._path, self._note = stream, os.path.join(base, path), note
        self._descriptor: int | None = None
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | _AS_A_FILE | (0 if append else os.O_TRUNC)
        try:
            # A base that is missing is on a file system that this node does not share, and is not to be imitated.
            if os.path.isdir(base) or not self._path.startswith(os.path.join(base, "")):
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
            self._descriptor = os.open(self._path, flags, 0o666)
        except OSError as error:
            self._give_up(error)

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def write(self, data: bytes) -> None:
        try:
            while data and self._descriptor is not None:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._give_up(error)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        try:
            if descriptor is not None:
                os.close(descriptor)
        except OSError as error:  # This is when NFS tells of a full disk.
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._note(f"Cannot write {shown(self._path)} on this node ({error.strerror}). The console has {self._stream}.")
        self.close()
