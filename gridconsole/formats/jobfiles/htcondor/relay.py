"""Files that pass from one node of a DAG to the next.

DAGMan submits a node once its parents have ended, so its inputs are as they left them. Here the whole graph is
submitted at once, so a child takes each of its inputs afresh as it starts.
"""

from typing import Any

from gridconsole.formats.jobfiles.htcondor import late
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.makers import Makers

Fields = dict[str, Any]
_NAMING_INPUTS = ("transfer_input_files", "input", "executable")


def relayed(task: Description, job: Fields, makers: Makers) -> Fields:
    """Inputs that exist are still sent, for a node that cannot reach them, but not files that an ancestor remakes."""
    kind_of = task.surroundings.files.kind_of
    unclaimed = [each for each in job["inputs"] if not makers.of(each["source"]) or kind_of(each["source"]) == "folder"]
    sent = [each for each in unclaimed if kind_of(each["source"])]
    if sent != unclaimed and not task.surroundings.folder.startswith("/"):
        source = next(each["source"] for each in unclaimed if each not in sent)
        task.warn(_named_by(task), f"{source} was not given, so an earlier node must make it")
    takes = [each | {name: late.with_placeholders(each[name]) for name in ("source", "path")} for each in job["inputs"]]
    is_stdin_taken = any(each["path"] == job["stdin"] for each in job["inputs"])
    stdin = f"{late.SCRATCH}/{job['stdin']}" if is_stdin_taken and job.get("cwd") else job["stdin"]
    return {"inputs": sent, "takes": takes, "stdin": stdin}


def check_without_folder(task: Description, job: Fields, makers: Makers) -> None:
    """For a node in a folder of its own, as from a browser. Results have no place to be filed under but their names."""
    for each in job["inputs"]:
        if maker := makers.of(each["source"]):
            reason = f"node {maker} makes {each['source']}, which can pass only through a folder to run in. Give one"
            raise task.refusal(_named_by(task), reason)
    if any("executable" not in each for each in job["inputs"]):
        task.warn(_named_by(task), "with no folder to run in, nothing that a parent makes reaches this job")


def _named_by(task: Description) -> str:
    return next(filter(task.text, _NAMING_INPUTS))
