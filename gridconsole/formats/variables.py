"""Environment variables as lines of NAME=VALUE, the way people paste them from a shell or a .env file."""

import contextlib
import json
import re
from collections.abc import Mapping

# As in a shell, a comment starts at a # that follows a space and is outside quotes.
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*')(?:\s+#.*)?""")
_COMMENT = re.compile(r"\s#.*")


def format_variables(variables: Mapping[str, str]) -> str:
    """Text that `parse_variables` reads back unchanged."""
    return "\n".join(f"{name}={_quoted(value)}" for name, value in sorted(variables.items()))


def _quoted(value: str) -> str:
    is_plain = value.isprintable() and value == value.strip() and not value.startswith(("'", '"'))
    return value if is_plain and not _COMMENT.search(value) else json.dumps(value)


def parse_variables(text: str) -> dict[str, str]:
    """Nothing is expanded: `$HOME` stays those five characters."""
    variables = {}
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), start=1):
        line = line.strip()
        if not line or line.startswith("#"):
            continue
        name, has_value, value = line.removeprefix("export ").partition("=")
        if not has_value or len(name.split()) != 1:
            raise ValueError(f"line {number} is not NAME=VALUE")
        variables[name.strip()] = _unquoted(value)
    return variables


def _unquoted(value: str) -> str:
    if not (quoted := _QUOTED.fullmatch(value.strip())):
        return _COMMENT.sub("", value).strip()
    with contextlib.suppress(ValueError):
        return str(json.loads(quoted[1]))
    return quoted[1][1:-1]
