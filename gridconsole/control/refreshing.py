"""The periodic task that tells agents that a package has a new version."""

from asgiref.sync import async_to_sync
from celery import shared_task

from gridconsole import bus
from gridconsole.control import wire
from gridconsole.packages.models import Package
from gridconsole.packages.uses import staging_nodes
from gridconsole.protocol import Refresh
from gridconsole.ui import live


@shared_task
def refresh_nodes() -> None:
    """However many versions have come since the last time, each node is told once."""
    changed = Package.objects.filter(needs_refresh=True)
    if changed.exists() and bus.client().exists(wire.WEB_ALIVE_KEY) and changed.update(needs_refresh=False):
        # Not to a pool's group, since an agent that lacks `can_stage` would crash on the message.
        async_to_sync(_send)(list(staging_nodes().values_list("id", flat=True)))


async def _send(node_ids: list[int]) -> None:
    for node_id in node_ids:
        await live.send(wire.node_group(node_id), wire.forward(Refresh()))
