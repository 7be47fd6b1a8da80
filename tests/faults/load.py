"""A steady stream of jobs, whose tasks write down what happens to them where the console cannot reach."""

import contextlib
import itertools
import random
import threading
from typing import Any, NamedTuple, Self

from gridconsole.client import Unreachable
from tests.faults.site import NODE_CPUS, Site

FAILING_CODE = 3
_MOST_UNFINISHED = 12
# A task locks a file for each core and GPU that it was given. The kernel lets go of those however it ends.
_SCRIPT = r"""#!/bin/bash
note() {
    read -r now _ </proc/uptime
    echo "$1 $KEY $GRID_JOB_ID $GRID_TASK_INDEX $GRID_ATTEMPT $GRID_NODE $$ $now" >>"$BOOK/notes"
}
take() { exec {held}>>"$BOOK/$GRID_NODE-$1" && flock -n $held; }
trap '' TERM
note start
exec {gate}>>"$BOOK/$GRID_NODE-gate" && flock $gate
cores=0
for ((core = 0; core < NODE_CPUS && cores < GRID_CPUS; core++)); do take "core-$core" && ((++cores)); done
((cores == GRID_CPUS)) || note overbooked
[ -z "$CUDA_VISIBLE_DEVICES" ] || take "$CUDA_VISIBLE_DEVICES" || note overbooked
exec {gate}>&-
sleep "$SECONDS_EACH"
while [ -e "$BOOK/$GRID_NODE-linger" ]; do sleep 0.2; done
printf '%*s' "$PADDING" ''
echo "$KEY $GRID_TASK_INDEX $GRID_ATTEMPT $$"
note end
exit $((GRID_TASK_INDEX % 7 == 5 ? 3 : 0))
"""


class Note(NamedTuple):
    event: str
    key: str
    job: int
    task: int
    attempt: int
    node: str
    pid: int
    at: float


class Acknowledged(NamedTuple):
    key: str
    job: int
    task_count: int
    rerunnable: bool


def exit_code_of(task: int) -> int:
    return FAILING_CODE if task % 7 == 5 else 0


def uptime_s() -> float:
    """The tasks' clock, which no fault moves."""
    with open("/proc/uptime") as file:
        return float(file.read().split()[0])


class Load:
    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._chance = site, random.Random(f"load {seed}")
        self._book = site.book
        self._book.mkdir()
        self._book.chmod(0o777)
        (self._book / "notes").touch()
        (self._book / "notes").chmod(0o666)
        self._notes: list[Note] = []
        self._bytes_read = 0
        self.acknowledged: list[Acknowledged] = []
        self.error: BaseException | None = None
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._thread.join()

    @property
    def notes(self) -> list[Note]:
        """Each line is read once: this is asked for many times a second, and a long run writes 100,000."""
        with (self._book / "notes").open("rb") as file:
            file.seek(self._bytes_read)
            for line in itertools.takewhile(lambda each: each.endswith(b"\n"), file):
                event, key, job, task, attempt, node, pid, at = line.decode().split()
                self._notes.append(Note(event, key, int(job), int(task), int(attempt), node, int(pid), float(at)))
                self._bytes_read += len(line)
        return self._notes

    def _request(self, key: str) -> dict[str, Any]:
        chance = self._chance
        count, seconds = chance.choices([(20, 0), (4, 0.5), (1, 2), (1, 8)], [2, 3, 3, 1])[0]
        env = {"KEY": key, "BOOK": self._book, "NODE_CPUS": NODE_CPUS, "SECONDS_EACH": seconds}
        env["PADDING"] = chance.choice([0, 0, 50_000])  # That much is stored as a file.
        return {
            "script": _SCRIPT,
            "name": key,
            "env": {name: str(value) for name, value in env.items()},
            "task_count": count,
            "cpus": chance.choice([1, 1, 1, 2]),
            "gpus": chance.choice([0, 0, 0, 1]),
            "memory_mb": 64,
            "rerunnable": chance.random() < 0.7,
        }

    def _run(self) -> None:
        admin, keys = self._site.admin, (f"job-{number}" for number in itertools.count())
        request = self._request(key := next(keys))
        try:
            while not self._is_over.wait(0.2):
                with contextlib.suppress(Unreachable):
                    if admin.jobs(state="unfinished", limit=1).count < _MOST_UNFINISHED:
                        job = admin.submit(idempotency_key=key, **request)
                        self.acknowledged.append(Acknowledged(key, job.id, job.task_count, request["rerunnable"]))
                        request = self._request(key := next(keys))
        except BaseException as error:
            self.error = error
