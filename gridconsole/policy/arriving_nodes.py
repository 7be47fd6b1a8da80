"""A node that joins a pool, or moves into it, is covered by maintenance of that whole pool."""

from collections.abc import Sequence
from typing import Any

from django.dispatch import receiver

from gridconsole.policy.locking import lock_pool
from gridconsole.policy.maintenance import windows_ahead
from gridconsole.policy.models import BookedPart
from gridconsole.pools import inbox
from gridconsole.pools.enrolment import node_admitted
from gridconsole.pools.models import Intent, Node, Pool
from gridconsole.pools.node_actions import nodes_moving


@receiver(node_admitted)
def _add_one_to_windows(node: Node, **_: Any) -> None:
    _add_to_windows([node.id], lock_pool(node.pool_id))


@receiver(nodes_moving)
def _add_to_windows(node_ids: Sequence[int], pool: Pool, **_: Any) -> None:
    for window in windows_ahead([pool]).filter(whole_pool=True):
        missing = set(node_ids).difference(window.parts.values_list("node", flat=True))
        BookedPart.objects.bulk_create(BookedPart(booking=window, node_id=each) for each in missing)
        inbox.post(pool.id, Intent.Action.REREAD_POLICY)
