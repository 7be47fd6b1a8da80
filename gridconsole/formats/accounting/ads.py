"""HTCondor's ads as `-long`, `-json` and `-jsonl` print them. Names are in lower case, and an expression is None."""

import re
from collections.abc import Container, Iterator

import msgspec

from gridconsole.formats.accounting.lines import MAX_LINE, Lines
from gridconsole.formats.accounting.records import BadRow

Ad = dict[str, object]
Ads = Iterator[tuple[int, Ad] | BadRow]
_BRACE_OR_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]')
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")


def from_long(lines: Lines, wanted: Container[str]) -> Ads:
    """An ad ends at an empty line or, in the history file itself, at a line of stars."""
    ad: Ad = {}
    first = 0
    for number, line in lines:
        name, sign, text = line.partition("=")
        if (name := name.strip().lower()) in wanted:
            if name == "clusterid" and ad.get(name, _literal(text)) != _literal(text):
                yield BadRow(first, "runs into the next job, with no empty line between them")
                ad = {}
            first = first if ad else number
            ad[name] = _literal(text)
        elif ad and (not (name or sign) or name.startswith("***")):
            yield first, ad
            ad = {}
    if ad:
        yield first, ad


def _literal(text: str) -> object:
    if (text := text.strip())[:1] == '"' == text[-1:]:
        return text[1:-1].replace('\\"', '"')
    return float(text) if _NUMBER.fullmatch(text) else {"true": True, "false": False}.get(text.lower())


def from_json(lines: Lines, wanted: Container[str]) -> Ads:
    for entry in _objects(lines):
        try:
            if isinstance(entry, BadRow):
                yield entry
                continue
            pairs = ((name.lower(), value) for name, value in msgspec.json.decode(entry[1]).items())
            yield entry[0], {name: None if _is_expression(value) else value for name, value in pairs if name in wanted}
        except (msgspec.DecodeError, RecursionError) as error:
            yield BadRow(entry[0], f"begins a job that is not valid JSON ({error})")


def _is_expression(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/Expr(")


def _objects(lines: Lines) -> Iterator[tuple[int, str] | BadRow]:
    """The text of each outermost object, so that the whole array need not be in memory, nor be whole."""
    parts: list[str] = []
    first = depth = size = 0
    for number, line in lines:
        if depth and (line.startswith("{") or size > MAX_LINE):
            yield BadRow(first, "begins a job that has no end")
            depth = 0
        start = 0
        for found in _BRACE_OR_STRING.finditer(line) if "{" in line or "}" in line else ():
            if found[0] == "{":
                if not depth:
                    parts, first, start, size = [], number, found.start(), 0
                depth += 1
            elif found[0] == "}" and depth and not (depth := depth - 1):
                yield first, "".join([*parts, line[start : found.end()]])
        if depth:
            parts.append(line[start:])
            size += len(line) + 1
    if depth:
        yield BadRow(first, "begins a job that has no end")
