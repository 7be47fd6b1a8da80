"""The demo's users: each keeps a few light jobs in the queue, through the REST API as anyone would.

The scripts need only a POSIX shell and awk, which any job's account can run.
"""

import functools
import logging
import random
import resource
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gridconsole.client.api import Client
from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.settings import Login

LAB_POOL = "lab"
_ROUND_S = 5
# A simulated GPU is as busy as its task's processor. This is light, yet well above what counts as idle.
_TRAINING_CPU_S_PER_EPOCH = 0.11
_TRIAL_STEPS = 500_000
log = logging.getLogger("demo")

_ESTIMATE_PI = """\
for round in 1 2 3 4; do
    awk -v seed="$GRID_JOB_ID$GRID_TASK_INDEX$round" 'BEGIN {
        srand(seed % 2147483647)
        for (i = 0; i < 20000; i++) hits += rand() ^ 2 + rand() ^ 2 < 1
        printf "pi is about %.4f\\n", 4 * hits / i
    }'
    sleep $((3 + (GRID_JOB_ID + GRID_TASK_INDEX) % 6))
done
"""
_DIFFUSE_HEAT = """\
for hour in 1 2 3 4 5 6 7 8; do
    awk -v steps=$((hour * 50)) -v node="$GRID_NODE" 'BEGIN {
        t[50] = 100
        for (s = 0; s < steps; s++) {
            for (i = 1; i < 100; i++) next_t[i] = (t[i - 1] + 2 * t[i] + t[i + 1]) / 4
            for (i = 1; i < 100; i++) t[i] = next_t[i]
        }
        printf "%s: after %d steps the hot spot is at %.2f degrees\\n", node, steps, t[50]
    }'
    sleep $((8 + GRID_JOB_ID % 5))
done
"""
_DESCEND = "BEGIN { for (i = 0; i < steps; i++) { x = rand(); w -= (w - 3) * x * x / steps / 4 }; print w }"
_FIT_A_LINE = f"""\
echo "Training on $CUDA_VISIBLE_DEVICES"
slope=0
for epoch in $(seq $((30 + GRID_JOB_ID % 4 * 10))); do
    slope=$(awk -v w="$slope" -v steps="$STEPS" '{_DESCEND}')
    echo "epoch $epoch: slope $slope, aiming for 3"
    sleep 1
done
"""
_FORGET_A_GPU = """\
echo "Holding $CUDA_VISIBLE_DEVICES, and doing nothing with it"
sleep 420
"""
_CHECK_READS = """\
sleep $((6 + GRID_TASK_INDEX % 5 * 3))
if [ $((GRID_JOB_ID % 3)) = 0 ] && [ "$GRID_TASK_INDEX" = 0 ]; then
    echo "sample $GRID_TASK_INDEX: the file ends in the middle of a read (this task is meant to fail)" >&2
    exit 1
fi
awk -v seed="$GRID_TASK_INDEX" 'BEGIN {
    srand(seed)
    for (i = 0; i < 5000; i++) printf "%s", substr("ACGT", int(rand() * 4) + 1, 1)
}' | cksum
"""
_COUNT_PRIMES = """\
awk -v top=$((2000 + GRID_TASK_INDEX * 500)) 'BEGIN {
    for (n = 2; n < top; n++) if (!(n in crossed)) { count++; for (m = n * n; m < top; m += n) crossed[m] }
    print count, "primes below", top
}'
sleep $((10 + GRID_TASK_INDEX % 4 * 5))
"""


class Habit(NamedTuple):
    """A kind of job that one user submits again and again."""

    user: str
    name: str
    most_unfinished: int
    mean_gap_s: int
    task_counts: tuple[int, ...]
    options: Mapping[str, Any]


def _options(script: str, project: str | None, time_limit_s: str, **more: Any) -> dict[str, Any]:
    return {"script": f"#!/bin/sh\n{script}", "project": project, "time_limit_s": time_limit_s, **more}


HABITS = (
    Habit("vision", "idle-notebook", 1, 20, (1,), _options(_FORGET_A_GPU, "imaging", "1h", gpus=1)),
    Habit("vision", "train", 2, 15, (1, 2), _options(_FIT_A_LINE, "imaging", "10m", gpus=1, cpus=2)),
    Habit(
        "genomics",
        "check-reads",
        2,
        40,
        (4, 6, 8),
        _options(_CHECK_READS, "sequencing", "2m", rank="FastScratch =?= true"),
    ),
    Habit("climate", "diffuse-heat", 3, 45, (1,), _options(_DIFFUSE_HEAT, "simulation", "2h", cpus=4)),
    Habit("physics", "estimate-pi", 2, 45, (24, 40, 60), _options(_ESTIMATE_PI, "simulation", "5m")),
    Habit("teaching", "count-primes", 2, 45, (12, 20, 30), _options(_COUNT_PRIMES, None, "5m", pool=LAB_POOL)),
    Habit("teaching", "first-model", 1, 60, (1,), _options(_FIT_A_LINE, None, "10m", pool=LAB_POOL, gpus=1)),
)
USERS = tuple(dict.fromkeys(habit.user for habit in HABITS))


@functools.cache
def _steps_per_epoch() -> int:
    """Timed here, because one machine's awk is many times faster than another's."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run(["/bin/sh", "-c", f"awk -v steps={_TRIAL_STEPS} '{_DESCEND}'"], capture_output=True)
    cpu_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    return round(_TRIAL_STEPS * _TRAINING_CPU_S_PER_EPOCH / max(cpu_s, 0.005))


def submit_if_room(client: Client, habit: Habit) -> None:
    """The backlog stays bounded even while every node is drained."""
    if client.jobs(mine=True, state="unfinished", q=habit.name, limit=1).count < habit.most_unfinished:
        env = {"STEPS": str(_steps_per_epoch())} if habit.options.get("gpus") else {}
        client.submit(name=habit.name, env=env, task_count=random.choice(habit.task_counts), **habit.options)


def keep_busy(clients: Mapping[str, Client]) -> None:
    due = [habit for habit in HABITS if habit.user in clients]
    complaints = set()
    while True:
        for habit in due:
            try:
                submit_if_room(clients[habit.user], habit)
            except Unreachable:
                break
            except GridError as error:  # A visitor has closed a queue, say, or disabled the account.
                if habit.name not in complaints:
                    log.warning("%s could not submit %s, and will keep trying: %s", habit.user, habit.name, error)
                complaints.add(habit.name)
        time.sleep(_ROUND_S)
        due = [each for each in HABITS if each.user in clients and random.random() < _ROUND_S / each.mean_gap_s]


def main(logins_folder: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", datefmt="%H:%M:%S")
    logins = {user: Login.read(logins_folder / f"{user}.json") for user in USERS}
    keep_busy({user: Client(each.url, each.token, ca_file=each.ca_file) for user, each in logins.items() if each})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
