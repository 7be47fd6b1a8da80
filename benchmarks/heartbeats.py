"""What hearing from 3,000 nodes of 8 GPUs costs their controller: `.venv/bin/python -m benchmarks.heartbeats`.

It steps a real controller on SQLite, with no sockets. Every reading changes in every heartbeat.
"""

import gc
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from random import Random

import django
import msgspec

from benchmarks.findings import Finding, report
from gridconsole.protocol import HEARTBEAT_S, Facts, Gpu, GpuReading, Health, State, Usage

NODES, GPUS = 3000, 8
ROUNDS = 4
_STEPS_PER_ROUND = 100

random = Random(0)


def heartbeat(node_id: int) -> State:
    gpus = [
        Gpu(f"GPU-{node_id:08}-0000-0000-0000-{index:012}", "NVIDIA A100-SXM4-80GB", 81920) for index in range(GPUS)
    ]
    readings = [
        GpuReading(gpu.uuid, False, use, 800 * use, 35 + use // 2, 90, False, 60 + 3 * use, 400, 0, 0, 0)
        for gpu in gpus
        for use in [random.randrange(100)]
    ]
    facts = Facts(64, 512 * 1024, 10**6, "Linux", "x86_64", "0.1.0", "", gpus)
    usage = Usage(random.uniform(0, 100), 1000, random.randrange(10**6), round(random.uniform(0, 64), 2))
    return State("first:boot", facts, usage, {}, Health(readings, cpu_power_w=random.uniform(100, 400)))


def findings() -> Iterator[Finding]:
    from django.core.management import call_command

    from gridconsole.control.controller import Controller
    from gridconsole.control.lease import Tenure
    from gridconsole.control.wire import ENVELOPES, Envelope
    from gridconsole.pools.models import Lease, Node, Pool

    call_command("migrate", verbosity=0)
    pool = Lease.objects.create(pool=Pool.objects.create(name="large", power_budget_w=10**7)).pool
    rows = Node.objects.bulk_create(Node(name=f"n{each}", pool=pool, credential_digest=each) for each in range(NODES))
    gc.freeze()  # As the control worker does.
    tenure, now = Tenure.acquire(pool.id, "benchmark"), time.time()
    assert tenure
    controller, shares, longest_s = Controller(tenure, now), [], 0.0
    for round_number in range(ROUNDS + 1):
        sent = [Envelope(row.id, str(row.credential_digest), "socket", now, heartbeat(row.id)) for row in rows]
        messages = [msgspec.msgpack.encode(sent[step::_STEPS_PER_ROUND]) for step in range(_STEPS_PER_ROUND)]
        began = time.thread_time()
        for message in messages:
            now += HEARTBEAT_S / _STEPS_PER_ROUND
            step_began = time.perf_counter()
            controller.step(now, ENVELOPES.decode(message))
            longest_s = max(longest_s, time.perf_counter() - step_began) if round_number else 0.0
        shares.append(100 * (time.thread_time() - began) / HEARTBEAT_S)
    yield Finding("Share of a core, once all have joined", statistics.median(shares[1:]), "%", 25)
    yield Finding("Longest step, which a new job might wait behind", longest_s * 1000, "ms", 100)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"GRIDCONSOLE_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "gridconsole.settings"}
        os.environ.pop("GRIDCONSOLE_DATABASE_URL", None)
        django.setup()
        sys.exit(report(findings()))
