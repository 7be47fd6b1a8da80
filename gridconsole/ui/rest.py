"""What REST routes share."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from ninja import Field, Schema

MAX_PAGE = 1000
T = TypeVar("T")


def file_body(*content_types: str) -> dict[str, Any]:
    """For the OpenAPI document, a body that is not JSON."""
    return {"content": {each: {"schema": {"type": "string", "format": "binary"}} for each in content_types}}


def sends_file(*content_types: str, in_ranges: bool = False) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    body = file_body(*content_types)
    return {"responses": {200: body} | ({206: {"description": "The range asked for", **body}} if in_ranges else {})}


class Paging(Schema):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, le=10**12)

    def of(self, items: QuerySet[Any] | Sequence[Any]) -> dict[str, Any]:
        count = items.count() if isinstance(items, QuerySet) else len(items)
        return {"items": list(items[self.offset : self.offset + self.limit]), "count": count}


class Page(Schema, Generic[T]):
    items: list[T]
    count: int
