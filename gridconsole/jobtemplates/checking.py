"""What is wrong with a template, found when it is saved rather than when somebody runs it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from gridconsole.formats.jobfiles.detect import unread_directive
from gridconsole.jobs.requests import JobRequest
from gridconsole.jobtemplates.filling import MARK, filled, texts
from gridconsole.jobtemplates.parameters import Parameter
from gridconsole.ui.refusals import Refusal

_SHELL = re.compile(r"(ba|da|a|z|k|t?c|fi)?sh")
_CODE_OPTIONS = {
    _SHELL: re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--command"),
    re.compile(r"(python|pypy)[0-9.]*"): re.compile(r"-[a-zA-Z]*c"),
    re.compile(r"perl|ruby|node|R|Rscript|julia|lua|php"): re.compile(r"-[a-zA-Z]*[eE]|--eval|--print"),
    re.compile(r"matlab|octave|php"): re.compile(r"-r|-batch|--eval"),
}
_TAKES_A_VALUE = re.compile(r"[-+][a-z]*[oOWX]")
_SAMPLES = {"text": "1", "integer": "1", "number": "1", "boolean": "false"}
_TYPES_WANTED = {"must be a whole number": "integer", "must be true or false": "boolean"}


def check(job: Mapping[str, Any], parameters: Sequence[Parameter]) -> None:
    by_name = {each.name.lower(): each for each in parameters}
    if len(by_name) < len(parameters):
        raise Refusal({"parameters": "a name is given twice, and letter case does not tell names apart"})
    if bool(job.get("command")) == bool(job.get("script")):
        raise Refusal({"job.command": "give either a command or a script"})
    if any(holder.get("inputs") for holder in holders(job)):
        raise Refusal({"job.inputs": "uploads expire, so a template cannot have them. Publish the files as a package"})
    for each in _marked(job.get("script"), by_name):
        raise Refusal({"job.script": f'values are not pasted into scripts. Write "${each.variable}" for {each.name}'})
    for holder in holders(job):
        for each in _marked(list(_code_in(holder.get("command"))), by_name):
            if each.is_free_text:
                advice = f"Read the variable {each.variable} there, or give it choices"
                raise Refusal({"job.command": f"{each.name} is free text, and would be run as code. {advice}"})
    _try_out(job, parameters)


def holders(job: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The job, and its groups."""
    groups = job.get("groups")
    return [job, *(each for each in (groups if isinstance(groups, list) else ()) if isinstance(each, dict))]


def _marked(value: Any, by_name: Mapping[str, Parameter]) -> list[Parameter]:
    names = (name.lower() for _, text in texts(value) for name in MARK.findall(text))
    return [by_name[name] for name in names if name in by_name]


def _code_in(command: object) -> Iterator[str]:
    """The words that name the program, or that a well-known interpreter would run."""
    words = [str(word) for word in command] if isinstance(command, list) else []
    yield from words[:1]
    for position, word in enumerate(words):
        if PurePosixPath(word).name == "ssh":  # It joins its words, and has a shell at the far end read them.
            yield from words[position + 1 :]
            return
        for program, option in _CODE_OPTIONS.items():
            if program.fullmatch(PurePosixPath(word).name):
                yield from _code_after(words[position + 1 : position + 30], option)


def _code_after(words: list[str], option: re.Pattern[str]) -> Iterator[str]:
    is_code = is_value = False
    for word in words:
        if not (is_value or word.startswith(("-", "+"))):
            if not is_code:
                return
            yield word
            is_code = False
        elif word.startswith("-") and MARK.search(word):
            yield word
        is_code = is_code or bool(option.fullmatch(word))
        is_value = bool(_TAKES_A_VALUE.fullmatch(word))


def _try_out(job: Mapping[str, Any], parameters: Sequence[Parameter]) -> None:
    """With its defaults. A field that waits for somebody's value cannot be judged yet."""
    unknown = {each.name.lower(): each for each in parameters if each.default is None and not each.choices}
    values = {
        each.name: each.default if each.default is not None else next(iter(each.choices), _SAMPLES[each.type])
        for each in parameters
    }
    try:
        JobRequest.model_validate(filled(job, parameters, values))
    except ValidationError as invalid:
        if certain := [each for each in invalid.errors() if not _may_pass(each, job, unknown)]:
            problems = Refusal.from_pydantic(certain).problems
            raise Refusal(
                {f"job.{field}": _advised(job.get(field), text) for field, text in problems.items()}
            ) from None


def _may_pass(error: Mapping[str, Any], job: Mapping[str, Any], unknown: Mapping[str, Parameter]) -> bool:
    """With some other value. None would mend a field that is unknown, or of the wrong type."""
    if error["type"].endswith(("_type", "_forbidden")):
        return False
    return bool(_marked(job.get(error["loc"][0]) if error["loc"] else None, unknown))


def _advised(written: object, problem: str) -> str:
    if isinstance(written, str) and MARK.fullmatch(written) and problem in _TYPES_WANTED:
        return f"{problem}, so {written} must be a parameter of type {_TYPES_WANTED[problem]}"
    return problem


def warnings(job: Mapping[str, Any], parameters: Sequence[Parameter]) -> list[str]:
    known = {each.name.lower() for each in parameters}
    names = {name for _, text in texts(job) for name in MARK.findall(text) if name.lower() not in known}
    found = [f"{{{{{name}}}}} is not a parameter, so it stays as it is written." for name in sorted(names)[:10]]
    if not job.get("dialect") and (remark := unread_directive(job.get("script") or "")):
        found.append(f"Script, {remark}. Save it as a job file to have them read.")
    return found
