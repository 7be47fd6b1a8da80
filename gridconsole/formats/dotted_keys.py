"""Python's TOML parser takes time and memory that grow with the square of a dotted key's length."""

import re

from gridconsole.formats.text import line_at

MAX_PARTS = 20
TOO_LONG = f"a key may have at most {MAX_PARTS} dotted parts"
_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:^[ \t]*+\[{{0,2}}|[{{,])(?:{_PART}\.){{{MAX_PARTS}}}", re.MULTILINE)


def line_of_long_key(text: str) -> int | None:
    found = _LONG_KEY.search(text)
    return line_at(text, found.start()) if found else None
