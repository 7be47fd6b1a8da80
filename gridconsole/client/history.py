"""Imported history and the chores that work on it: their records, and a method for each of their routes."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from gridconsole.client.transport import Transport


class Chore(Struct):
    """An import, a replay or a search for recommendations. It is over once it has `ended_at`."""

    id: int
    kind: str
    state: Literal["queued", "running", "completed", "failed", "cancelled"]
    dataset: str | None
    pool: str | None
    owner: str | None
    progress: float
    step: str
    problem: str
    created_at: datetime
    ended_at: datetime | None
    request: dict[str, Any]
    result: dict[str, Any] | None


class HistoryCalls(Transport):
    def chore(self, chore_id: int) -> Chore:
        return self._call(Chore, "GET", f"/chores/{chore_id}")

    def cancel_chore(self, chore_id: int) -> Chore:
        return self._call(Chore, "POST", f"/chores/{chore_id}/cancel")
