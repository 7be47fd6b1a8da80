"""Keeping a wide stage readable, by folding steps that are alike into one box."""

import os.path
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

MOST_BOXES_IN_A_STAGE = 12
_FEWEST_FOLDED = 3
_NUMBER = re.compile(r"\d+")
_FIRST_WORD = re.compile(r"[^\W\d_]*")


class Node(NamedTuple):
    job: int
    name: str
    stage: int
    after: Sequence[tuple[int, str]]  # Each job that it waits for, and the words on that arrow.


class Box(NamedTuple):
    title: str
    stage: int
    jobs: list[int]


class Arrow(NamedTuple):
    source: int  # These are positions among the boxes.
    target: int
    label: str


def fold(nodes: Sequence[Node]) -> tuple[list[Box], list[Arrow]]:
    stages = defaultdict(list)
    for node in nodes:
        stages[node.stage].append(node)
    boxes: list[Box] = []
    box_of: dict[int, int] = {}
    for column, stage in enumerate(sorted(stages)):
        for alike in _grouped(stages[stage], box_of):
            box_of |= {node.job: len(boxes) for node in alike}
            boxes.append(Box(_title([node.name for node in alike]), column, [node.job for node in alike]))
    arrows = (Arrow(box_of[job], box_of[node.job], label) for node in nodes for job, label in node.after)
    return boxes, list(dict.fromkeys(arrows))


def _grouped(stage: list[Node], box_of: Mapping[int, int]) -> list[list[Node]]:
    """By the strictest likeness that leaves few enough boxes."""

    def sources(node: Node) -> frozenset[tuple[int, str]]:
        return frozenset((box_of[job], label) for job, label in node.after)

    def first_word(node: Node) -> Hashable:
        return _FIRST_WORD.findall(node.name)[0]

    likenesses: list[Callable[[Node], Hashable]] = [
        lambda node: node.job,
        lambda node: (_NUMBER.sub("", node.name), sources(node)),
        lambda node: (first_word(node), sources(node)),
        first_word,
        sources,
    ]
    for likeness in likenesses:
        groups = defaultdict(list)
        for node in stage:
            groups[likeness(node)].append(node)
        found = [part for each in groups.values() for part in _whole_or_apart(each)]
        if len(found) <= MOST_BOXES_IN_A_STAGE:
            return found
    return [stage]


def _whole_or_apart(alike: list[Node]) -> list[list[Node]]:
    return [alike] if len(alike) >= _FEWEST_FOLDED else [[node] for node in alike]


def _title(names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    if len(patterns := {_NUMBER.sub("*", name) for name in names}) == 1:
        return patterns.pop()
    prefix = os.path.commonprefix(names)  # noqa: RUF071 (They are not paths.)
    return f"{prefix}*" if prefix else f"{names[0]}, {names[1]}, …"
