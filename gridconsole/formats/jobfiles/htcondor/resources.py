"""What a task asks of a node, and the attributes that its file gives it."""

import functools
import math
import re
from fractions import Fraction
from typing import Any

from gridconsole import classad
from gridconsole.formats.attributes import JOB_ATTRIBUTES, checked_attributes
from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.commands import COMMANDS_AS_ATTRIBUTES
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.quoting import unquoted
from gridconsole.formats.resources import parse_resources

_KIB, _MIB = 1024, 1024**2
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*(?:([kmgt])(?:i?b)?)?", re.IGNORECASE)
_STANDARD = ("request_cpus", "request_memory", "request_disk", "request_gpus")
_BEFORE_IT_RUNS = dict.fromkeys(("numjobstarts", "numshadowstarts", "jobruncount", "numjobcompletions", "numholds"), 0)
_CAPABILITY_BOUNDS = {"gpus_minimum_capability": ">=", "gpus_maximum_capability": "<="}
_GPU_PROPERTIES = ("capability", "devicename", "globalmemorymb")


def read_resources(task: Description) -> dict[str, Any]:
    attributes = _attributes(task)
    ad: dict[str, Any] = {name.lower(): classad.parse(text) for name, text in attributes.items()}
    cpus = ad["requestcpus"] = _amount(task, "request_cpus", ad) or 1
    gpus = ad["requestgpus"] = _amount(task, "request_gpus", ad)
    memory_mb = ad["requestmemory"] = _amount(task, "request_memory", ad, _MIB)
    job = {
        "attributes": attributes,
        "cpus": cpus,
        "gpus": gpus,
        "memory_mb": memory_mb,
        "disk_mb": math.ceil(_amount(task, "request_disk", ad, _KIB) / 1024),
        "resources": _counted(task, ad),
        "rank": _expression(task, "rank"),
    }
    requirements: list[str | None] = [_expression(task, "requirements")]
    if gpus:
        job["gpu_memory_mb"] = _amount(task, "gpus_minimum_memory", ad, _MIB)
        requirements += _of_gpus(task)
    for command in () if gpus else ("require_gpus", "gpus_minimum_memory", *_CAPABILITY_BOUNDS):
        if task.text(command):
            task.ignore(command, "no GPU is asked for. Add request_gpus")
    asked = [each for each in requirements if each]
    job["requirements"] = asked[0] if len(asked) == 1 else " && ".join(f"({each})" for each in asked)
    return {name: value for name, value in job.items() if value}


def _expression(task: Description, command: str) -> str:
    return expression.text if (expression := task.expression(command)) else ""


def _attributes(task: Description) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for key in task.keys_starting("my."):
        if key not in COMMANDS_AS_ATTRIBUTES and (text := _expression(task, key)):
            attributes[task.setting(key).name[3 - len(key) :]] = text
            task.macros.budget.spend(len(attributes) // 4)
            try:
                checked_attributes(attributes, JOB_ATTRIBUTES)
            except ValueError as error:
                raise task.refusal(key, str(error)) from None
    return attributes


def _amount(task: Description, command: str, ad: dict[str, Any], unit: int = 0) -> int:
    """0 if it is not asked for. `unit` is the bytes in a size that names no unit, and in the answer."""

    def parse(text: str) -> int:
        if unit and (size := _SIZE.fullmatch(text)):
            scale = 1024 ** ("kmgt".index(size[2].lower()) + 1) if size[2] else unit
            return math.ceil(Fraction(size[1]) * scale / unit)
        if text.lower() == "undefined":
            return 0
        task.macros.budget.compile(text)
        if (amount := math.ceil(expressions.number(text, _BEFORE_IT_RUNS | ad))) < 0:
            raise ValueError("cannot be negative")
        if expressions.parsed(text).reads - ad.keys():
            task.warn(command, "it is worked out once, before the job runs, and every attempt gets that amount")
        return amount

    return task.get(command, parse) or 0


def _counted(task: Description, ad: dict[str, Any]) -> dict[str, int]:
    counts = task.get("concurrency_limits", lambda text: parse_resources(unquoted(late.known_now(text)))) or {}
    for key in task.keys_starting("request_"):
        if key not in _STANDARD and (count := _amount(task, key, ad)):
            counts[key.removeprefix("request_")] = count
    return counts


def _of_gpus(task: Description) -> list[str | None]:
    bounds = [task.get(command, functools.partial(_bound, sign)) for command, sign in _CAPABILITY_BOUNDS.items()]
    return [*bounds, _about_the_slot(task)]


def _bound(sign: str, text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,3})?", late.known_now(text)):
        raise ValueError("must be a number such as 7.5")
    return f"TARGET.GPUs_Capability {sign} {text}"


def _about_the_slot(task: Description) -> str:
    """`require_gpus` names a GPU's properties, which a slot here gives for all of its GPUs together."""
    if not (expression := task.expression("require_gpus")):
        return ""
    if unknown := sorted(expression.reads - set(_GPU_PROPERTIES)):
        reason = f"it reads {unknown[0]}, and only Capability, DeviceName and GlobalMemoryMb are known"
        raise task.refusal("require_gpus", reason)
    return re.sub(
        rf'("(?:\\.|[^"\\])*")|\b(?:(?:MY|TARGET)\.)?({"|".join(_GPU_PROPERTIES)})\b',
        lambda found: found[1] or f"TARGET.GPUs_{found[2]}",
        expression.text,
        flags=re.IGNORECASE,
    )
