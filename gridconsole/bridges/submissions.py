"""What each scheduler can take of one of our jobs, and that job as a bridge is given it."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from gridconsole import bridge_protocol as wire
from gridconsole.formats.indices import format_indices
from gridconsole.formats.jobfiles import slurm
from gridconsole.formats.jobfiles.reading import JobFileError, Surroundings
from gridconsole.jobfiles.dropped import DroppedFiles
from gridconsole.jobs.models import Dependency, Job
from gridconsole.protocol import Variant

MOST_TASKS_WITH_OWN_FILES = 20_000
Lack = tuple[str, object, str]  # A field, whether the job uses it, and what to do instead.
_FILES = ("stdin", "stdout", "stderr", "inputs", "outputs")


def left_to_script(job: Job) -> list[str] | None:
    """Slurm reads a script of its own for itself, so that directives which we pass over still count.

    These are the fields that nothing has overridden since we read it. None if it is not such a script.
    """
    if job.pool.kind != "slurm" or job.staged.dialect != "slurm" or not job.script:
        return None
    try:
        said = slurm.read(job.script, Surroundings(DroppedFiles({}, ""), job.name)).steps[0].job
    except JobFileError:
        return []
    blank, staged = Job(), job.staging
    alike = {
        **{name: getattr(job, name) == said.get(name, getattr(blank, name)) for name in _ASKED},
        **{name: staged.get(name, "") == said.get(name, "") for name in ("stdin", "stdout", "stderr", "append")},
    }
    alike["cpus"] &= alike["nodes"]
    alike["gpus"] &= alike["gpu_model"]
    alike["stdout"] &= alike["stderr"]
    return ["time_warning", *(name for name, is_alike in alike.items() if is_alike)]


_ASKED = (
    *("queue", "nodes", "cpus", "memory_mb", "disk_mb", "gpus", "gpu_model", "time_limit_s", "priority", "resources"),
    *("exclusive", "rerunnable", "requirements", "rank", "same"),
)


def lacks(job: Job, waits: Sequence[Dependency], groups: Sequence[dict[str, Any]]) -> dict[str, str]:
    """By field, what to do instead."""
    own = _slurm_lacks if job.pool.kind == "slurm" else _htcondor_lacks
    found = [*_both_lack(job, groups), *own(job, waits, groups)]
    return {field: advice for field, is_used, advice in found if is_used}


def _both_lack(job: Job, groups: Sequence[dict[str, Any]]) -> Iterator[Lack]:
    staged = job.staged
    yield "packages", staged.packages, "Send the files as inputs, or use a shared folder"
    yield "workers", staged.workers, "Use a native pool, which can borrow this one's machines"
    yield "terminal", staged.terminal, "Use the scheduler's own interactive jobs"
    yield "tethered", job.tethered and not job.serves, ""
    yield "takes", staged.takes, ""
    yield "checkpoint", staged.checkpoint, ""
    yield "image", job.image, "Start the container in the job's script"
    yield "os", job.os == "windows", ""
    yield "deadline", job.deadline, ""
    yield "gpus_optional", job.gpus_optional, ""
    yield "groups", any(each.get("cwd") or each.get("takes") for each in groups), "Give every task the same folder"
    inputs = {(each["path"], each["digest"]) for holder in (job.staging, *groups) for each in holder.get("inputs", ())}
    yield "inputs", len(inputs) > len(dict(inputs)), "Give different files different names, since they share a folder"


def _slurm_lacks(job: Job, waits: Sequence[Dependency], groups: Sequence[dict[str, Any]]) -> Iterator[Lack]:
    in_script = left_to_script(job) or ()
    for field in ("requirements", "rank", "same"):
        yield field, getattr(job, field) and field not in in_script, "Submit a script with #SBATCH --constraint"
    yield "priority", job.priority > 0 and "priority" not in in_script, "Lower that of your other jobs"
    for field in ("attributes", "periodic_hold", "periodic_release", "periodic_remove", "retries"):
        yield field, getattr(job, field), ""
    yield "gpu_memory_mb", job.gpu_memory_mb, "Name the GPU's model"
    yield "groups", any(name in each for each in groups for name in _FILES[:3]), "Use %{task} in the files' names"
    elsewhere = Job.objects.filter(id__in=[each.upstream_id for each in waits]).exclude(pool=job.pool)
    yield "after", waits and elsewhere.exists(), "Wait only for jobs of the same pool, by their ids in this console"
    yield "after", any(each.by_task and each.when != "succeeded" for each in waits), "Wait for each task's success"


def _htcondor_lacks(job: Job, waits: Sequence[Dependency], groups: Sequence[dict[str, Any]]) -> Iterator[Lack]:
    yield "queue", job.queue, "Leave it out: it has no queues"
    yield "nodes", job.nodes > 1, ""
    yield "exclusive", job.exclusive, "Ask for all of a machine's cores"
    yield "indices", job.indices, "Number the tasks from 0"
    yield "after", waits, "Use DAGMan on the front end"
    yield "time_warning", job.staged.time_warning, ""
    is_listed = any(name in each for each in groups for name in _FILES)
    advice = f"Give at most {MOST_TASKS_WITH_OWN_FILES:,} tasks files of their own"
    yield "groups", is_listed and job.task_count > MOST_TASKS_WITH_OWN_FILES, advice


def _whole_model(job: Job) -> str:
    """Any part of a model's name will do here, but Slurm wants all of it."""
    if not job.gpu_model or job.pool.kind != "slurm":
        return job.gpu_model
    models = {each["model"] for devices in job.pool.nodes.values_list("devices", flat=True) for each in devices}
    fitting = [each for each in models if job.gpu_model.lower() in each.lower()]
    return fitting[0] if len(fitting) == 1 else job.gpu_model


def describe(job: Job, details: dict[str, Any]) -> wire.Submission | None:
    """None while a job that it waits for has no id there yet."""
    waits = job.dependencies.order_by("id").values_list("upstream__outside_id", "when", "by_task", "task")
    if not all(key for key, *_ in waits):
        return None
    groups = job.groups.order_by("first").values_list("first", "variant") if job.staged.has_groups else ()
    derived = {
        **details,
        "indices": format_indices(job.runs) if job.indices or job.task_count > 1 else "",
        "start_after": job.start_after and job.start_after.timestamp(),
        "after": [wire.Wait(*each) for each in waits],  # type: ignore[arg-type]
        "gpu_model": _whole_model(job),
        "staging": job.staged,
        "groups": [(first, msgspec.convert(variant, Variant)) for first, variant in groups],
    }
    return wire.Submission(
        **{name: derived[name] if name in derived else getattr(job, name) for name in wire.Submission.__struct_fields__}
    )
