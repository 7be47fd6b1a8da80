"""HTCondor's Python bindings. They run apart, as an ordinary account, since it refuses root's jobs."""

import os
import pwd

import htcondor2

from benchmarks.peers import apart
from benchmarks.peers.htcondor_jobs import check, description
from benchmarks.peers.timing import Plan, Row, SlowWay, slow_starts_ms, submissions_per_s


class Bindings(SlowWay):
    def __init__(self) -> None:
        self._schedd = htcondor2.Schedd()

    def submit(self, program: str, count: int = 1) -> None:
        self._schedd.submit(htcondor2.Submit(description(program, count)))

    def tasks_left(self) -> int:
        return check([each["JobStatus"] for each in self._schedd.query(projection=["JobStatus"])])

    def clear(self) -> None:
        self._schedd.act(htcondor2.JobAction.Remove, "true")
        self.wait()


def measure(plan: Plan, system: str, account: str) -> Row:
    user = pwd.getpwnam(account)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    way, row = Bindings(), Row(system, "Python", durable="Yes", output="Dropped")
    row.starts_ms = slow_starts_ms(way, plan, budget_s=8)
    row.alone_per_s = submissions_per_s(way, plan, 1, budget_s=1.5)
    return row


if __name__ == "__main__":
    apart.answer(measure)
