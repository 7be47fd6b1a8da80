"""Environment variables as lines of NAME=VALUE, the way people paste them from a shell or a .env file."""

import contextlib
import json
from collections.abc import Mapping


def format_variables(variables: Mapping[str, str]) -> str:
    """Text that `parse_variables` reads back unchanged."""
    return "\n".join(f"{name}={_quoted(value)}" for name, value in sorted(variables.items()))


def _quoted(value: str) -> str:
    is_plain = value.isprintable() and value == value.strip() and not value.startswith(("'", '"'))
    return value if is_plain else json.dumps(value)


def parse_variables(text: str) -> dict[str, str]:
    """Nothing is expanded: `$HOME` stays those five characters."""
    variables = {}
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), start=1):
        line = line.strip()
        if not line or line.startswith("#"):
            continue
        name, has_value, value = (part.strip() for part in line.removeprefix("export ").partition("="))
        if not has_value or len(name.split()) != 1:
            raise ValueError(f"line {number} is not NAME=VALUE")
        variables[name] = _unquoted(value)
    return variables


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "'\"":
        return value
    with contextlib.suppress(ValueError):
        return str(json.loads(value))
    return value[1:-1]
