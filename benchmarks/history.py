"""Importing a Slurm log while jobs run, and reporting on it, on SQLite: `.venv/bin/python -m benchmarks.history`.

Each job in the log has a step, so there are two rows for each. Memory is the highest RSS of any of the worker's
processes, as Linux records it. Run it on an otherwise idle machine. It exits 1 if a target is missed.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_args

from benchmarks.findings import Finding, report
from benchmarks.transfers import peak_mib, run_grid
from gridconsole.client.accounting import Topic
from tests.ledger.logs import write_sacct
from tests.rig import Console, until

JOBS = 250_000
MANY_JOBS = 1_000_000
DATASET = "bench"


def starts_ms(console: Console, is_over: Callable[[], bool]) -> list[float]:
    """From just before each request to the clock as the job itself first reads it."""
    asked_at = {}
    with console.http() as http:
        while not is_over():
            began = time.time()
            asked_at[http.post("/api/v1/jobs", json={"command": ["date", "+%s.%N"]}).json()["id"]] = began
            time.sleep(0.1)  # The pool is idle again.
    for job_id in asked_at:
        console.admin.wait(job_id)
    return [(float(console.admin.output(job_id)) - began) * 1000 for job_id, began in asked_at.items()]


def import_beside_jobs(console: Console, log: Path, jobs: int) -> tuple[float, list[float]]:
    """The seconds from starting `grid` to the end of the import, and how soon jobs started meanwhile."""
    console.admin.wait(console.admin.submit(["true"]).id)
    began = time.time()
    grid = console.spawn([console.bin / "grid", "history", "import", log, "--dataset", DATASET])
    waits_ms = starts_ms(console, lambda: grid.process.poll() is not None)
    if grid.process.returncode or console.admin.dataset(DATASET).jobs != jobs:
        raise RuntimeError(grid.output)
    return until(lambda: console.admin.imports(DATASET).items[0].ended_at).timestamp() - began, waits_ms


def worker_peak_mib(console: Console) -> float:
    return max(peak_mib(each.pid) for each in console.child("launcher worker").children())


def report_findings(console: Console) -> Iterator[Finding]:
    """Each is the whole page, under the slowest of these filters."""
    filters = "", "&queue=gpu", "&step=day&zone=Europe/Berlin&since=2023-12-01"
    with console.http() as http:
        http.get(console.sign_in_link)

        def timed(address: str) -> tuple[float, int]:
            began = time.perf_counter()
            size = len(http.get(address).raise_for_status().content)
            return time.perf_counter() - began, size

        for topic in get_args(Topic):
            runs = [timed(f"/reports?dataset={DATASET}&topic={topic}{more}") for more in filters]
            yield Finding(f"  report on {topic} ({max(size for _, size in runs) // 1024} KiB)", max(runs)[0], "s", 2)
        yield Finding("  `grid report --json`, as a request", timed(f"/api/v1/reports?dataset={DATASET}")[0], "s", 2)


def findings() -> Iterator[Finding]:
    with Console() as console:
        log = write_sacct(console.folder / "jobs.sacct", JOBS)
        seconds, waits_ms = import_beside_jobs(console, log, JOBS)
        yield Finding(f"Import of {JOBS:,} jobs ({log.stat().st_size / 1e6:.0f} MB), with upload", seconds, "s", 30)
        yield Finding(f"  live starts meanwhile, median of {len(waits_ms)}", statistics.median(waits_ms), "ms", 100)
        yield Finding("  99th percentile", statistics.quantiles(waits_ms, n=100, method="inclusive")[-1], "ms", 100)
        yield Finding("  the worker's memory", peak := worker_peak_mib(console), "MiB")
        yield Finding(
            "The same file again", run_grid(console, "history", "import", str(log), f"--dataset={DATASET}")[0], "s"
        )
        for format in ("csv", "swf"):
            options = f"--dataset={DATASET}", f"--output={console.folder / f'out.{format}'}"
            yield Finding(f"Export as {format.upper()}", run_grid(console, "history", "export", *options)[0], "s")
    with Console() as console:
        log = write_sacct(console.folder / "jobs.sacct", MANY_JOBS)
        seconds, waits_ms = import_beside_jobs(console, log, MANY_JOBS)
        yield Finding(f"Import of {MANY_JOBS:,} jobs", seconds, "s")
        slow_ms = statistics.quantiles(waits_ms, n=100, method="inclusive")[-1]
        yield Finding(f"  live starts meanwhile, 99th percentile of {len(waits_ms)}", slow_ms, "ms", 100)
        yield Finding("  the worker's memory", worker_peak_mib(console), "MiB")
        yield Finding(f"  over that for {JOBS:,}", worker_peak_mib(console) / peak, "times", at_most=1.2)
        yield from report_findings(console)


if __name__ == "__main__":
    sys.exit(report(findings()))
