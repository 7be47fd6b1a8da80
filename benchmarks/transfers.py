"""A large file's way to a job and back, on a real console: `.venv/bin/python -m benchmarks.transfers [MIB]`.

Memory is each process's highest RSS, as Linux records it.
"""

import filecmp
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.findings import Finding, report
from tests.rig import Console

MIB = 1024**2
SMALL_FILES = 1000


def peak_mib(pid: int) -> float:
    """0 for a process that has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def run_grid(console: Console, *words: str) -> tuple[float, float]:
    """Returns its seconds and its memory."""
    began, peak = time.monotonic(), 0.0
    grid = console.spawn([console.bin / "grid", *words])
    while grid.process.poll() is None:
        peak = max(peak, peak_mib(grid.process.pid))
        time.sleep(0.02)
    if grid.process.returncode:
        raise RuntimeError(grid.output)
    return time.monotonic() - began, peak


def round_trip(console: Console, size_mib: int) -> Iterator[Finding]:
    source, back = console.folder / "large.bin", console.folder / "back"
    with source.open("wb") as file:
        file.writelines(os.urandom(MIB) for _ in range(size_mib))
    processes = {"web": console.child("launcher web").pid, "the agent": console.child("gridagent").pid}
    before = {name: peak_mib(pid) for name, pid in processes.items()}

    seconds, peak = run_grid(console, "submit", f"--input={source}", "--keep=large.bin", "--hold", "--", "true")
    yield Finding(f"grid submit --input of {size_mib:,} MiB", size_mib / seconds, "MiB/s")
    yield Finding("  its memory", peak, "MiB", at_most=100)
    job_id, began = max(job.id for job in console.admin.jobs()), time.monotonic()
    console.admin.release(job_id)
    console.admin.wait(job_id)
    yield Finding("To the node, and back as a result", size_mib / (time.monotonic() - began), "MiB/s")
    seconds, peak = run_grid(console, "fetch", str(job_id), f"--to={back}")
    if not filecmp.cmp(source, back / source.name, shallow=False):
        raise RuntimeError("What came back is not what was sent.")
    yield Finding("grid fetch", size_mib / seconds, "MiB/s")
    yield Finding("  its memory", peak, "MiB", at_most=100)
    for name, pid in processes.items():
        yield Finding(f"Growth in the memory of {name}", peak_mib(pid) - before[name], "MiB", at_most=100)


def findings(size_mib: int) -> Iterator[Finding]:
    with Console() as console:
        yield from round_trip(console, size_mib)
        job = console.admin.submit(script=f"seq {SMALL_FILES} | split -l 1 -a 4", outputs=["x*"])
        console.admin.wait(job.id)
        seconds, _ = run_grid(console, "fetch", str(job.id), f"--to={console.folder / 'small'}")
        yield Finding(f"grid fetch of {SMALL_FILES:,} small files", SMALL_FILES / seconds, "files/s")


if __name__ == "__main__":
    sys.exit(report(findings(int(sys.argv[1]) if sys.argv[1:] else 2048)))
