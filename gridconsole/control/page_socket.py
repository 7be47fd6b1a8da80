"""A page's WebSocket. It only ever says "fetch yourself again", so what a user sees is still decided by the views."""

from typing import Any

from channels.consumer import get_handler_name
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer

from gridconsole.accounts.permissions import Action, allowed
from gridconsole.jobs.models import Job
from gridconsole.ui import live


class PageSocket(AsyncWebsocketConsumer):
    """Follows one job and its output, or with no job named, everything that a queue row shows."""

    job_id: int | None = None

    async def dispatch(self, message: dict[str, Any]) -> None:
        await getattr(self, get_handler_name(message))(message)  # As for agents: no hop to the shared thread.

    async def connect(self) -> None:
        user, self.job_id = self.scope["user"], self.scope["url_route"]["kwargs"].get("job_id")
        if not allowed(user, Action.SEE_QUEUE):
            await self.close()
            return
        self.groups = [live.PAGES_GROUP]
        if self.job_id is not None:
            owners = Job.objects.filter(id=self.job_id).values_list("owner_id", flat=True)
            if allowed(user, Action.INSPECT_JOB, await database_sync_to_async(owners.first)()):
                self.groups.append(live.output_group(self.job_id))
        for group in self.groups:
            await self.channel_layer.group_add(group, self.channel_name)
        await self.accept()

    async def changed(self, event: dict[str, Any]) -> None:
        if self.job_id is None or self.job_id in event["jobs"]:
            await self.send(text_data="changed")
