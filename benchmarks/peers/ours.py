"""A real console on SQLite, with one agent."""

import os
from collections.abc import Iterator

from benchmarks.peers.interrupts import entirely
from benchmarks.peers.timing import (
    CLIENTS,
    SLOTS,
    Plan,
    Row,
    Way,
    poll,
    quick_starts_ms,
    slow_starts_ms,
    submissions_per_s,
    whole_array,
)
from tests.rig import ON_SQLITE, Console


class Library(Way):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._unchecked: list[int] = []

    def submit(self, program: str, count: int = 1) -> None:
        self._unchecked.append(self._console.admin.submit([program], task_count=count).id)

    def _has_completed(self) -> bool:
        job = self._console.admin.job(self._unchecked[-1])
        assert job.state == "completed" or not job.is_finished, f"Job {job.id} is {job.state}."
        return job.is_finished

    def wait(self) -> None:
        while self._unchecked:
            poll(self._has_completed)
            self._unchecked.pop()


class Command(Library):
    def submit(self, program: str, count: int = 1) -> None:
        # Naming a user makes Python fork the slow way, as it must for the peers' commands.
        done = self._console.run("grid", "submit", "--quiet", f"--tasks={count}", "--", program, user=os.geteuid())
        assert done.returncode == 0, done.stderr
        self._unchecked.append(int(done.stdout))


def rows(plan: Plan) -> Iterator[Row]:
    with entirely(Console("--no-agent", env=ON_SQLITE), may_interrupt_start=True) as console:
        console.node("bench", f"--cpus={SLOTS}")
        library, row = Library(console), Row("gridconsole", "Python", durable="Yes", output="Kept")
        row.starts_ms = quick_starts_ms(library, plan)
        row.tasks_per_s, row.array = whole_array(library, plan)
        row.alone_per_s = submissions_per_s(library, plan, 1, budget_s=3)
        row.together_per_s = submissions_per_s(library, plan, CLIENTS, budget_s=5)
        yield row

        command, row = Command(console), Row("gridconsole", "`grid submit`", durable="Yes", output="Kept")
        row.starts_ms = slow_starts_ms(command, plan, budget_s=15)
        row.alone_per_s = submissions_per_s(command, plan, 1, budget_s=2)
        row.together_per_s = submissions_per_s(command, plan, CLIENTS, budget_s=2)
        yield row
