"""What a policy would do to a pool and to its waiting jobs, before it is saved."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gridconsole.scheduler.coverage import Coverage, coverage
from gridconsole.scheduler.findings import JobEffect, Places, Preview, Reach
from gridconsole.scheduler.lint import lint
from gridconsole.scheduler.model import Job, Slot
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import HasTime, OutOfTime, Survey, by_node, places_of, unhurried

_MOST_JOBS_NAMED = 5


class Cohort(NamedTuple):
    """Waiting jobs that ask for the same."""

    sample: Job
    some_ids: list[int]
    size: int


def preview(
    before: Survey, after: Survey, waiting: Sequence[Cohort], job_names: Collection[str], has_time: HasTime = unhurried
) -> Preview:
    found: Coverage | None = None
    effects: dict[object, JobEffect] = {}
    is_complete = True
    try:
        found = coverage(after, job_names, has_time)
        _gather_effects(effects, before, after, waiting, has_time)
    except OutOfTime:
        is_complete = False
    refusing = set(found.refusing if found else ())
    return Preview(
        node_count=len(after.nodes),
        slot_count=len(after.slots),
        accepting=places_of(slot for slot in after.slots if slot not in refusing),
        refusing=places_of(refusing),
        groups=[Places([node.name for node in found.groups[each]] if found else []) for each in after.policy.groups],
        reservations=[places_of(found.rules[each] if found else ()) for each in after.policy.rules],
        queues=found.queues if found else [Reach() for _ in after.policy.queues],
        warnings=lint(after, job_names, found),
        effects=sorted(effects.values(), key=lambda each: (each.slots_after > 0, not each.lost, -each.job_count)),
        waiting_jobs=sum(cohort.size for cohort in waiting),
        is_complete=is_complete,
        scavenging=[
            Places([node.name for node in found.scavenging[each]] if found else []) for each in after.policy.scavenging
        ],
    )


def _gather_effects(
    effects: dict[object, JobEffect], before: Survey, after: Survey, waiting: Sequence[Cohort], has_time: HasTime
) -> None:
    by_shapes: dict[tuple[Shape, Shape], list[Cohort]] = {}
    for cohort in waiting:
        if not has_time():
            raise OutOfTime
        by_shapes.setdefault((before.shapes.of(cohort.sample), after.shapes.of(cohort.sample)), []).append(cohort)
    for (old_shape, new_shape), cohorts in by_shapes.items():
        old, new = before.suiting(old_shape, has_time), after.suiting(new_shape, has_time)
        gained, lost = _only_in(new, old), _only_in(old, new)
        if gained or lost:
            key = len(old), len(new), *map(tuple, (gained.nodes, gained.slots, lost.nodes, lost.slots))
            ids, count = [each for cohort in cohorts for each in cohort.some_ids], sum(each.size for each in cohorts)
            if same := effects.get(key):
                ids, count = ids + same.job_ids, count + same.job_count
            effects[key] = JobEffect(sorted(ids)[:_MOST_JOBS_NAMED], count, len(old), len(new), gained, lost)


def _only_in(these: list[Slot], those: list[Slot]) -> Places:
    """Slots are compared by number only on a node that has fixed ones under both policies."""
    numbers: dict[int, set[int]] = {node.id: {each.number for each in some} for node, some in by_node(those).items()}

    def is_missing(slot: Slot) -> bool:
        there = numbers.get(slot.node.id)
        return there is None or (slot.number != 0 and there.isdisjoint((0, slot.number)))

    return places_of(filter(is_missing, these))
