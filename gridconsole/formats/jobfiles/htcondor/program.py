"""A task's arguments and variables."""

import re
from fnmatch import fnmatchcase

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
    task.macros.budget.spend(len(patterns) * len(task.surroundings.env) // 10)
    return {
        name: escaped(value)
        for name, value in task.surroundings.env.items()
        if any(fnmatchcase(name.upper(), each) for each in wanted)
        and not any(fnmatchcase(name.upper(), each) for each in refused)
    }


def own_variables(task: Description) -> dict[str, str]:
    def parse(text: str) -> dict[str, str]:
        return {late.known_now(name): late.with_placeholders(value) for name, value in split_environment(text).items()}

    return task.get("environment", parse) or {}
