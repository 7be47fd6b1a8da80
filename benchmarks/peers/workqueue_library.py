"""Work Queue, whose manager is a library in the caller, with one worker. It runs apart."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ndcctools import work_queue

from benchmarks.peers import apart
from benchmarks.peers.timing import PATIENCE_S, SLOTS, Plan, Row, Way, quick_starts_ms, whole_array


class Manager(Way):
    works_only_while_waiting = True

    def __init__(self) -> None:
        self.queue = work_queue.WorkQueue(port=0)  # With no name, it sends the catalog no updates.

    def submit(self, program: str, count: int = 1) -> None:
        for _ in range(count):
            task = work_queue.Task(program)
            task.specify_cores(1)
            self.queue.submit(task)

    def wait(self) -> None:
        while not self.queue.empty():
            task = self.queue.wait(PATIENCE_S)
            assert task and not task.result and not task.return_status, "A task failed, or never ran."


def measure(plan: Plan) -> Row:
    """Separate submissions are left out: nothing acknowledges them, since they only join a list in the caller."""
    apart.require_loopback_only()
    os.environ["CATALOG_HOST"] = "127.0.0.1"
    way, worker = Manager(), Path(sys.executable).with_name("work_queue_worker")
    options = [f"--cores={SLOTS}", f"--workdir={tempfile.mkdtemp(dir=plan.folder)}", "127.0.0.1", str(way.queue.port)]
    subprocess.Popen([worker, *options], stdout=subprocess.DEVNULL)  # It ends with this process's namespace.
    version = subprocess.check_output([worker, "--version"], text=True).split()[2]
    row = Row(f"Work Queue {version}", "Python", durable="No: in memory", output="In memory")
    row.starts_ms = quick_starts_ms(way, plan)
    row.tasks_per_s, row.array = whole_array(way, plan)
    return row


if __name__ == "__main__":
    apart.answer(measure)
