"""Fetching the whole of a list."""

from collections.abc import Callable
from typing import TypeVar

from gridconsole.client.records import Page

T = TypeVar("T")
_PAGE = 1000


def every_page(fetch: Callable[..., Page[T]]) -> Page[T]:
    page = latest = fetch(limit=_PAGE)
    while latest.items and len(page.items) < latest.count:
        latest = fetch(limit=_PAGE, offset=len(page.items))
        page.items += latest.items
    return page
