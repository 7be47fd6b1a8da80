"""Counted resources as people type and read them."""

import re
from collections.abc import Mapping

_ITEM = re.compile(r"([^\s=:]+)(?:[=:]([0-9]{1,18}))?")


def parse_resources(text: str) -> dict[str, int]:
    """`matlab=2, ansys`, by name in lower case. A bare name means one, and Slurm's `matlab:2` is read too."""
    counts: dict[str, int] = {}
    for item in filter(None, (each.strip() for each in text.split(","))):
        if not (match := _ITEM.fullmatch(re.sub(r" ?([=:]) ?", r"\1", item))):
            raise ValueError(f"{item[:80]!r} is not NAME=COUNT, such as matlab=2")
        if (name := match[1].lower()) in counts:
            raise ValueError(f"{name[:80]} is given twice")
        counts[name] = int(match[2] or 1)
    return counts


def format_resources(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={count}" for name, count in sorted(counts.items()))
