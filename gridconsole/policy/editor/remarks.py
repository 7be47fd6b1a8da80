"""Sorts problems, warnings and matches into the places in the form where they are shown."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from django.utils.text import capfirst

from gridconsole.formats.scavenging import TITLES, Expressions
from gridconsole.policy.editor.draft import Draft
from gridconsole.policy.editor.problems import Problem
from gridconsole.policy.editor.reading import Reading
from gridconsole.scheduler.findings import Preview

_PLACE = re.compile(
    r"(groups|reservations)\.\d+(\.(name|nodes|jobs|start|rank|owner|slots(\.\d+)?)\b)?"
    r"|(queues|scavenging)\.\d+(\.\w+)?|(caps|resources|shares)\.\d+|\w*"
)
_TITLES = {
    "rank": "RANK",
    **dict(zip(Expressions._fields, TITLES, strict=True)),
    **dict.fromkeys(("idle_s", "continue_after_s"), "idle time"),
    **dict.fromkeys(("owner_cpus", "owner_percent"), "owner's load"),
    **dict.fromkeys(("evict_after_s", "kill_after_s"), "eviction"),
    "office_hours": "office hours",
    "resources": "Counted resources",
    "patience_s": "Patience",
    "half_life_s": "Half-life",
    "overflow_pool": "Overflow pool",
}
_LABELS = {
    **dict.fromkeys(("cpus", "cpus_per_gpu"), "Cores"),
    **dict.fromkeys(("memory_mb", "memory_mb_per_gpu"), "Memory"),
    "gpus": "GPUs",
    "count": "Number",
    "attributes": "Attributes",
    "note": "Note",
    "users": "Users",
    "projects": "Projects",
    "max_time_s": "Longest time",
    "default_time_s": "Default time",
    "min_cpus": "Least cores",
    "max_cpus": "Most cores",
    "max_running_per_user": "Running per user",
    "max_queued_per_user": "Queued per user",
    "priority": "Priority",
    "units_per_core_hour": "Units a core-hour",
    "units_per_gpu_hour": "Units a GPU-hour",
    "share": "Share",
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
    if not rest:
        return _TITLES.get(first, first.capitalize())
    entry = getattr(draft, first)[int(rest[0])]
    name = entry.name.strip() or "Unnamed"
    match first:
        case "caps":
            return f"Cap on {entry.holder}"
        case "shares":
            return f"Share of {name}"
        case "queues" | "resources":
            return f"{first.capitalize().removesuffix('s')} {name}"
    return ", ".join([name, *(_TITLES.get(step, step) for step in rest[1:2])])


def as_sentence(path: str, problem: Problem) -> Problem:
    label = _LABELS.get(path.rpartition(".")[2])
    text = f"{label}: {problem.text}" if label else capfirst(problem.text)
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
