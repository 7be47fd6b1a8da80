"""A task's arguments and variables."""

import fnmatch
import re

from gridconsole.formats.jobfiles.htcondor import late
from gridconsole.formats.jobfiles.htcondor.description import Description
from gridconsole.formats.jobfiles.htcondor.quoting import split_arguments, split_environment, unquoted
from gridconsole.formats.placeholders import escaped


def read_arguments(task: Description) -> list[str]:
    return task.get("arguments", split_arguments) or []


def carried_variables(task: Description) -> dict[str, str]:
    """Those that `getenv` takes from the submitter: all, none, or by patterns, of which `!` marks exceptions."""
    text = task.get("getenv", late.known_now) or "false"
    text = {"true": "*", "yes": "*", "1": "*", "false": "", "no": "", "0": ""}.get(text.lower(), text)
    patterns = re.findall(r"[^\s,;]+", unquoted(text).upper())
    refused = [each[1:] for each in patterns if each.startswith("!")]
    wanted = [each for each in patterns if not each.startswith("!")] or ["*"] * bool(refused)
    if not wanted:
        return {}
    names = {name.upper() for name in task.surroundings.env}
    task.macros.budget.spend(len(patterns) * (1 + len(names) // 4))
    chosen = _matching(names, wanted) - _matching(names, refused)
    return {name: escaped(value) for name, value in task.surroundings.env.items() if name.upper() in chosen}


def _matching(names: set[str], patterns: list[str]) -> set[str]:
    return names if "*" in patterns else {name for each in patterns for name in fnmatch.filter(names, each)}


def own_variables(task: Description) -> dict[str, str]:
    def parse(text: str) -> dict[str, str]:
        return {late.known_now(name): late.with_placeholders(value) for name, value in split_environment(text).items()}

    return task.get("environment", parse) or {}
