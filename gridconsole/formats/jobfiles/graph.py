"""The order of a workflow's steps."""

import heapq
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from gridconsole.formats.jobfiles.reading import JobFileError, Step

MAX_STEPS = 20_000
MAX_EDGES = 200_000
MAX_RUNS = 250_000
_MOST_NAMED = 20  # Of a cycle's steps.


def in_order(steps: Sequence[Step]) -> list[Step]:
    """Each comes after those that it waits for or is part of, and otherwise keeps its place. Raises `JobFileError`."""
    needs = [[each["step"] for each in step.after] + [step.part_of] * bool(step.part_of) for step in steps]
    return [steps[position] for position in order_of([step.name for step in steps], needs)]


def order_of(names: Sequence[str], needs: Sequence[Collection[str]]) -> list[int]:
    """As `in_order`, giving positions in `names`."""
    check_size(len(names), sum(map(len, needs)))
    upstream = _resolved(names, needs)
    downstream: list[list[int]] = [[] for _ in names]
    for position, needed in enumerate(upstream):
        for each in needed:
            downstream[each].append(position)
    unmet = list(map(len, upstream))
    ready, order = [position for position, count in enumerate(unmet) if not count], []
    while ready:
        order.append(heapq.heappop(ready))
        for each in downstream[order[-1]]:
            unmet[each] -= 1
            if not unmet[each]:
                heapq.heappush(ready, each)
    if len(order) < len(names):
        cycle = [names[position] for position in _a_cycle(upstream, unmet)]
        if len(cycle) > _MOST_NAMED:
            cycle[_MOST_NAMED - 1 : -1] = [f"({len(cycle) - _MOST_NAMED:,} more)"]
        raise JobFileError(f"these steps wait for each other in a cycle: {' → '.join([*cycle, cycle[0]])}")
    return order


def check_size(steps: int, edges: int = 0) -> None:
    """For a reader to call before it builds more than would be taken."""
    if steps > MAX_STEPS:
        raise JobFileError(f"a workflow may have at most {MAX_STEPS:,} steps. Make steps that are alike into an array")
    if edges > MAX_EDGES:
        raise JobFileError(f"a workflow may have at most {MAX_EDGES:,} dependencies. Join wide stages through one step")


class RunBudget:
    """Indices such as `0-99998:2` are short to write and long to work through, so a whole graph has a limit on them."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, runs: Sequence[range], times: int = 1) -> None:
        self._spent += (len(runs) - 1) * times
        if self._spent > MAX_RUNS:
            raise JobFileError(
                f"a workflow's arrays may have at most {MAX_RUNS:,} gaps between their indices in all, "
                "counted again for each wait that is task by task"
            )


def _resolved(names: Sequence[str], needs: Sequence[Collection[str]]) -> list[list[int]]:
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        if positions.setdefault(name, position) != position:
            raise JobFileError(f"two steps are named {name}")
    for name, needed in zip(names, needs, strict=True):
        if (unknown := next((each for each in needed if each not in positions), None)) is not None:
            hint = "".join(f". Did you mean {close}?" for close in get_close_matches(unknown[:200], names, n=1))
            raise JobFileError(f"step {name} waits for {unknown[:200]}, and no step has that name{hint}")
    return [sorted({positions[each] for each in needed}) for needed in needs]


def _a_cycle(upstream: list[list[int]], unmet: list[int]) -> list[int]:
    """In the order in which they would run, from the first given. Every step left over waits for another such."""
    path: dict[int, int] = {}
    position = next(each for each, count in enumerate(unmet) if count)
    while position not in path:
        path[position] = len(path)
        position = next(each for each in upstream[position] if unmet[each])
    cycle = list(path)[path[position] :][::-1]
    first = cycle.index(min(cycle))
    return cycle[first:] + cycle[:first]


def may_be_skipped(after: Sequence[tuple[str, str]], needs_only_one: bool, optional: Collection[str]) -> bool:
    """Whether a step runs only if something goes wrong. `after` has steps and conditions; `optional`, such steps."""
    unlikely = [when == "failed" or (when != "ended" and step in optional) for step, when in after]
    return bool(unlikely) and (all(unlikely) if needs_only_one else any(unlikely))
