"""A template's parameters, and the values that are given for them."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictStr, model_validator

from gridconsole.ui.inputs import Line, Request, Text, matching
from gridconsole.ui.refusals import Refusal

MAX_CHOICES = 1000
MAX_VALUE_LENGTH = 32_000
NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_]{0,59}"
Kind = Literal["text", "integer", "number", "boolean"]
_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), "true") | dict.fromkeys(("false", "no", "off", "0"), "false")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def _spelt(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value


# Kept as text, so that a number reaches the job as it was typed.
Value = Annotated[
    Text, Field(max_length=MAX_VALUE_LENGTH), BeforeValidator(_spelt, json_schema_input_type=str | int | float | bool)
]


class Parameter(Request):
    name: Annotated[StrictStr, matching(NAME_PATTERN, "1 to 60 letters, digits and _, not starting with a digit")]
    type: Kind = "text"
    default: Value | None = Field(None, description="Without one, a value must be given.")
    choices: list[Value] = Field([], max_length=MAX_CHOICES)
    help: Line = ""

    @model_validator(mode="after")
    def _suit_the_type(self) -> Self:
        try:
            self.choices = [self._of_type(each) for each in self.choices]
            self.default = None if self.default is None else self.read(self.default)
        except ValueError as error:
            raise ValueError(f"the default and choices of {self.name} {error}") from None
        return self

    @property
    def variable(self) -> str:
        """The prefix keeps a parameter from being PATH, BASH_ENV or the like."""
        return f"PARAM_{self.name.upper()}"

    @property
    def is_free_text(self) -> bool:
        return self.type == "text" and not self.choices

    def read(self, typed: str) -> str:
        value = self._of_type(typed)
        if not self.choices or value in self.choices:
            return value
        for choice in self.choices if self.type == "number" else ():
            if float(choice) == float(value):
                return choice
        raise ValueError(f"must be one of {', '.join(self.choices[:20])}, not {typed[:80]!r}")

    def _of_type(self, typed: str) -> str:
        word = typed.strip()
        match self.type:
            case "text":
                return typed
            case "integer" if re.fullmatch(r"[+-]?[0-9]{1,18}", word):
                return str(int(word))
            case "number" if _NUMBER.fullmatch(word) and math.isfinite(float(word)):
                return word
            case "boolean" if word.lower() in _TRUTHS:
                return _TRUTHS[word.lower()]
        wanted = {"integer": "a whole number", "number": "a number such as 0.5", "boolean": "true or false"}
        raise ValueError(f"must be {wanted[self.type]}, not {typed[:80]!r}")

    def native(self, value: str) -> str | int | float | bool:
        if self.type == "number":
            return int(number) if (number := float(value)).is_integer() and abs(number) < 2**53 else number
        return value if self.type == "text" else json.loads(value)


def resolved(parameters: Sequence[Parameter], given: Mapping[str, str]) -> dict[str, str]:
    """A value for every parameter. Refuses under `values.NAME`."""
    known, by_name = [each.name for each in parameters], {name.lower(): value for name, value in given.items()}
    problems = {
        f"values.{name[:80]}": f"is not a parameter of this template (it has {', '.join(known) or 'none'})"
        for name in given
        if name.lower() not in map(str.lower, known)
    }
    values = {}
    for each in parameters:
        try:
            if (typed := by_name.get(each.name.lower(), each.default)) is None:
                raise ValueError("is required")
            values[each.name] = each.read(typed)
        except ValueError as error:
            problems[f"values.{each.name}"] = str(error)
    if problems:
        raise Refusal(problems)
    return values
