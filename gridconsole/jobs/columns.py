"""Turning what a request asks for into the values of a job's columns."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from gridconsole.formats import windows
from gridconsole.jobs.models import Job, summarise
from gridconsole.ui.refusals import Refusal

_ANY_GPU = {"gpu_model": "", "gpu_memory_mb": None, "gpus_optional": False}
_PLAIN: dict[str, Any] = {"os": "", "image": "", "nodes": 1}
GPU_FIELDS = frozenset({"gpus", *_ANY_GPU})


def as_columns(fields: dict[str, Any], edited: Job | None = None) -> dict[str, Any]:
    if fields.keys() & {"command", "script"}:
        command, script = fields.get("command") or [], fields.get("script") or ""
        if bool(command) == bool(script):
            raise Refusal({"command": "give a command or a script, not both" if command else "is required"})
        fields |= {"command": command, "script": script, "summary": summarise(command, script)}
    fields |= {name: fields[name] or "" for name in fields.keys() & {"cwd", "queue"}}
    if fields.keys() & GPU_FIELDS:
        fields |= _gpu_columns(fields, edited)
    if fields.get("nodes", edited.nodes if edited else 1) > 1 and fields.get(
        "gpus_optional", edited and edited.gpus_optional
    ):
        raise Refusal({"gpus_optional": "is for a job on one node, since all of a task's nodes get the same"})
    fields |= _system_columns(fields, edited)
    deadline = fields.get("deadline")
    if deadline and deadline <= timezone.now() and not (edited and edited.deadline == deadline):
        raise Refusal({"deadline": "has already passed"})
    return fields


def _system_columns(fields: dict[str, Any], edited: Job | None) -> dict[str, Any]:
    before = {name: getattr(edited, name) for name in _PLAIN} if edited else _PLAIN
    system, image, nodes = (fields.get(name, value) for name, value in before.items())
    if image and nodes > 1:
        raise Refusal({"image": "is for a job on one node. For MPI, have mpirun start the container on each"})
    if not (system or image) and windows.is_implied(fields.get("command", []), fields.get("script", "")):
        system = "windows"
    if system == "windows" and (image or nodes > 1):
        raise Refusal({"os": f"Windows nodes do not run {'container images' if image else 'multi-node jobs'}"})
    return {"os": system} if system else {}


def as_details(columns: dict[str, Any]) -> dict[str, Any]:
    """For an intent, which is stored as JSON. The ORM reads a time back from its text."""
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in columns.items()}


def _gpu_columns(fields: dict[str, Any], edited: Job | None) -> dict[str, Any]:
    """Describing a GPU asks for one. Asking for none drops the description that the job had."""
    before = {name: getattr(edited, name) for name in _ANY_GPU} if edited else _ANY_GPU
    described = {name: fields.get(name, before[name]) for name in _ANY_GPU}
    if fields.get("gpus") == 0:
        if anew := [name for name, value in described.items() if value and value != before[name]]:
            raise Refusal(dict.fromkeys(anew, "is for a job with GPUs, and this one asks for 0"))
        return {"gpus": 0, **_ANY_GPU}
    count = fields.get("gpus", edited.gpus if edited else None)
    return {"gpus": count or int(any(described.values())), **described}
