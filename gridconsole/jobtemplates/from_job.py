"""The request that a job could have been submitted with, less what belongs to that one run."""

from collections.abc import Collection
from typing import Any

from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.jobs import repeating
from gridconsole.jobs.models import Job
from gridconsole.jobs.requests import JobRequest
from gridconsole.packages.models import Package

_COLUMNS = (
    *("name", "command", "script", "cpus", "gpu_model", "gpus_optional", "exclusive", "nodes", "same", "resources"),
    *("max_running", "retries", "rerunnable", "priority", "requirements", "rank", "attributes", "cwd", "cwd_fallback"),
    *("umask", "pools", "notify", "periodic_hold", "periodic_release", "periodic_remove", "os", "image"),
)
_SIZES = ("memory_mb", "disk_mb", "gpu_memory_mb")
# Readers of job files set these, and they say nothing of the submitter's secrets.
_DESCRIBING_THE_JOB = (
    *("SLURM_ARRAY_", "SLURM_JOB_", "SLURM_JOBID", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES", "SLURM_CPUS_"),
    *("SLURM_TASKS_", "SLURM_MEM_", "SLURM_GPUS", "SLURM_SUBMIT_", "SLURM_OVERCOMMIT", "SLURM_OPEN_MODE"),
    *("PBS_JOB", "PBS_ARRAY", "PBS_NUM_", "PBS_NP", "PBS_O_", "PBS_SERVER"),
)
_ALSO_DESCRIBING_IT = ("ENVIRONMENT", "NCPUS", "OMP_NUM_THREADS")


def request_of(job: Job, keep_env: Collection[str] = ()) -> dict[str, Any]:
    fields = {name: getattr(job, name) for name in _COLUMNS}
    fields |= {name: exact_size_mb(size) for name in _SIZES if (size := getattr(job, name))}
    fields |= {name: value for name, value in job.staging.items() if name not in ("inputs", "has_groups")}
    fields |= {"indices": job.indices} if job.indices else {"task_count": job.tasks_in_a_copy}
    fields |= {
        "gpus": job.gpus or None,
        "time_limit_s": job.time_limit_s and exact_duration_s(job.time_limit_s),
        "pool": None if job.pools else job.first_pool,
        "queue": "" if job.former_pools else job.queue,
        "project": job.project and job.project.name,
        "env": {name: value for name, value in job.env.items() if name in keep_env or _describes(job, name)},
        "packages": [_package(each.name, each.version) for each in job.staged.packages],
        "groups": [
            {name: value for name, value in each.items() if name != "inputs"}
            for each in repeating.unshown_fields(job).get("groups", ())
        ],
    }
    return {
        name: value
        for name, value in fields.items()
        if value not in (None, "", [], {}) or name == "notify"  # An empty one asks for no mail.
        if value != JobRequest.model_fields[name].default
    }


def variables_left(job: Job) -> list[str]:
    return sorted(name for name in job.env if not _describes(job, name))


def left_out(job: Job) -> list[str]:
    has_inputs = job.staged.inputs or job.groups.filter(variant__has_key="inputs").exists()
    found = {
        "its input files, which expire (publish them as a package)": has_inputs,
        "the jobs that it waited for": job.dependencies.exists(),
        "its deadline": job.deadline,
        "its start time": job.start_after,
    }
    return [what for what, is_there in found.items() if is_there]


def _describes(job: Job, variable: str) -> bool:
    return bool(job.staged.dialect) and is_set_by_a_reader(variable)


def is_set_by_a_reader(variable: str) -> bool:
    return variable.startswith(_DESCRIBING_THE_JOB) or variable in _ALSO_DESCRIBING_IT


def _package(name: str, version: str) -> str:
    return name if Package.objects.filter(name=name, newest__label=version).exists() else f"{name}@{version}"
