"""The indices of an array's tasks, written as `0-15:4,20,30-39`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

MAX_INDEX = 2**31 - 2
MAX_RUNS = 50_000  # Each is a row while its tasks wait.
_PART = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([0-9]{1,10}))?)?")


def parse_indices(text: str) -> list[range]:
    """Runs of consecutive indices, in order. Raises `ValueError`."""
    runs: list[range] = []
    for part in "".join(text.split()).split(","):
        if not (found := _PART.fullmatch(part)):
            raise ValueError(f"{part[:40]!r} is not an index or a range such as 1-10 or 0-15:4")
        first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
        if last < first or step < 1:
            raise ValueError(f"{part} must count upwards")
        if last > MAX_INDEX:
            raise ValueError(f"no index may be above {MAX_INDEX:,}")
        wanted = range(first, last + 1, step)
        if len(runs) + (1 if step == 1 else len(wanted)) > MAX_RUNS:
            raise ValueError(f"must be at most {MAX_RUNS:,} separate runs of consecutive indices")
        runs += [wanted] if step == 1 else [range(index, index + 1) for index in wanted]
    return merged(runs)


def merged(runs: Iterable[range]) -> list[range]:
    whole: list[range] = []
    for run in sorted(runs, key=lambda each: each.start):
        if whole and run.start <= whole[-1].stop:
            whole[-1] = range(whole[-1].start, max(whole[-1].stop, run.stop))
        else:
            whole.append(run)
    return whole


def format_indices(runs: Iterable[range]) -> str:
    folded: list[range] = []
    for run in merged(runs):
        last = folded[-1] if folded else None
        if last is not None and len(run) == 1 and (len(last) == 1 or run.start - last[-1] == last.step):
            folded[-1] = range(last.start, run.stop, run.start - last[-1])
        else:
            folded.append(run)
    return ",".join(map(_written, folded))


def _written(run: range) -> str:
    if len(run) == 1 or (len(run) == 2 and run.step > 1):
        return ",".join(map(str, run))
    return f"{run.start}-{run[-1]}" + (f":{run.step}" if run.step > 1 else "")


def count_of(runs: Iterable[range]) -> int:
    return sum(map(len, runs))


def first_missing(wanted: Iterable[range], among: list[range]) -> int | None:
    return next((run.start for run in without(wanted, among)), None)


def common(runs: Iterable[range], others: list[range]) -> list[range]:
    return [part for run in runs for part in overlapping(others, run)]


def without(runs: Iterable[range], removed: list[range]) -> list[range]:
    """Both are in order, and merged."""
    left = []
    for run in runs:
        start = run.start
        for cut in overlapping(removed, run):
            left += [range(start, cut.start)] if cut.start > start else []
            start = cut.stop
        left += [range(start, run.stop)] if start < run.stop else []
    return left


def overlapping(runs: list[range], window: range) -> list[range]:
    """The parts of `runs`, which are in order, that are in the window."""
    first = bisect_right(runs, window.start, key=lambda each: each.stop)
    stop = bisect_left(runs, window.stop, key=lambda each: each.start)
    return [range(max(each.start, window.start), min(each.stop, window.stop)) for each in runs[first:stop]]
