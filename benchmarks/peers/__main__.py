"""gridconsole beside its peers, one at a time on the same two slots: `.venv/bin/python -m benchmarks.peers`.

Run it as root, on an otherwise idle machine. It takes about seven minutes, and exits 1 if a target is missed.
"""

import argparse
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.findings import report
from benchmarks.peers import apart, htcondor, ours, results, slurm, xargs
from benchmarks.peers.timing import Plan, Row
from tests.peers import prefix_of, why_absent


def _in_its_own_python(kind: str, plan: Plan) -> Iterator[Row]:
    python, env = str(prefix_of(kind) / "bin" / "python"), {"PATH": os.environ["PATH"], "HOME": plan.folder}
    yield apart.measure(f"{kind}_library", plan, python=python, env=env, is_isolated=True)


# Those whose rates are compared run close together, since a machine's speed drifts.
SYSTEMS: dict[str, Callable[[Plan], Iterator[Row]]] = {
    "xargs": xargs.rows,
    "gridconsole": ours.rows,
    "workqueue": partial(_in_its_own_python, "workqueue"),
    "hyperqueue": partial(_in_its_own_python, "hyperqueue"),
    "slurm-tuned": partial(slurm.rows, setup="tuned"),
    "slurm-default": partial(slurm.rows, setup="default"),
    "htcondor-tuned": partial(htcondor.rows, setup="tuned"),
    "htcondor-default": partial(htcondor.rows, setup="default"),
}


def _measure(name: str, share: float) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="gridconsole-peers-", dir="/var/tmp") as folder:
        plan = Plan(folder, share)
        plan.prepare()
        return list(SYSTEMS[name](plan))


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SYSTEMS, metavar="NAME", help=f"of: {', '.join(SYSTEMS)}")
    parser.add_argument("--quick", action="store_true", help="a short trial, whose figures mean little")
    asked = parser.parse_args()
    if os.geteuid() != 0:
        print("Not root: jobs will share this account, which the targets do not allow for.\n")
    rows, notes = dict[str, list[Row]](), list[str]()
    print(results.HEAD, flush=True)
    for name in (each for each in SYSTEMS if each in (asked.only or SYSTEMS)):
        if name not in ("xargs", "gridconsole") and (reason := why_absent(name.partition("-")[0])):
            notes.append(f"Absent, so no target is judged against {name}: {reason}\n")
            continue
        rows[name] = _measure(name, 0.1 if asked.quick else 1)
        print(*map(results.line, rows[name]), sep="\n", flush=True)
    print("\n", *notes, sep="", end="")
    return report(results.findings(rows))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
