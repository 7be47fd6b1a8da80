"""What is known only once a task runs, written into its paths and arguments as `%{task}`, or `%{task:4}` for 0007."""

import re
from collections.abc import Callable, Mapping

PLACEHOLDERS = {
    "job": "The job's id, or that of the job that it is part of",
    "task": "The task's index",
    "attempt": "The attempt's number, from 1",
    "run": "A number that no other attempt of any task has",
    "name": "The job's name",
    "user": "The Unix account that it runs as",
    "node": "Its first node",
    "scratch": "The attempt's scratch folder",
}
_PLACEHOLDER = re.compile(rf"%\{{(%|{'|'.join(PLACEHOLDERS)})(?::([0-9]{{1,2}}))?\}}")


def placeholder(name: str, width: int = 0) -> str:
    return f"%{{{name}:{width}}}" if width else f"%{{{name}}}"


def escaped(text: str) -> str:
    """`fill` turns this back into `text`."""
    return _PLACEHOLDER.sub(lambda found: "%{%}" + found[0][1:], text)


def fill(text: str, values: Mapping[str, object]) -> str:
    """One that has no value is left as it is."""

    def value_of(found: re.Match[str]) -> str:
        value = "%" if found[1] == "%" else values.get(found[1], found[0])
        return str(value).zfill(int(found[2] or 0)) if isinstance(value, int) else str(value)

    return _PLACEHOLDER.sub(value_of, text) if "%{" in text else text


def translate(
    text: str, values: Mapping[str, object], literal: Callable[[str], str], later: Callable[[str, int], str]
) -> str:
    """Into another language. `literal` writes what is known now, and `later` a placeholder's name and width."""
    written, known, position = [], "", 0
    for found in _PLACEHOLDER.finditer(text):
        known, position = known + text[position : found.start()], found.end()
        if found[1] == "%" or found[1] in values:
            known += fill(found[0], values)
        else:
            written += [literal(known) if known else "", later(found[1], int(found[2] or 0))]
            known = ""
    known += text[position:]
    return "".join(written) + (literal(known) if known else "")
