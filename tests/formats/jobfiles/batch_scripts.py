"""What the tests of `#SBATCH` and `#PBS` scripts share."""

import json
from pathlib import Path

import pytest

from gridconsole import classad
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import JobFileError, Surroundings
from gridconsole.jobs.requests import JobRequest

CASES = Path(__file__).with_name("cases")


class Files:
    def __init__(self, contents=None):
        self._contents = contents or {}

    def read(self, path):
        if path not in self._contents:
            raise FileNotFoundError(2, "No such file or directory")
        return self._contents[path]

    def kind_of(self, path):
        return "folder" if f"{path}/" in self._contents else None


def around(*, files=None, folder="/data/ada", file_name="runs/job.sh", **env):
    return Surroundings(Files(files), file_name, folder, env, "ada", "login1")


def job_of(reading):
    """Its one job, which the console must accept."""
    (step,) = reading.steps
    JobRequest.model_validate(step.job)
    return step.job


def indices_of(job):
    return [index for run in parse_indices(job["indices"]) for index in run] if "indices" in job else []


def suits(job, **attributes):
    node = {name.lower(): value for name, value in attributes.items()}
    return classad.parse(job["requirements"]).evaluate(classad.EMPTY, node) is True


def cases(letter):
    return [path for path in sorted(CASES.glob(f"{letter}[0-9]*")) if path.suffix != ".json"]


def check_case(reader, path, data):
    want = json.loads(path.with_suffix(".want.json").read_text())
    text = detect.decoded(data)
    assert reader.looks_like(text)
    if "refused" in want:
        with pytest.raises(JobFileError, match=f"(?i)^line [0-9]+: .*{want['refused']}"):
            reader.read(text, around())
        return
    reading = reader.read(text, around())
    job = job_of(reading)
    got = job | {"format": reading.format, "indices": indices_of(job), "task_count": len(indices_of(job)) or 1}
    assert {key: got.get(key) for key in want} == want


SAVED_AS = {
    "plain": lambda data: data,
    "windows": lambda data: b"\xef\xbb\xbf" + data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "spaced": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b" \t\n\n").replace(b" -", b"\t-"),
}
