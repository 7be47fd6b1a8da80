"""What pages and REST both tell of a dataset."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import Max, Min

from gridconsole.formats.text import counted
from gridconsole.ledger.models import Chore, Segment, Source
from gridconsole.ledger.sources import IMPORT

_AS_STORED = ("zone", "zone_is_fixed", "cpus", "nodes", "gpus", "created_at")


def described(datasets: Sequence[Source]) -> list[dict[str, Any]]:
    """Its first and last times are in its own zone."""
    segments = Segment.objects.filter(source__in=datasets).order_by().values_list("source")
    spans = {source_id: span for source_id, *span in segments.annotate(Min("first_at"), Max("last_at"))}
    importing = set(Chore.objects.filter(kind=IMPORT, ended_at=None).values_list("source", flat=True))

    def describe(source: Source) -> dict[str, Any]:
        zone = source.time_zone
        first, last = (datetime.fromtimestamp(at, zone) if at else None for at in spans.get(source.id, (0, 0)))
        facts = {"name": source.dataset, "jobs": source.job_count, "first_at": first, "last_at": last}
        sizes = (source.cpus, "core"), (source.nodes, "node"), (source.gpus, "GPU")
        facts["machine"] = ", ".join(counted(count, noun) for count, noun in sizes if count is not None)
        return facts | {"is_importing": source.id in importing} | {name: getattr(source, name) for name in _AS_STORED}

    return [describe(source) for source in datasets]
