"""Both derive from `BrokenProcessPool`, so that code written for the standard library's pool catches them."""

from concurrent.futures.process import BrokenProcessPool


class BrokenGrid(BrokenProcessPool):
    """The executor can do no more: its workers cannot start, or its job was cancelled."""


class WorkerLost(BrokenProcessPool):
    """This call could not be finished, though it was rerun. The executor goes on."""


class RemoteTraceback(Exception):
    """The cause of an exception that a worker raised."""

    def __str__(self) -> str:
        return f'\n"""\n{self.args[0]}"""'
