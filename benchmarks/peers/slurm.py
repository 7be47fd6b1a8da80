"""Slurm, through its commands. It has no Python library of its own."""

from collections.abc import Iterator

from benchmarks.peers.interrupts import entirely
from benchmarks.peers.timing import Plan, Row, SlowWay, filled_in, poll, quick_starts_ms
from tests.peers import ACCOUNTS, Peer

_UNFINISHED = {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING"}


class Sbatch(SlowWay):
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def submit(self, program: str, count: int = 1) -> None:
        array = [f"--array=1-{count}"] if count > 1 else []
        self._peer.run("sbatch", "--output=/dev/null", *array, f"--wrap=exec {program}", account=ACCOUNTS[0])

    def tasks_left(self) -> int:
        states = self._peer.run("squeue", "--noheader", "--array", "--states=all", "--format=%T").split()
        assert set(states) <= {*_UNFINISHED, "COMPLETED", "CANCELLED"}, set(states)
        return sum(state in _UNFINISHED for state in states)

    def clear(self) -> None:
        def is_cancelled() -> bool:
            """Again each time, since part of an array can start as the rest is cancelled."""
            self._peer.run("scancel", "--quiet", f"--user={ACCOUNTS[0]}")
            return not self._peer.run("squeue", "--noheader")

        poll(is_cancelled)


class Srun(Sbatch):
    def submit(self, program: str, count: int = 1) -> None:
        self._peer.run("srun", "--quiet", f"--ntasks={count}", program, account=ACCOUNTS[0])


def rows(plan: Plan, setup: str) -> Iterator[Row]:
    with entirely(Peer("slurm", f"--{setup}")) as peer:
        system = f"Slurm {peer.run('sinfo', '--version').split()[-1]}, {setup}"
        row = Row(system, "`srun`", durable="No: saved afterwards", output="Passed on")
        row.starts_ms = quick_starts_ms(Srun(peer), plan, count=30)
        yield row

        row = Row(system, "`sbatch`", durable="No: saved afterwards", output="Dropped")
        yield filled_in(row, Sbatch(peer), plan, starts_budget_s=25 if setup == "tuned" else 12)
