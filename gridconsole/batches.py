"""Doing much work a little at a time."""

import time
from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")

PAUSE_S = 0.02


def of(items: list[T], size: int) -> Iterator[list[T]]:
    return (items[first : first + size] for first in range(0, len(items), size))


def give_way() -> None:
    """Between transactions. SQLite has one writer at a time, and controllers and submissions must get their turn."""
    time.sleep(PAUSE_S)


def paced(items: list[T], size: int) -> Iterator[list[T]]:
    """As `of`, giving way between one batch and the next."""
    for number, some in enumerate(of(items, size)):
        if number:
            give_way()
        yield some
