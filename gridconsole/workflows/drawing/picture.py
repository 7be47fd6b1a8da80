"""What the page draws. A workflow's shape never changes, so only the states are read again for each refresh."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from django.utils.text import Truncator

from gridconsole.formats.text import counted
from gridconsole.jobs.models import Dependency
from gridconsole.workflows.drawing.folding import Arrow, Box, Node, fold
from gridconsole.workflows.drawing.layout import BOX_WIDTH, Layout, Route, lay_out
from gridconsole.workflows.models import Step, Workflow
from gridconsole.workflows.progress import StepState
from gridconsole.workflows.queries import StepRow, as_rows, steps_of

MAX_STEPS = 2000
MAX_ARROWS = 2000  # Between boxes, so after folding.
_MAX_DEPENDENCIES = 50_000
_PADDING = 12
_INNER_WIDTH = BOX_WIDTH - 2 * _PADDING
_HEAD_HEIGHT = 46
_BAR_HEIGHT = 4
_TITLE_LENGTH = 22
_CONDITIONS = {"succeeded": "", "failed": "if failed", "ended": "once ended", "started": "once started"}
_BAR_ORDER = ("completed", "failed", "cancelled", "running")
_DEAD_ENDS = {StepState.FAILED, StepState.CANCELLED, StepState.STRANDED, StepState.SKIPPED}


class Patch(NamedTuple):
    """A step within a folded box, or a part of an array's bar."""

    x: float
    y: float
    width: float
    height: float
    state: str
    step: StepRow | None = None


class DrawnBox(NamedTuple):
    x: int
    y: int
    height: int
    title: str
    short_title: str
    state: str
    caption: str
    job: int | None  # None if it is folded.
    patches: list[Patch]


class DrawnArrow(NamedTuple):
    arrow: Arrow
    route: Route
    is_broken: bool  # Its target is stranded, and its source has come to nothing.


class Picture(NamedTuple):
    width: int
    height: int
    boxes: list[DrawnBox]
    arrows: list[DrawnArrow]
    box_width: int = BOX_WIDTH

    @property
    def has_folds(self) -> bool:
        return any(box.job is None for box in self.boxes)


class _Shape(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    heights: list[int]
    layout: Layout


def picture_of(workflow: Workflow) -> Picture | None:
    """None if it is too large to draw, or is not all there yet."""
    if workflow.step_count > MAX_STEPS or workflow.intake == Workflow.Intake.ARRIVING:
        return None
    rows = {row.job: row for row in as_rows(steps_of(workflow))}
    if not rows or not (shape := _shape_of(workflow.id, workflow.submitted_at)):
        return None
    members = [[rows[job] for job in box.jobs] for box in shape.boxes]
    states = [{row.state for row in each} for each in members]
    boxes = list(map(_drawn, shape.boxes, members, shape.layout.corners, shape.heights))
    arrows = [
        DrawnArrow(arrow, route, StepState.STRANDED in states[arrow.target] and bool(states[arrow.source] & _DEAD_ENDS))
        for arrow, route in zip(shape.arrows, shape.layout.routes, strict=True)
    ]
    return Picture(shape.layout.width, shape.layout.height, boxes, arrows)


@functools.lru_cache(maxsize=32)
def _shape_of(workflow_id: int, submitted_at: datetime) -> _Shape | None:
    """The time is part of the key, since a restored database gives out ids again."""
    waits = Dependency.objects.filter(job__step__workflow=workflow_id, upstream__step__workflow=workflow_id)
    if waits.count() > _MAX_DEPENDENCIES:
        return None
    after = defaultdict(list)
    rows = waits.order_by("id").values_list("job", "upstream", "when", "by_task", "task")
    for job, upstream, when, by_task, task in rows:
        after[job].append((upstream, _label(when, by_task, task)))
    steps = list(Step.objects.filter(workflow=workflow_id).values_list("job", "name", "stage", "job__task_count"))
    boxes, arrows = fold([Node(job, name, stage, after[job]) for job, name, stage, _ in steps])
    if len(arrows) > MAX_ARROWS:
        return None
    arrays = {job for job, _, _, task_count in steps if task_count > 1}
    heights = [_height(len(box.jobs), box.jobs[0] in arrays) for box in boxes]
    return _Shape(boxes, arrows, heights, lay_out([box.stage for box in boxes], heights, arrows))


def _label(when: str, by_task: bool, task: int | None) -> str:
    which = "task by task" if by_task else "" if task is None else f"task {task}"
    return "\n".join(filter(None, (which, _CONDITIONS[when])))


def _pitch(step_count: int) -> int:
    return 13 if step_count <= 120 else 9 if step_count <= 500 else 6


def _height(step_count: int, is_array: bool) -> int:
    if step_count == 1:
        return _HEAD_HEIGHT + (_BAR_HEIGHT + 6 if is_array else 0)
    pitch = _pitch(step_count)
    return _HEAD_HEIGHT + pitch * math.ceil(step_count / (_INNER_WIDTH // pitch)) + 8


def _drawn(box: Box, steps: Sequence[StepRow], corner: tuple[int, int], height: int) -> DrawnBox:
    frame = *corner, height, box.title, Truncator(box.title).chars(_TITLE_LENGTH)
    if len(steps) > 1:
        counts = Counter(step.state for step in steps)
        state = next(each for each in StepState.values if counts[each])
        caption = f"{counts[state]:,} of {len(steps):,}" if len(counts) > 1 else counted(len(steps), "step")
        return DrawnBox(*frame, state, caption, None, _squares(steps))
    (step,) = steps
    if step.task_count == 1:
        return DrawnBox(*frame, step.state, "", step.job, [])
    return DrawnBox(*frame, step.state, _tasks_in_brief(step), step.job, _bar(step.counts))


def _tasks_in_brief(step: StepRow) -> str:
    """To stand beside its state: `failed  2 of 24`, `running  50% done`."""
    if troubled := {"failed": step.counts["failed"], "stranded": step.counts["queued"]}.get(step.state):
        return f"{troubled:,} of {step.task_count:,}" if step.task_count < 10_000 else f"{troubled:,}"
    if 0 < step.counts["completed"] < step.task_count:
        return f"{100 * step.counts['completed'] // step.task_count}% done"
    return counted(step.task_count, "task") if step.task_count < 100_000 else f"{step.task_count:,}"


def _squares(steps: Sequence[StepRow]) -> list[Patch]:
    pitch = _pitch(len(steps))
    side, across = pitch - (2 if pitch > 6 else 1), _INNER_WIDTH // pitch
    return [
        Patch(_PADDING + at % across * pitch, _HEAD_HEIGHT + at // across * pitch, side, side, step.state, step)
        for at, step in enumerate(steps)
    ]


def _bar(counts: Mapping[str, int]) -> list[Patch]:
    total, top, left = sum(counts.values()), _HEAD_HEIGHT - 2, float(_PADDING)
    patches = [Patch(left, top, _INNER_WIDTH, _BAR_HEIGHT, "track")]
    for state in (each for each in _BAR_ORDER if counts[each]):
        width = _INNER_WIDTH * counts[state] / total
        patches.append(Patch(round(left, 1), top, round(max(width, 1), 1), _BAR_HEIGHT, state))
        left += width
    return patches
