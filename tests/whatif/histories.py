"""Made-up histories, and short ways to replay them."""

from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.ledger.table import Table
from gridconsole.policy.document import PolicyDocument
from gridconsole.whatif.machine import Hardware, NodeGroup
from gridconsole.whatif.simulation import simulate
from gridconsole.whatif.workload import Workload

T0 = 1_767_225_600  # The start of 2026.


def job(number, at=0, run_s=100, cpus=1, limit=1000, waited=0, **more):
    times = {"submitted": T0 + at, "started": T0 + at + waited, "ended": T0 + at + waited + (run_s or 0)}
    fields = {"outcome": Outcome.COMPLETED, "user": "ada", **times, **more}
    return Record(str(number), run_s=run_s, time_limit_s=limit, cpus=cpus, **fields)


def nodes(count, cpus, **more):
    return Hardware.of_groups([NodeGroup(count=count, cpus=cpus, **more)])


def replayed(records, hardware, reroute=False, since=None, current=None, **policy):
    workload = Workload.of(Table.of(records), since, current=current)
    return simulate(workload, hardware, PolicyDocument(**{"order": "easy", **policy}), reroute=reroute)


def reasons(simulation):
    return {row: refused.reason for row, refused in simulation.refusals.items()}
