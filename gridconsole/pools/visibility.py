"""Which pools someone can see. To them, any other does not exist, nor does anything in it but their own jobs.

A viewer of None is the console itself, which sees everything.
"""

from collections.abc import Collection, Iterable

from django.db.models import Q

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.pools.models import Pool


def _hidden_among(restricted: Collection[int], viewers: Collection[User]) -> dict[int, frozenset[int]]:
    """By viewer. It reads nothing unless one of them depends on being named."""
    hidden = {
        viewer.id: {each for each in restricted if not allowed(viewer, Action.SEE_RESTRICTED_POOL, pool_id=each)}
        for viewer in viewers
    }
    if asking := [viewer_id for viewer_id, pool_ids in hidden.items() if pool_ids]:
        named, as_members = (
            Pool.objects.filter(**{f"{way}__in": asking}).order_by().values_list(way, "id")
            for way in ("viewers", "viewer_projects__members")
        )
        for viewer_id, pool_id in named.union(as_members):
            hidden[viewer_id].discard(pool_id)
    return {viewer_id: frozenset(pool_ids) for viewer_id, pool_ids in hidden.items()}


def hidden_from_each(viewers: Collection[User]) -> dict[int, frozenset[int]]:
    """Pools' ids, by viewer."""
    sees_all = all(allowed(viewer, Action.SEE_RESTRICTED_POOL) for viewer in viewers)
    restricted = [] if sees_all else list(Pool.objects.filter(is_restricted=True).values_list("id", flat=True))
    return _hidden_among(restricted, viewers)


def hidden_from(viewer: User | None) -> frozenset[int]:
    return hidden_from_each([viewer])[viewer.id] if viewer else frozenset()


def in_sight(viewer: User | None, pool_field: str = "pool") -> Q:
    """A filter for rows that belong to pools. It is empty if nothing is hidden, so a query's plan stays as it is."""
    hidden = hidden_from(viewer)
    return ~Q(**{f"{pool_field}__in": sorted(hidden)}) if hidden else Q()


def visible_among(viewer: User | None, pools: Iterable[Pool]) -> list[Pool]:
    """It reads nothing more unless one of them is restricted."""
    pools = list(pools)
    hidden = _hidden_among([each.id for each in pools if each.is_restricted], [viewer])[viewer.id] if viewer else ()
    return [pool for pool in pools if pool.id not in hidden]


def visible_pools(viewer: User | None) -> list[Pool]:
    """Oldest first."""
    return visible_among(viewer, Pool.objects.all())


def can_see(viewer: User | None, pool: Pool) -> bool:
    return bool(visible_among(viewer, [pool]))


def hidden_names(viewer: User | None) -> set[str]:
    hidden = hidden_from(viewer)
    return set(Pool.objects.filter(id__in=hidden).values_list("name", flat=True)) if hidden else set()
