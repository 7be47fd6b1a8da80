from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.ledger import chores
from gridconsole.ledger.models import Chore

router = Router(tags=["History"])


class ChoreOut(Schema):
    """Made from a `Chore`."""

    id: int
    kind: str
    state: Chore.State
    dataset: str | None
    pool: str | None
    owner: str | None = Field(description="Null for the console's own.")
    progress: float = Field(description="From 0 to 1.")
    step: str
    problem: str = Field(description="Why it failed.")
    created_at: datetime
    ended_at: datetime | None
    request: dict[str, Any]
    result: dict[str, Any] | None

    @staticmethod
    def resolve_dataset(chore: Chore) -> str | None:
        return chore.source.dataset or None

    @staticmethod
    def resolve_pool(chore: Chore) -> str | None:
        return chore.source.pool.name if chore.source.pool else None

    @staticmethod
    def resolve_owner(chore: Chore) -> str | None:
        return chore.owner.username if chore.owner else None


@router.get("/chores/{chore_id}", response=ChoreOut)
def get_chore(request: HttpRequest, chore_id: int) -> Chore:
    """An import, a replay or a search for recommendations. It is over once it has `ended_at`."""
    return chores.find(signed_in(request), chore_id)


@router.post("/chores/{chore_id}/cancel", response=ChoreOut)
def cancel_chore(request: HttpRequest, chore_id: int) -> Chore:
    """One that is over is left as it is."""
    return chores.cancel_as(signed_in(request), chore_id)
