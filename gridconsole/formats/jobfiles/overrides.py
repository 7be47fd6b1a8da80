"""Reading a job file with options that override it. They are fields of `POST /jobs`."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from gridconsole.formats.indices import format_indices
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import Format, JobFileError, Reading, Surroundings
from gridconsole.formats.placeholders import placeholder
from gridconsole.formats.request_words import runs_of

Fields = dict[str, Any]

# A file's reader is told of these as well, so that its macros, variables and file names agree with them.
_IN_OWN_WORDS: dict[str, dict[str, str]] = {
    "htcondor": {
        "name": "batch_name = {}",
        "cpus": "request_cpus = {}",
        "memory_mb": "request_memory = {}",
        "gpus": "request_gpus = {}",
    },
    "slurm": {
        "name": "--job-name={}",
        "queue": "--partition={}",
        "project": "--account={}",
        "nodes": "--nodes={}",
        "memory_mb": "--mem={}",
        "indices": "--array={}",
    },
    "pbs": {"name": "-N{}", "queue": "-q{}", "indices": "-t{}"},
}
_DISPLACES = {"task_count": "indices", "indices": "task_count", "pool": "pools", "pools": "pool"}
_ADDED_TO = ("after", "inputs", "takes", "outputs", "packages")
_FOR_EACH_GROUP = frozenset({"cwd", "stdin", "stdout", "stderr", "results_to"})
_SUBMIT_FOLDER_VARIABLES = ("SLURM_SUBMIT_DIR", "PBS_O_WORKDIR")
_GPU_DESCRIPTION = ("gpu_model", "gpu_memory_mb", "gpus_optional")


def read_with(
    data: bytes,
    surroundings: Surroundings,
    overrides: Mapping[str, Any],
    *,
    arguments: Sequence[str] = (),
    as_format: Format | None = None,
) -> Reading:
    surroundings.allowance.spend(operations=data.count(b"\n") + len(data) // 10, length=len(data))
    kind = as_format or detect.format_of(detect.decoded(data))
    told = {**overrides, "indices": format_indices(runs_of(overrides)) if _sets_tasks(overrides) else None}
    options = [words.format(told[name]) for name, words in _IN_OWN_WORDS.get(kind, {}).items() if told.get(name)]
    read = functools.partial(
        detect.read, data, surroundings, arguments=arguments, as_format=as_format if kind == "script" else kind
    )
    reading = read(options=options)
    if kind == "slurm" and (cpus := overrides.get("cpus")):  # Ours are for a node, and Slurm's for each process on it.
        job = reading.steps[0].job
        ranks = job["env"].get("SLURM_NTASKS", "")
        processes = math.ceil(int(ranks) / job.get("nodes", 1)) if ranks.isdecimal() else 1
        reading = read(options=[*options, f"--cpus-per-task={max(1, cpus // max(1, processes))}"])
    return overridden(reading, overrides)


def _sets_tasks(overrides: Mapping[str, Any]) -> bool:
    return bool(overrides.keys() & {"task_count", "indices"})


def overridden(reading: Reading, overrides: Mapping[str, Any]) -> Reading:
    """Changes every step, except that a graph takes the name itself, and only its first steps wait for other jobs."""
    overrides = dict(overrides)
    if reading.format in ("dagman", "workflow"):
        reading.name = overrides.pop("name", reading.name)
    if _sets_tasks(overrides) and (len(reading.steps) > 1 or reading.steps[0].job.get("groups")):
        raise JobFileError("the file lists its own tasks, so their number and indices cannot be overridden")
    for step in reading.steps:
        unwanted = ("after", "after_any") if step.after else ()
        _apply(step.job, {name: value for name, value in overrides.items() if name not in unwanted})
    return reading


def merged_attributes(before: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """A later one replaces an earlier of the same name, in any letter case. An empty one only removes it."""
    latest = {name.lower(): (name, text) for name, text in (*before.items(), *given.items())}
    return {name: text for name, text in latest.values() if text}


def _apply(job: Fields, overrides: Fields) -> None:
    before = dict(job)
    for name in overrides.keys() & _DISPLACES:
        job.pop(_DISPLACES[name], None)
    if overrides.get("gpus") == 0:
        for name in _GPU_DESCRIPTION:
            job.pop(name, None)
    job |= {
        name: _combined(name, before[name], value) if before.get(name) else value for name, value in overrides.items()
    }
    if job.get("checkpoint") and not job["checkpoint"].get("files"):
        raise JobFileError("a checkpoint's signal, grace period and exit code need files to save")
    for group in job.get("groups", ()):
        _apply_to_group(group, overrides)
    if job.get("dialect"):
        job["env"] = job.get("env", {}) | _variables_to_match(job, overrides) | overrides.get("env", {})
    if "cwd" in overrides and not job["cwd"] and before.get("cwd") and not job.get("results_to"):
        job["results_to"] = before["cwd"]  # Or its output files would be deleted with scratch.


def _combined(name: str, before: Any, given: Any) -> Any:
    if name in _ADDED_TO:
        return [*before, *given]
    if name == "attributes":
        return merged_attributes(before, given)
    if name == "resources":
        return {each.lower(): count for each, count in (*before.items(), *given.items())}
    return before | given if name in ("env", "checkpoint") else given


def _apply_to_group(group: Fields, overrides: Fields) -> None:
    for name in overrides.keys() & _FOR_EACH_GROUP:
        group.pop(name, None)
    if group.get("env") and "env" in overrides:
        group["env"] = {name: value for name, value in group["env"].items() if name not in overrides["env"]}
    if group.get("outputs") is not None and "outputs" in overrides:
        group["outputs"] = [*group["outputs"], *overrides["outputs"]]


def _variables_to_match(job: Fields, overrides: Fields) -> dict[str, str]:
    """New values for those of its scheduler's variables that the script would otherwise find untrue."""
    env, values = job.get("env", {}), dict[str, str]()
    if cpus := overrides.get("cpus"):
        values |= {"NCPUS": str(cpus), "PBS_NUM_PPN": str(cpus), "PBS_NP": str(cpus * job.get("nodes", 1))}
    if any(each["path"] == "." for each in overrides.get("inputs", ())) and job.get("placeholders"):
        values |= dict.fromkeys(_SUBMIT_FOLDER_VARIABLES, placeholder("scratch"))
    return {name: value for name, value in values.items() if name in env}
