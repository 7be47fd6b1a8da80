"""What is made up to have happened before the demo first started: faults in two GPUs, and eight days of jobs.

Only the causes are invented. The verdicts on the GPUs and the jobs' waits are worked out as real ones are.
"""

import random
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from gridagent.gpus import offer
from gridconsole.accounts.secrets import digest_of, new_secret
from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.health.judging import judge_node
from gridconsole.ledger import sources, store
from gridconsole.ledger.table import Table
from gridconsole.policy.history import version_in_force
from gridconsole.pools.models import Node, Pool
from gridconsole.protocol import GpuReading, Xid
from gridconsole.whatif import hardware
from gridconsole.whatif.simulation import simulate
from gridconsole.whatif.workload import Workload

# Xids. The first is a warning, which leaves it to an operator to take the GPU out. The second takes it out at once.
_MANY_CORRECTED_ERRORS, _DOUBLE_BIT_ERROR = 92, 48
_JOBS = 3000  # Half of those that a search reads, so that they count in it until as many real ones have run.
_MEAN_GAP_S = 235
_FAILING = 0.04
_MINUTE, _HOUR = 60, 3600


class _Kind(NamedTuple):
    weight: int
    user: str
    project: str
    cpus: int
    gpus: int
    longest_run_s: int
    time_limit_s: int


# Cores stand idle beside free GPUs while jobs without one queue up, which lending those cores would put right.
_KINDS = (
    _Kind(30, "physics", "simulation", 2, 0, 50 * _MINUTE, _HOUR + 30 * _MINUTE),
    _Kind(22, "climate", "simulation", 4, 0, 2 * _HOUR, 3 * _HOUR),
    _Kind(38, "genomics", "sequencing", 1, 0, 8 * _MINUTE, 10 * _MINUTE),
    _Kind(10, "vision", "imaging", 2, 1, 90 * _MINUTE, 2 * _HOUR),
)


def add_node_with_faulty_gpus(name: str, pool: Pool, gpus: int) -> None:
    """Before its agent has joined, which then takes the node over with the verdicts on it."""
    now, devices = time.time(), offer.simulated(name, gpus)
    faulty = zip(devices[-2:], (_MANY_CORRECTED_ERRORS, _DOUBLE_BIT_ERROR), strict=True)
    readings = [GpuReading(device.uuid, xids=[Xid(code, now)]) for device, code in faulty]
    statuses = msgspec.to_builtins(judge_node([], devices, readings, {}, now))
    unheld = digest_of(new_secret("node"))  # With no credential at all, it would count as revoked.
    Node.objects.create(name=name, pool=pool, credential_digest=unheld, gpu_status=statuses, gpus_sick=1)


def add_history(pool: Pool, until: float) -> None:
    """Nothing, if the pool has jobs from before `until` already."""
    source = sources.of_pool(pool)
    if ((span := store.span([source])) and span[0] < until) or not (nodes := hardware.of_pool(pool.id)):
        return
    jobs = list(_arrivals(pool.name))
    run = simulate(Workload.of(Table.of(jobs), is_native=True), nodes, version_in_force(pool).document)
    played = zip(jobs, run.wait_s.tolist(), run.queue.texts(), strict=True)
    ran = [(job, (job.submitted or 0) + wait_s, queue) for job, wait_s, queue in played if wait_s >= 0]
    shift_s = until - max((started + (job.run_s or 0) for job, started, _ in ran), default=0)
    for job, started, queue in ran:
        job.submitted, job.started = (job.submitted or 0) + shift_s, started + shift_s
        job.ended, job.queue = job.started + (job.run_s or 0), queue
    store.add(source, [job for job, _, _ in ran])


def _arrivals(pool: str) -> Iterator[Record]:
    """The same in every demo."""
    chance, at = random.Random(1), 0
    for number, kind in enumerate(chance.choices(_KINDS, [each.weight for each in _KINDS], k=_JOBS), start=1):
        at += 1 + round(chance.expovariate(1 / _MEAN_GAP_S))
        run_s = round(kind.longest_run_s * chance.uniform(0.3, 1))
        yield Record(
            f"made-up-{number}",
            outcome=Outcome.FAILED if chance.random() < _FAILING else Outcome.COMPLETED,
            submitted=at,
            run_s=run_s,
            time_limit_s=kind.time_limit_s,
            took_default=False,
            cpus=kind.cpus,
            requested_cpus=kind.cpus,
            nodes=1,
            gpus=kind.gpus,
            cpu_s=kind.cpus * run_s * chance.uniform(0.6, 1),
            gpu_busy=chance.uniform(0.4, 1) if kind.gpus else None,
            pool=pool,
            project=kind.project,
            user=kind.user,
            name="made-up",
        )
