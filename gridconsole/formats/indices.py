"""The indices of an array's tasks, written as `0-15:4,20,30-39`."""

import re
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
    """Both are in order, and merged."""
    position = 0
    for run in wanted:
        while position < len(among) and among[position].stop <= run.start:
            position += 1
        if position == len(among) or run.start < among[position].start:
            return run.start
        if run.stop > among[position].stop:
            return among[position].stop
    return None
