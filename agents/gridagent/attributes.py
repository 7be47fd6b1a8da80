"""The node's own attributes, from `--attr KEY=EXPR`."""

from collections.abc import Sequence

from gridagent.config import Fatal
from gridconsole.formats.text import valid_unicode
from gridconsole.protocol import MAX_TEXT_LENGTH


def parse_attributes(assignments: Sequence[str]) -> dict[str, str]:
    if not assignments:
        return {}
    # Imported late, so that an agent with no attributes does not hold the expression language in memory.
    from gridconsole.formats.attributes import KEPT_FROM_NODES, checked_attributes

    given: dict[str, str] = {}
    try:
        for name, text in map(_split, assignments):
            if name in given:
                raise ValueError(f"{name} is given twice")
            given[name] = text
        return checked_attributes(given, KEPT_FROM_NODES)
    except ValueError as error:
        raise Fatal(f"--attr: {error}") from None


def _split(assignment: str) -> tuple[str, str]:
    name, equals, text = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise ValueError(f"write {assignment[:80]!r} as KEY=EXPR, such as HasScratch=true or 'Rack=\"r1\"'")
    if max(len(name), len(text)) > MAX_TEXT_LENGTH:
        raise ValueError(f"{name[:80]} is longer than {MAX_TEXT_LENGTH:,} characters")
    if valid_unicode(assignment) != assignment:
        raise ValueError(f"{name[:80]!r} holds bytes that are not UTF-8")
    return name, text
