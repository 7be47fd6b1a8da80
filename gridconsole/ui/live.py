"""Telling open pages that what they show has changed. A nudge carries no data: the page fetches itself again."""

import contextlib
from typing import Any

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.db import transaction
from redis import RedisError

PAGES_GROUP = "pages"


def output_group(job_id: int) -> str:
    return f"output.{job_id}"


def changed(job_ids: list[int]) -> dict[str, Any]:
    return {"type": "changed", "jobs": job_ids}


async def send(group: str, event: dict[str, Any]) -> None:
    with contextlib.suppress(RedisError):
        await get_channel_layer().group_send(group, event)


def send_on_commit(group: str, event: dict[str, Any]) -> None:
    transaction.on_commit(lambda: async_to_sync(send)(group, event))


def nudge_pages(job_ids: list[int] | None = None) -> None:
    """Once the transaction commits. A job's own page is nudged only if the job is named."""
    send_on_commit(PAGES_GROUP, changed(job_ids or []))
