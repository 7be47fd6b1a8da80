"""Our expressions, as they must be written in HTCondor's START.

Here `Cpus` is all that a slot has, and a job always has a `RequestGPUs`. There `Cpus` is what is left, and an
attribute for GPUs is missing where there are none.
"""

import re
from typing import Literal

from gridconsole import classad
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES

Of = Literal["node", "slot", "job"]  # What `MY` is, in the expression.
_OF_JOBS, _OF_NODES = ({name.lower() for name in names} for names in (JOB_ATTRIBUTES, NODE_ATTRIBUTES))
_OF_NODES -= {"keyboardidle"}  # HTCondor has it, by the same name.
_OWNER_LOAD = "(MY.TotalLoadAvg - MY.TotalCondorLoadAvg)"
_SIZES = {"cpus": "Cpus", "memory": "Memory", "gpus": "GPUs"}
_REFERENCE = re.compile(r"(?:\w+\s*\.\s*)?(\w+)")


def for_start(text: str, of: Of) -> str:
    try:
        references = classad.parse(text).references
    except classad.ExpressionError:  # It has outgrown the limits in being written out, so no START can hold it.
        return text
    for reference in sorted(references, key=lambda each: -each.column):
        found = _REFERENCE.match(text, reference.column - 1)
        if found and found[1] == reference.name:
            text = text[: found.start()] + _renamed(reference, of) + text[found.end() :]
    return text


def _renamed(reference: classad.Reference, of: Of) -> str:
    name, key = reference.name, reference.name.lower()
    if reference.scope:
        is_the_jobs = (reference.scope == "my") == (of == "job")
    elif key in _OF_JOBS or key in _OF_NODES:
        is_the_jobs = key in _OF_JOBS
    else:
        return name
    if is_the_jobs:
        return "(TARGET.RequestGPUs ?: 0)" if key == "requestgpus" else f"TARGET.{name}"
    if key == "ownerload":
        return _OWNER_LOAD
    if size := _SIZES.get(key):
        whole = f"MY.Total{size}"
        amount = whole if of == "node" else f"ifThenElse(MY.DynamicSlot =?= true, {whole}, MY.TotalSlot{size})"
        return f"({amount} ?: 0)" if key == "gpus" else amount
    return "(MY.TotalGPUs ?: 0)" if key == "totalgpus" else f"MY.{name}"
