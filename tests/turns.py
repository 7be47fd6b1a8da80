"""Lets several runs of the tests share a machine, as CI's two do. Each file of tests waits for its turn."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

MACHINE = "machine"


@contextlib.contextmanager
def _locked(name: str, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    folder = Path(tempfile.gettempdir(), f"gridconsole-turns-{os.geteuid()}")
    folder.mkdir(exist_ok=True)
    with (folder / name).open("w") as file:
        fcntl.flock(file, how)
        yield


@contextlib.contextmanager
def turn_at(name: str) -> Iterator[None]:
    """Nobody else has it meanwhile. To have MACHINE is to have everything."""
    with contextlib.ExitStack() as held:
        if name != MACHINE:
            held.enter_context(_locked(name))
        with _locked("door"):  # Whoever waits for the whole machine keeps others from coming in.
            held.enter_context(_locked(MACHINE, fcntl.LOCK_EX if name == MACHINE else fcntl.LOCK_SH))
        yield
