"""A bank's ten grids on one real console: `.venv/bin/python -m benchmarks.scale`.

It runs at a tenth of the size and then at the whole, which takes about 20 minutes. It exits 1 if a target is missed.
"""

import argparse
import itertools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.findings import Finding, report
from benchmarks.scale.one_size import printed

_COSTS = ("The servers'", "A page", "A dashboard", "From killing")


def _growth(tenth: list[Finding], whole: list[Finding]) -> Iterator[Finding]:
    for small, large in itertools.product(tenth, whole):
        if small.what == large.what and small.what.startswith(_COSTS):
            yield Finding(small.what, large.value / small.value, "times", at_most=10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, help="of the whole size, to run only that")
    parser.add_argument(
        "--history", type=Path, help="a file that keeps the largest size's jobs and nodes for the next run"
    )
    given = parser.parse_args()
    if given.share:
        return int(any(each.is_missed for each in printed(given.share, given.history)))
    # A process each, since Django is set up for one database.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        tenth, whole = (processes.submit(printed, *each).result() for each in ((0.1, None), (1, given.history)))
    print("For ten times the work:")
    return max(report(_growth(tenth, whole)), any(each.is_missed for each in tenth + whole))


if __name__ == "__main__":
    sys.exit(main())
