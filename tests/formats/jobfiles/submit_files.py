"""What the tests of HTCondor submit files and DAGMan files share."""

from gridconsole.formats.jobfiles import dagman, htcondor
from gridconsole.formats.jobfiles.reading import Surroundings
from gridconsole.formats.jobfiles.sources import with_uploads
from gridconsole.formats.jobfiles.summary import tasks_of
from gridconsole.formats.placeholders import fill
from gridconsole.jobfiles.dropped import DroppedFiles
from gridconsole.workflows.planning import plan
from gridconsole.workflows.requests import WorkflowRequest

FOLDER = "/data/ada"


def around(files=None, *, folder=FOLDER, file_name="job.sub", env=None):
    dropped = DroppedFiles({name: text.encode() for name, text in (files or {}).items()}, folder)
    return Surroundings(dropped, file_name, folder, env or {}, "ada", "login1")


def accepted(reading):
    """The console must take every step, as it would be sent."""
    steps = with_uploads(reading.steps, lambda source, path: [{"digest": "0" * 64, "path": path}])
    plan(WorkflowRequest.model_validate({"name": reading.name, "steps": steps}))
    return reading


def read(text, files=None, *, folder=FOLDER, env=None, **options):
    return accepted(htcondor.read(text, around(files, folder=folder, env=env), **options))


def read_dag(text, files=None, *, folder=FOLDER):
    return accepted(dagman.read(text, around(files, folder=folder, file_name="flow.dag")))


def warnings_of(reading):
    return list(map(str, reading.warnings))


def as_they_run(reading):
    """Each task's fields with placeholders filled, in the order of clusters, which count from 1, and of indices."""
    clusters, tasks = {}, []
    for step in reading.steps:
        cluster = clusters.setdefault(step.part_of or step.name, len(clusters) + 1)
        for index, own in tasks_of(step.job):
            task = step.job | own | {"env": step.job.get("env", {}) | own.get("env", {})}
            task["inputs"] = [*step.job.get("inputs", ()), *own.get("inputs", ())]
            task.pop("groups", None)
            values = {"job": cluster, "task": index, "scratch": "/scratch", "node": "n1"}
            tasks.append(_filled(task, values) | {"cluster": cluster, "index": index})
    return sorted(tasks, key=lambda each: (each["cluster"], each["index"]))


def _filled(value, values):
    if isinstance(value, dict):
        return {name: _filled(each, values) for name, each in value.items()}
    if isinstance(value, list):
        return [_filled(each, values) for each in value]
    return fill(value, values) if isinstance(value, str) else value
