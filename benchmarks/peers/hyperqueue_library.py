"""HyperQueue, with the server and worker that its Python package holds. It runs apart.

The package has no `hq` command, and cannot turn on the server's journal.
"""

import contextlib
import multiprocessing
import os
import signal
import tempfile
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import Any

from hyperqueue import Client, Job
from hyperqueue.cluster import LocalCluster, WorkerConfig

from benchmarks.peers import apart
from benchmarks.peers.timing import SLOTS, Plan, Row, Way, poll, quick_starts_ms, submissions_per_s, whole_array


class _Unfinished(Exception):
    pass


def _insist(jobs: dict[int, dict[str, Any]]) -> None:
    if not all(each["completed"] for each in jobs.values()):
        raise _Unfinished


class Library(Way):
    def __init__(self, server_folder: str) -> None:
        self._client = Client(server_folder)
        self._unchecked: list[int] = []

    def submit(self, program: str, count: int = 1) -> None:
        job = Job()
        for _ in range(count):
            job.program([program], stdout=None, stderr=None)
        self._unchecked.append(self._client.submit(job).id)

    def _has_completed(self) -> bool:
        """Left to itself, its wait asks once a second, which would count against it."""
        with contextlib.suppress(_Unfinished):
            failed = self._client.connection.wait_for_jobs(self._unchecked, _insist)
            assert not failed, f"These jobs failed: {failed}"
            return True
        return False

    def wait(self) -> None:
        poll(self._has_completed)
        self._unchecked.clear()


def _serve(folder: str, caller: Connection) -> None:
    """Not in the caller, whose memory would make every task slower to fork."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # It prints a table about itself.
    with LocalCluster(folder, WorkerConfig(cores=SLOTS)) as cluster:
        caller.send(cluster.cluster.server_dir)
        while True:
            signal.pause()


def measure(plan: Plan) -> Row:
    apart.require_loopback_only()
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=_serve, args=(tempfile.mkdtemp(dir=plan.folder), theirs))
    server.start()
    try:
        theirs.close()
        return _measure_through(Library(ours.recv()), plan)
    finally:
        server.kill()


def _measure_through(way: Library, plan: Plan) -> Row:
    row = Row(f"HyperQueue {version('hyperqueue')}", "Python", durable="No: in memory", output="Dropped")
    row.starts_ms = quick_starts_ms(way, plan)
    row.tasks_per_s, row.array = whole_array(way, plan)
    row.alone_per_s = submissions_per_s(way, plan, 1, budget_s=1.5)
    return row


if __name__ == "__main__":
    apart.answer(measure)
