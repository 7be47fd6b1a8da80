"""What a pool draws, and its budget."""

from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Q, Sum

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.elastic.requests import PowerBudget
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.services import managed_pool

DECLARED = Q(busy_power_w__isnull=False)
UNKNOWN = Q(power_w=None) & ~DECLARED


class Power(NamedTuple):
    """Of the nodes that are online."""

    budget_w: int | None
    draw_w: float
    measured_nodes: int
    declared_nodes: int
    unknown_nodes: int

    @property
    def at_budget(self) -> bool:
        return self.budget_w is not None and self.draw_w >= self.budget_w


def power_of(pool: Pool) -> Power:
    found = pool.nodes.filter(online=True).aggregate(
        draw_w=Sum("power_w", default=0.0),
        measured_nodes=Count("id", filter=Q(power_w__isnull=False) & ~DECLARED),
        declared_nodes=Count("id", filter=DECLARED),
        unknown_nodes=Count("id", filter=UNKNOWN),
    )
    return Power(pool.power_budget_w, **found)


@transaction.atomic
def set_budget(actor: User, pool_name: str, request: PowerBudget) -> Power:
    pool = managed_pool(actor, pool_name, Action.MANAGE_POOLS)
    pool.require(Ability.ELASTIC)
    if pool.power_budget_w != request.budget_w:
        pool.power_budget_w = request.budget_w
        pool.save(update_fields=["power_budget_w"])
        inbox.post(pool.id, Intent.Action.REREAD_POOL)
        audit.record(actor, "changed", "pool", pool, audit.describe({"power_budget_w": request.budget_w}))
    return power_of(pool)
