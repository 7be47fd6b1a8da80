"""What the machine can do with no scheduler at all."""

import subprocess
from collections.abc import Iterator

from benchmarks.peers.timing import SLOTS, Plan, Row, Way, quick_starts_ms, whole_array


class Xargs(Way):
    def submit(self, program: str, count: int = 1) -> None:
        subprocess.run(["xargs", f"-P{SLOTS}", "-n1", program], input=b"x\n" * count, check=True)

    def wait(self) -> None:
        """Submitting has waited."""


def rows(plan: Plan) -> Iterator[Row]:
    way, row = Xargs(), Row("No scheduler", f"`xargs -P{SLOTS}`", durable="No records", output="Passed on")
    row.starts_ms = quick_starts_ms(way, plan)
    row.tasks_per_s, row.array = whole_array(way, plan)
    yield row
