"""Ctrl-C, put off while a system starts or stops, since daemons caught halfway would be left behind."""

import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def _put_off() -> Iterator[None]:
    """For the programs started meanwhile too, which inherit the mask."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def entirely(system: AbstractContextManager[T], *, may_interrupt_start: bool = False) -> Iterator[T]:
    """Its start may be left open to Ctrl-C if it tidies up after that itself, or its programs need to hear one."""
    started = ExitStack()
    try:
        with nullcontext() if may_interrupt_start else _put_off():
            running = started.enter_context(system)
        yield running
    finally:
        with _put_off():
            started.close()
