"""pywin32's errors are not `OSError`, which is what the rest of the agent expects."""

import contextlib
from collections.abc import Iterator

import pywintypes


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    try:
        yield
    except pywintypes.error as error:
        raise OSError(0, error.strerror.rstrip("."), None, error.winerror) from None
