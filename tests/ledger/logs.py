"""A made-up Slurm log of any length. The benchmark uses it too."""

import random
import time
from collections.abc import Iterator
from pathlib import Path

HEADER = (
    "JobID|JobName|Cluster|User|Account|Partition|State|ExitCode|Submit|Eligible|Start|End|Elapsed|Suspended"
    "|Timelimit|NNodes|NCPUS|ReqTRES|AllocTRES|TotalCPU|MaxRSS"
)
_FIRST_AT = 1_700_000_000
_ENDINGS = ["COMPLETED|0:0"] * 16 + ["FAILED|1:0", "FAILED|2:0", "TIMEOUT|0:15", "CANCELLED by 1001|0:15"]


def write_sacct(path: Path, jobs: int) -> Path:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in _lines(jobs))
    return path


def _lines(jobs: int) -> Iterator[str]:
    """Each job is followed by its batch step."""
    chance, submitted = random.Random(7), _FIRST_AT
    yield HEADER
    for job in range(1, jobs + 1):
        submitted += chance.randrange(120)
        started, run_s = submitted + int(chance.expovariate(1 / 1800)), 1 + int(chance.lognormvariate(6.5, 1.8)) % 86400
        user, cpus, gpus = chance.randrange(400), 2 ** chance.randrange(9), chance.choice((0, 0, 0, 0, 1, 4))
        nodes, queue, ending = (
            -(-cpus // 64),
            "gpu" if gpus else chance.choice(("short", "normal")),
            chance.choice(_ENDINGS),
        )
        held = f"billing={cpus},cpu={cpus},{f'gres/gpu={gpus},' if gpus else ''}mem={2 * cpus}G,node={nodes}"
        times = "|".join([*map(_clock, (submitted, submitted, started, started + run_s)), _span(run_s), "00:00:00"])
        limit, used = _span(3600 * (run_s // 3600 + chance.randint(1, 12))), _span(int(run_s * cpus * chance.random()))
        who = f"run-{chance.randrange(100_000)}|alpha|user{user}|project{user % 60}|{queue}"
        yield f"{job}|{who}|{ending}|{times}|{limit}|{nodes}|{cpus}|{held}|{held}|{used}|"
        step = f"{job}.batch|batch|alpha||project{user % 60}||{ending}|{times}||1|{min(cpus, 64)}||{held}"
        yield f"{step}|{used}|{chance.randrange(2_000_000)}K"


def _clock(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))


def _span(seconds: int) -> str:
    days = f"{seconds // 86400}-" if seconds >= 86400 else ""
    return days + time.strftime("%H:%M:%S", time.gmtime(seconds))
