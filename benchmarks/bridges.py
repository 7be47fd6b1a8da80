"""A bridge to real Slurm, and to real HTCondor, each with 30,000 jobs: `.venv/bin/python -m benchmarks.bridges`.

It needs root, and `tests/peers/slurm install` and `tests/peers/htcondor install`. It takes about ten minutes.
Run it on an otherwise idle machine. It exits 1 if a target is missed.
"""

import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator

import httpx
import psutil

from benchmarks.findings import Finding, report
from tests.peers import ACCOUNTS, Bridged, Peer
from tests.rig import Console, until

JOBS = 30_000
SLOW_S = 90
_POLL_S = 10
_ONE_CLUSTER_EACH = b"".join(
    b"executable = /bin/%b\nrequest_memory = %d\nqueue\n" % (program, 9000 + kind)
    for kind in range(50)
    for program in (b"true", b"false")
)


def fill(peer: Peer) -> None:
    """With separate jobs that wait, which cost more to show than one array does."""
    if peer.kind == "slurm":
        script = f"seq {JOBS} | xargs -P4 -I% sbatch --quiet --begin=now+1day --job-name=job% --wrap=true"
        peer.run("sh", "-c", script, account=ACCOUNTS[0], timeout_s=3600)
        return
    for _ in range(JOBS // 100):
        peer.run("condor_submit", "-", account=ACCOUNTS[0], stdin=_ONE_CLUSTER_EACH)


def slowest_page(site: Bridged, http: httpx.Client) -> tuple[float, str]:
    """By each page's median of five, in milliseconds."""
    job, node = site.client.jobs(pool=site.pool, limit=1).items[0], site.client.nodes(pool=site.pool).items[0]
    pages = [f"{each}?pool={site.pool}&scope=all" for each in ("/", "/jobs", "/nodes", "/dashboard", "/map")]
    pages += [f"/api/v1/jobs?pool={site.pool}", f"/jobs/{job.id}", f"/nodes/{node.name}", f"/pools/{site.pool}/bridge"]

    def median_ms(address: str) -> float:
        return 1000 * statistics.median(http.get(address).raise_for_status().elapsed.total_seconds() for _ in range(5))

    return max((median_ms(each), each.partition("?")[0]) for each in pages)


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:4])


def steady(site: Bridged, http: httpx.Client) -> Iterator[Finding]:
    bridge, web = psutil.Process(site.bridge.process.pid), site.console.child("web")
    began, before = time.monotonic(), [cpu_s(bridge), cpu_s(web)]
    time.sleep(6 * _POLL_S)
    for name, process, earlier in zip(("the bridge", "web"), (bridge, web), before, strict=True):
        share = 100 * (cpu_s(process) - earlier) / (time.monotonic() - began)
        yield Finding(f"  with nothing changing, {name} takes", share, "% core")
    yield Finding("  the bridge's memory", bridge.memory_info().rss / 2**20, "MiB")
    yield Finding("  a poll", max(each.took_s for each in site.client.bridge(site.pool).sources), "s")
    milliseconds, address = slowest_page(site, http)
    yield Finding(f"  the slowest page ({address})", milliseconds, "ms", 300)


def slowed(site: Bridged, http: httpx.Client) -> Iterator[Finding]:
    """Real Slurm, behind commands that first sleep."""
    (folder := site.console.folder / "slow").mkdir()
    for name in ("squeue", "sinfo"):
        (folder / name).write_text(f'#!/bin/sh\nsleep {SLOW_S}\nexec {shutil.which(name)} "$@"\n')
        (folder / name).chmod(0o755)
    site.stop()
    site.launch(env={"PATH": f"{folder}:{os.environ['PATH']}"}, every_s=_POLL_S)
    time.sleep(SLOW_S * 0.9)
    milliseconds, address = slowest_page(site, http)
    yield Finding(f"  while it takes {SLOW_S} s to answer ({address})", milliseconds, "ms", 300)
    until(lambda: all(each.took_s > SLOW_S for each in site.client.bridge(site.pool).sources), 3 * SLOW_S)
    waiting = site.client.jobs(pool=site.pool, state="unfinished", limit=1).count
    yield Finding("  jobs still shown as waiting after that", waiting, "jobs", at_least=JOBS)


def findings() -> Iterator[Finding]:
    for kind in sys.argv[1:] or ("slurm", "htcondor"):
        with Peer(kind) as peer, Console("--no-agent") as console, console.http() as http:
            http.get(console.sign_in_link)
            fill(peer)
            site, began = Bridged(console, peer, kind), time.monotonic()
            site.start(every_s=_POLL_S)
            seconds, shown = time.monotonic() - began, site.client.jobs(pool=site.pool, limit=1).count
            yield Finding(f"{kind}: from starting the bridge to {shown:,} jobs shown", seconds, "s", 60)
            yield from steady(site, http)
            if kind == "slurm":
                yield from slowed(site, http)


if __name__ == "__main__":
    sys.exit(report(findings()))
