"""Names that nothing defines, and what was probably meant."""

import difflib
from collections.abc import Collection, Iterable

from gridconsole.classad import Expression
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES

_LEAST_LIKENESS = 0.7


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    written = {each.lower(): each for each in sorted(candidates) if each.lower() != name.lower()}
    return next((written[each] for each in difflib.get_close_matches(name.lower(), written, 1, _LEAST_LIKENESS)), None)


def undefined_note(expressions: Iterable[Expression], custom_names: Collection[str]) -> str:
    """About the first name in these that neither we nor anyone else has set."""
    known = {*NODE_ATTRIBUTES, *JOB_ATTRIBUTES, *custom_names}
    folded = {name.lower() for name in known}
    names = (each.name for expression in expressions for each in expression.references)
    if (name := next((each for each in names if each.lower() not in folded), None)) is None:
        return ""
    meant = nearest(name, known)
    return f"no node defines {name[:80]}" + (f": did you mean {meant}?" if meant else "")
