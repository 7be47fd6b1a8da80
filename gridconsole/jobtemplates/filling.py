"""Putting values where a template's job says `{{name}}`. A value is never split, read again, or put in a script."""

import functools
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gridconsole.classad.printing import quoted
from gridconsole.formats.placeholders import escaped
from gridconsole.jobs.requests import JobRequest
from gridconsole.jobtemplates.parameters import NAME_PATTERN, Parameter
from gridconsole.ui.refusals import Refusal

Place = tuple[str | int, ...]
MARK = re.compile(rf"\{{\{{ ?({NAME_PATTERN}) ?\}}\}}")
MAX_FILLED_LENGTH = 4 * 1024**2
_CLASSAD_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?)""", re.DOTALL)
_EXPRESSIONS = {"requirements", "rank", "attributes", "periodic_hold", "periodic_release", "periodic_remove"}
_PATHS = {"stdin", "stdout", "stderr", "takes", "outputs", "results_to", "checkpoint"}
_WITH_PLACEHOLDERS = {"command", "arguments", "env", "cwd"}


@functools.cache
def _not_text() -> set[str]:
    """The names of a job's numbers and switches, at any depth. `after` takes bare ids."""
    schema = JobRequest.model_json_schema()
    fields = (field for model in (schema, *schema["$defs"].values()) for field in model.get("properties", {}).items())
    return {"after", *(name for name, takes in fields if re.search('"type": "(integer|boolean)"', json.dumps(takes)))}


def texts(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*place, key))


def as_line(command: Sequence[str]) -> str:
    """As `shlex.join`, but a mark alone needs no quotes."""
    return " ".join(word if shlex.quote(bare := MARK.sub("x", word)) == bare else shlex.quote(word) for word in command)


def from_line(line: str) -> list[str]:
    """As `shlex.split`, but the spaces in `{{ name }}` part no words."""
    shielded = MARK.sub(lambda mark: mark[0].replace(" ", "\0"), line.replace("\\\n", ""))
    return [word.replace("\0", " ") for word in shlex.split(shielded)]


def field_at(place: Place) -> str | int:
    return place[2] if place[0] == "groups" and len(place) > 2 else place[0]


def filled(job: Mapping[str, Any], parameters: Sequence[Parameter], values: Mapping[str, str]) -> dict[str, Any]:
    return _Filler(job, parameters, values).job()


class _Filler:
    def __init__(self, job: Mapping[str, Any], parameters: Sequence[Parameter], values: Mapping[str, str]) -> None:
        self._job, self._values, self._length = job, values, 0
        self._parameters = {each.name.lower(): each for each in parameters}
        self._filled_on_node = set(_PATHS)
        if self._fill(job.get("placeholders"), ("placeholders",)):
            self._filled_on_node |= _WITH_PLACEHOLDERS

    def job(self) -> dict[str, Any]:
        job = {field: self._fill(value, (field,)) for field, value in self._job.items()}
        if self._parameters and isinstance(env := job.get("env", {}), dict):
            job["env"] = env | {each.variable: self._text(each, "env") for each in self._parameters.values()}
        return job

    def _fill(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: self._fill(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, (*place, position)) for position, item in enumerate(value)]
        if not isinstance(value, str) or (field := field_at(place)) == "script":
            return value
        if field in _EXPRESSIONS:
            parts = _CLASSAD_QUOTED.split(value)
            return "".join(self._marks(part, field, part[0] if n % 2 else "") for n, part in enumerate(parts))
        is_typed = field != "env" and not _not_text().isdisjoint(place)
        if is_typed and (whole := MARK.fullmatch(value)) and (parameter := self._parameters.get(whole[1].lower())):
            return parameter.native(self._values[parameter.name])
        return self._marks(value, field)

    def _marks(self, text: str, field: str | int, quote: str = "") -> str:
        def replacement(mark: re.Match[str]) -> str:
            if (parameter := self._parameters.get(mark[1].lower())) is None:
                return mark[0]
            value = self._text(parameter, field)
            self._length += len(value)
            if self._length > MAX_FILLED_LENGTH:
                raise Refusal({"values": f"would add more than {MAX_FILLED_LENGTH:,} characters to the job"})
            if quote:
                return quoted(value, quote)[1:-1]
            return quoted(value) if field in _EXPRESSIONS and parameter.type == "text" else value

        return MARK.sub(replacement, text)

    def _text(self, parameter: Parameter, field: str | int) -> str:
        value = self._values[parameter.name]
        return escaped(value) if field in self._filled_on_node else value
