"""What REST routes share."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet
from ninja import Field, Schema

MAX_PAGE = 1000
T = TypeVar("T")


class Paging(Schema):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    offset: int = Field(0, ge=0, le=10**12)

    def of(self, items: QuerySet[Any] | Sequence[Any]) -> dict[str, Any]:
        count = items.count() if isinstance(items, QuerySet) else len(items)
        return {"items": list(items[self.offset : self.offset + self.limit]), "count": count}


class Page(Schema, Generic[T]):
    items: list[T]
    count: int
