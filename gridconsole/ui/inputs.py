"""The field types from which every request is built, whether it came from a form or over REST."""

import re
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, StrictStr

from gridconsole import classad
from gridconsole.formats.attributes import JOB_ATTRIBUTES, KEPT_FROM_NODES, checked_attributes
from gridconsole.formats.quantities import exact_duration_s, format_size_mb, parse_duration_s, parse_size_mb
from gridconsole.formats.text import inert
from gridconsole.ui.refusals import Refusal

MAX_DURATION_S = 366 * 86400
MAX_SIZE_MB = 64 * 1024**2


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def checked(cls, **values: Any) -> Self:
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            raise Refusal.from_pydantic(error.errors()) from None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL byte")
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("is not valid Unicode")
    return text


def _printable(text: str) -> str:
    if inert(text) != text or re.search("[\t\r\n]", text):
        raise ValueError("must be one line, without control characters")
    return text.strip()


def matching(pattern: str, description: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {description}")
        return text

    return AfterValidator(check)


def at_least_s(shortest_s: int) -> AfterValidator:
    def check(seconds: int) -> int:
        if seconds < shortest_s:
            raise ValueError(f"must be at least {exact_duration_s(shortest_s)}")
        return seconds

    return AfterValidator(check)


def _size(value: object) -> object:
    size = parse_size_mb(value) if isinstance(value, str) else value
    if isinstance(size, int) and not 1 <= size <= MAX_SIZE_MB:
        raise ValueError(f"must be from 1 MiB to {format_size_mb(MAX_SIZE_MB)}")
    return size


def _duration(value: object) -> object:
    seconds = parse_duration_s(value) if isinstance(value, str) else value
    if isinstance(seconds, int) and not 1 <= seconds <= MAX_DURATION_S:
        raise ValueError(f"must be from 1s to {exact_duration_s(MAX_DURATION_S)}")
    return seconds


def _expression(text: str) -> str:
    if text.strip():
        classad.parse(text)
    return text.strip()


Text = Annotated[StrictStr, AfterValidator(_storable)]
ExpressionText = Annotated[Text, AfterValidator(_expression)]  # Empty for none.
JobAttributes = Annotated[dict[Text, Text], AfterValidator(lambda given: checked_attributes(given, JOB_ATTRIBUTES))]
NodeAttributes = Annotated[dict[Text, Text], AfterValidator(lambda given: checked_attributes(given, KEPT_FROM_NODES))]
Line = Annotated[StrictStr, Field(max_length=200), AfterValidator(_storable), AfterValidator(_printable)]
Name = Annotated[
    StrictStr,
    matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", "1 to 100 letters, digits and . _ -, starting with a letter or digit"),
]
SizeMb = Annotated[
    StrictInt,
    BeforeValidator(_size, json_schema_input_type=int | str),
    Field(description="MiB, or text such as `4G` or `512 MiB`."),
]
DurationS = Annotated[
    StrictInt,
    BeforeValidator(_duration, json_schema_input_type=int | str),
    Field(description="Seconds, or text such as `90m` or `1-12:00:00`."),
]
