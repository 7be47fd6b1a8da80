"""Sorts problems, warnings and matches into the places in the form where they are shown."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from gridconsole.policy.editor.draft import Draft, Reading
from gridconsole.policy.editor.problems import Problem
from gridconsole.scheduler.findings import Preview

_PLACE = re.compile(r"(groups|reservations)\.\d+(\.(name|nodes|jobs|start|rank|slots(\.\d+)?)\b)?|\w*")
_LABELS = {
    **dict.fromkeys(("cpus", "cpus_per_gpu"), "Cores"),
    **dict.fromkeys(("memory_mb", "memory_mb_per_gpu"), "Memory"),
    "gpus": "GPUs",
    "count": "Number of slots",
    "attributes": "Attributes",
    "note": "Note",
}


@dataclass
class Remarks:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    expression: str = ""  # What the rows there amount to.


def place_of(path: str) -> str:
    match = _PLACE.match(path)
    return match[0] if match else ""


def title_of(path: str, draft: Draft) -> str:
    """Such as `GPU nodes, START`."""
    first, *rest = place_of(path).split(".")
    names = [each.name for each in draft.groups] if first == "groups" else [each.name for each in draft.reservations]
    steps = [names[int(rest[0])] or "Unnamed", *rest[1:2]] if rest else [first.capitalize()]
    return ", ".join(step.upper() if step.lower() in ("start", "rank") else step for step in steps)


def as_sentence(path: str, problem: Problem) -> Problem:
    label = _LABELS.get(path.rpartition(".")[2])
    text = f"{label}: {problem.text}" if label else problem.text[:1].upper() + problem.text[1:]
    return replace(problem, text=text if text.endswith((".", "?")) else f"{text}.")


def by_place(reading: Reading, preview: Preview | None) -> dict[str, Remarks]:
    remarks: dict[str, Remarks] = defaultdict(Remarks)
    for path, text in reading.expressions.items():
        remarks[path].expression = text
    for path, problem in reading.problems.items():
        remarks[place_of(path)].problems.append(as_sentence(path, problem))
    for warning in preview.warnings if preview else ():
        remarks[place_of(warning.field)].warnings.append(warning.text)
    return dict(remarks)
