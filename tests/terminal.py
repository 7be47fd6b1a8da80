"""A real terminal with a program reading from it, as a login has. The benchmarks use it too."""

import contextlib
import os
import subprocess
from typing import Self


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
