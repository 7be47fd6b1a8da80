"""A real terminal with a program reading from it, as a login has. The benchmarks use it too."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from typing import Self

_KEYS_APART_S = 0.2


class Terminal(contextlib.ExitStack):
    def __enter__(self) -> Self:
        self._keyboard, line = os.openpty()
        self.callback(os.close, self._keyboard)
        reader = subprocess.Popen(["cat"], stdin=line, stdout=subprocess.DEVNULL)
        os.close(line)
        self.callback(reader.wait)
        self.callback(reader.kill)
        return self

    def type(self) -> None:
        os.write(self._keyboard, b"\n")
        os.read(self._keyboard, 100)  # Its echo.

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Someone types throughout, however long the block takes."""
        has_left = threading.Event()

        def keep_typing() -> None:
            while not has_left.wait(_KEYS_APART_S):
                self.type()

        (typist := threading.Thread(target=keep_typing)).start()
        try:
            yield
        finally:
            has_left.set()
            typist.join()
