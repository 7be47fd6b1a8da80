"""HTCondor, through its commands and then through its Python bindings."""

import os
import shutil
import sys
from collections.abc import Iterator

from benchmarks.peers import apart
from benchmarks.peers.htcondor_jobs import check, description
from benchmarks.peers.interrupts import entirely
from benchmarks.peers.timing import Plan, Row, SlowWay, filled_in
from tests.peers import ACCOUNTS, Peer


class CondorSubmit(SlowWay):
    def __init__(self, peer: Peer) -> None:
        self._peer = peer

    def submit(self, program: str, count: int = 1) -> None:
        self._peer.run("condor_submit", "-", stdin=description(program, count).encode(), account=ACCOUNTS[0])

    def tasks_left(self) -> int:
        return check([int(each) for each in self._peer.run("condor_q", "-allusers", "-af", "JobStatus").split()])

    def clear(self) -> None:
        if self.tasks_left():
            self._peer.run("sh", "-c", "condor_rm -all || true", account=ACCOUNTS[0])  # The last may just have ended.
        self.wait()


def _through_bindings(peer: Peer, plan: Plan, system: str) -> Row:
    """They are newer than the daemons, and share no way of proving who they are but a token."""
    (tokens := peer.folder / "user-tokens").mkdir(mode=0o700)
    (tokens / "token").touch(mode=0o600)
    (tokens / "token").write_text(peer.run("condor_token_create", "-identity", f"{ACCOUNTS[0]}@localhost") + "\n")
    for path in (tokens, tokens / "token"):
        shutil.chown(path, ACCOUNTS[0])
    env = {**os.environ, **peer.env, "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens)}
    return apart.measure(
        "htcondor_library", plan, system, ACCOUNTS[0], python=sys.executable, env=env, is_isolated=False
    )


def rows(plan: Plan, setup: str) -> Iterator[Row]:
    with entirely(Peer("htcondor", f"--{setup}")) as peer:
        system = f"HTCondor {peer.run('condor_version').split()[1]}, {setup}"
        row = Row(system, "`condor_submit`", durable="Yes", output="Dropped")
        yield filled_in(row, CondorSubmit(peer), plan, starts_budget_s=10 if setup == "tuned" else 22)
        yield _through_bindings(peer, plan, system)
        failed = peer.run("condor_history", "-constraint", "JobStatus == 4 && ExitCode =!= 0", "-af", "ClusterId")
        assert not failed, f"These jobs failed: {failed.split()}"
