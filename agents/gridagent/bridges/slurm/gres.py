"""Counting GPUs in Slurm's lists of generic resources."""

import re

# As in `gpu:4`, `gpu:a100:2(S:0-1)`, `gres:gpu:2`, `gres/gpu:1g.5gb=2` and a bare `gpu`.
_GPU = re.compile(r"(?:gres[:/])?gpu(?::(?![0-9]+$)([^:=]*))?(?::no_consume)?(?:[:=]([0-9]{1,6}))?")
_REMARK = re.compile(r"\([^()]*\)")


def gpus_in(text: str) -> list[tuple[str, int]]:
    """Each model, which may be empty, with how many."""
    found = (_GPU.fullmatch(each.strip()) for each in _REMARK.sub("", text).split(","))
    return [(each[1] or "", int(each[2] or 1)) for each in found if each]


def gpu_count(text: str) -> int:
    return sum(count for _, count in gpus_in(text))
