"""Slurm's lists of resources, such as `cpu=2,gres/gpu=1,mem=4G`."""

import re
from functools import lru_cache
from typing import NamedTuple

from gridconsole.formats.accounting import values


class Resources(NamedTuple):
    cpus: int | None = None
    nodes: int | None = None
    gpus: int | None = None
    memory_mb: float | None = None
    billing: int | None = None


@lru_cache(4096)
def resources(text: str) -> Resources:
    if text.endswith("+"):  # Cut to the column's width.
        return Resources()
    listed = _pairs(text)
    cpus, nodes, gpus, billing = (
        values.count(listed[key]) if key in listed else None for key in ("cpu", "node", "gres/gpu", "billing")
    )
    if gpus is None:  # Otherwise it is the total, and those with a model are the same GPUs again.
        gpus = sum(values.count(value) for key, value in listed.items() if key.startswith("gres/gpu:"))
    return Resources(cpus, nodes, gpus, values.size_mb(listed.get("mem", "0"), "m") or None, billing)


def usage(text: str) -> tuple[float | None, float | None]:
    """A step's memory in MiB, and how many GPUs it kept busy."""
    listed = {} if text.endswith("+") else _pairs(text)
    memory, busy = listed.get("mem"), listed.get("gres/gpuutil")
    return values.size_mb(memory) if memory else None, values.amount(busy) / 100 if busy else None


def gpus_in_gres(text: str) -> int:
    """The `gpu:a100:2` of Slurm before 20.11."""
    counts = re.findall(r"(?:^|[,:])gpu(?::[a-z][^:,(]*)?(?::([0-9]{1,6}))?(?![\w:])", text.lower())
    return sum(int(each or 1) for each in counts)


def _pairs(text: str) -> dict[str, str]:
    parts = [part.partition("=") for part in text.lower().split(",")]
    if not all(sign for _, sign, _ in parts):
        raise values.refusal(text, "not a list such as cpu=2,mem=4G")
    return {key.strip(): value.strip() for key, _, value in parts}
