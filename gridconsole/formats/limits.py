"""A policy's limits in words, as pages, differences and `grid` all put them."""

from collections.abc import Sequence

from gridconsole.formats.quantities import exact_size_mb
from gridconsole.formats.text import counted

ORDERS = {
    "fair": "Fair share, with short and small jobs first by predicted run time. One that has waited long goes first.",
    "easy": "First come, first served. A later job fills a gap if, by its time limit, it will not delay the first.",
    "fcfs": "First come, first served, with no backfill: nothing overtakes a waiting job.",
}


def as_text(number: float | None) -> str:
    """Empty for none."""
    return "" if number is None else f"{number:,}".removesuffix(".0")


def span(least: str, most: str) -> str:
    if least and most:
        return least if least == most else f"{least} to {most}"
    return f"{least} or more" if least else f"up to {most}" if most else "any"


def audience(users: Sequence[str], projects: Sequence[str]) -> str:
    return ", ".join([*users, *(f"project {name}" for name in projects)]) or "everyone"


def rates(per_core_hour: float, per_gpu_hour: float) -> str:
    return f"{as_text(per_core_hour)} a core-hour, {as_text(per_gpu_hour)} a GPU-hour"


def capped(per: str, name: str) -> str:
    """Whom a cap is on."""
    return f"{per} {name}" if name else f"each {per}"


def amounts(cpus: int | None, memory_mb: int | None, gpus: int | None) -> str:
    parts = [
        "" if cpus is None else counted(cpus, "core"),
        "" if memory_mb is None else exact_size_mb(memory_mb),
        "" if gpus is None else counted(gpus, "GPU"),
    ]
    return ", ".join(filter(None, parts))


# How an agent begins the reason for an attempt that it ended.
OUT_OF_TIME, OUT_OF_MEMORY = "Ended at its time limit", "Ended at its memory limit"
