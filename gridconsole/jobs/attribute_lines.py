"""A job's attributes as lines of NAME = EXPRESSION, the way people paste them from a submit file."""

import re
from collections.abc import Mapping

_LINE_END = re.compile(r"\r\n?|\n")


def format_attribute_lines(attributes: Mapping[str, str]) -> str:
    return "\n".join(f"{name} = {_LINE_END.sub(' ', text)}" for name, text in sorted(attributes.items()))


def parse_attribute_lines(typed: str) -> dict[str, str]:
    """Only splits them. The request judges each name and expression."""
    attributes = {}
    for number, line in enumerate(_LINE_END.split(typed), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, has_value, text = (part.strip() for part in line.partition("="))
        if not (name and has_value and text):
            raise ValueError(f"line {number} is not NAME = EXPRESSION")
        if name in attributes:
            raise ValueError(f"line {number} gives {name[:80]} a second time")
        attributes[name] = text
    return attributes
