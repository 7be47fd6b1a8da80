"""How a service says no, in words that pages and REST both show."""

from collections.abc import Iterable, Mapping, Sequence
from http import HTTPStatus
from typing import Any

_MOST_PROBLEMS = 20
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "greater_than_equal": "must be at least {ge:,}",
    "less_than_equal": "must be at most {le:,}",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "bool_type": "must be true or false",
    "string_type": "must be text",
    "string_unicode": "is not valid Unicode",
    "string_too_short": "must not be empty",
    "string_too_long": "must be at most {max_length:,} characters",
    "list_type": "must be a list",
    "dict_type": "must be an object of names and values",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "too_short": "must not be empty",
    "too_long": "must have at most {max_length:,} items",
    "value_error": "{error}",
}


def _field_and_rest(location: Sequence[str | int]) -> tuple[str, list[str]]:
    """A field of a list's item is named in full, as `reservations.0.jobs`. What remains is a place in its value."""
    end = 1
    while end + 1 < len(location) and isinstance(location[end], int) and isinstance(location[end + 1], str):
        end += 2
    parts = [str(part)[:80] for part in location]
    return ".".join(parts[:end]), parts[end:]


class Refusal(Exception):
    """`problems` maps a field to what is wrong with it. The empty name is for the request as a whole."""

    def __init__(self, problems: Mapping[str, str] | str, status: int = HTTPStatus.UNPROCESSABLE_ENTITY) -> None:
        self.problems = {"": problems} if isinstance(problems, str) else dict(problems)
        self.status = status
        super().__init__("; ".join(f"{field}: {text}" if field else text for field, text in self.problems.items()))

    @classmethod
    def from_pydantic(cls, errors: Iterable[Mapping[str, Any]]) -> "Refusal":
        problems: dict[str, str] = {}
        for error in errors:
            field, within = _field_and_rest(error["loc"] or ["body"])
            template = _WORDING.get(error["type"])
            text = template.format(**error.get("ctx", {})) if template else error["msg"]
            problems.setdefault(field, f"item {within[0]} {text}" if within else text)
            if len(problems) == _MOST_PROBLEMS:
                break
        return cls(problems)


class Conflict(Refusal):
    def __init__(self, problems: Mapping[str, str] | str) -> None:
        super().__init__(problems, HTTPStatus.CONFLICT)


class Forbidden(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(message, HTTPStatus.FORBIDDEN)


class NotFound(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(message, HTTPStatus.NOT_FOUND)
