"""Notes on the misspelt names that may be why a job waits."""

from collections.abc import Collection, Iterable
from itertools import islice

from gridconsole.classad import Expression, nearest
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES

_MOST_COMPARED = 10


def _undefined(expressions: Iterable[Expression], custom_names: Collection[str]) -> list[str]:
    folded = {name.lower() for name in (*NODE_ATTRIBUTES, *JOB_ATTRIBUTES, *custom_names)}
    names = (each.name for expression in expressions for each in expression.references)
    return list(islice((name for name in names if name.lower() not in folded), _MOST_COMPARED))


def about_requirements(clauses: Iterable[Expression], custom_names: Collection[str]) -> str:
    for name in _undefined(clauses, custom_names):
        meant = nearest(name, (*NODE_ATTRIBUTES, *JOB_ATTRIBUTES, *custom_names))
        return f"no node defines {name[:80]}" + (f", but there is {meant}" if meant else "")
    return ""


def about_start(clauses: Iterable[Expression], custom_names: Collection[str], job_names: Collection[str]) -> str:
    """A START may well read what only other jobs set, so only a near miss is worth a word."""
    for name in _undefined(clauses, custom_names):
        if meant := nearest(name, job_names):
            return f"START reads {name[:80]}, but this job sets {meant}"
    return ""
