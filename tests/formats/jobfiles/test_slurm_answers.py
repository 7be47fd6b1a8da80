"""Against what Slurm 22.05.8 did with the same lines, on four nodes of 64 cores and 8 GPUs that gave 10 MiB a core."""

import json
import posixpath
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gridconsole.formats.jobfiles import slurm
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.formats.jobfiles.slurm.times import moment
from gridconsole.formats.placeholders import fill
from gridconsole.formats.quantities import parse_duration_s, parse_size_mb
from tests.formats.jobfiles.batch_scripts import around, indices_of, job_of

ANSWERS = {
    " ".join(answer["lines"]): answer
    for answer in map(json.loads, Path(__file__).with_name("sbatch_answers.jsonl").read_text().splitlines())
}
RECORDED_VARIABLES = re.compile(
    "SLURM_(JOB_NAME|NTASKS.*|NPROCS|NNODES|CPUS_PER_.*|GPUS|GPUS_PER_.*|MEM_PER_.*|ARRAY_TASK_(COUNT|MIN|MAX|STEP)"
    "|OPEN_MODE|EXPORT_ENV|OVERCOMMIT)|NEW|CARRIED|OTHER"
)
REFUSED_ONLY_HERE = {"--gres=gpu:a100:1,gpu:t4:1", "-w n2 -N 2"}
# The console itself refuses the first, as a licence that it lacks. The others have a plain meaning.
REFUSED_ONLY_THERE = {"-L matlab*2", "-w n[1-3] -N 1", "--gpus-per-task=1", "-J a\\ b"}
# Slurm can give a job's nodes different amounts. These are the cores and GPUs of each node here.
EVENED_OUT = {"-N 2 -n 5": (3, 0), "-N 2-4 -n 3": (2, 0), "-G 4 -N 2": (1, 2)}


def read(answer):
    script = "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in answer["lines"]) + "true\n"
    return job_of(slurm.read(script, around(CARRIED="yes", OTHER="too")))


def refused(name):
    return name in REFUSED_ONLY_HERE or ("refused" in ANSWERS[name] and name not in REFUSED_ONLY_THERE)


@pytest.mark.parametrize("name", list(filter(refused, ANSWERS)))
def test_refuses_what_sbatch_refused_and_gives_the_line(name):
    with pytest.raises(JobFileError, match=r"^line [23]: "):
        read(ANSWERS[name])


@pytest.mark.parametrize("name", [name for name in ANSWERS if not refused(name) and "refused" not in ANSWERS[name]])
def test_reads_it_as_sbatch_did(name):
    want = ANSWERS[name]
    job = read(want)

    limit_s = None if want["TimeLimit"] == "UNLIMITED" else parse_duration_s(want["TimeLimit"])
    assert job.get("time_limit_s") == limit_s
    assert job.get("rerunnable", True) == want["Requeue"]
    assert indices_of(job) == want["indices"]
    assert {name: value for name, value in job["env"].items() if RECORDED_VARIABLES.fullmatch(name)} == want["env"]
    assert files_made(job, want["id"]) == want["files"]
    if job.get("exclusive"):
        assert want["cpu"] == 64 * job["nodes"] or want["mem"] == "4000000M"
        return
    assert (job["cpus"], job.get("gpus", 0)) == EVENED_OUT.get(name, (want["cpu"] / job["nodes"], want["gpus"]))
    assert (job.get("memory_mb", 0) * job["nodes"] or 10 * want["cpu"]) == parse_size_mb(want["mem"])


def files_made(job, job_id):
    paths = {
        fill(posixpath.join(job["cwd"], job[stream]), {"job": job_id, "task": index, "user": "root", "node": "vm"})
        for index in indices_of(job) or [0]
        for stream in ("stdout", "stderr")
    }
    return sorted(path.removeprefix("/data/ada/") for path in paths - {"/dev/null"})


@pytest.mark.parametrize(
    ("text", "eligible"),
    [
        ("16:00", "2026-12-26T16:00"),
        ("09:00", "2026-12-27T09:00"),
        ("4:30PM", "2026-12-26T16:30"),
        ("noon", "2026-12-27T12:00"),
        ("midnight", "2026-12-27T00:00"),
        ("teatime", "2026-12-26T16:00"),
        ("tomorrow", "2026-12-27T00:00"),
        ("tomorrow 09:00", "2026-12-27T09:00"),
        ("now+1hour", "2026-12-26T14:50"),
        ("now+90", "2026-12-26T13:51:30"),
        ("now+2days", "2026-12-28T13:50"),
        ("2030-01-20", "2030-01-20T00:00"),
        ("2030-01-20T12:34:56", "2030-01-20T12:34:56"),
        ("01/20/30", "2030-01-20T00:00"),
        ("01/20", "2027-01-20T00:00"),
        ("12/31", "2026-12-31T00:00"),
        ("013030", "2030-01-30T00:00"),
        ("01/20/30-08:15", "2030-01-20T08:15"),
    ],
)
def test_begins_when_sbatch_would(text, eligible):
    assert moment(text, datetime(2026, 12, 26, 13, 50, tzinfo=UTC)) == datetime.fromisoformat(f"{eligible}Z")
