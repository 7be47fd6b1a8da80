"""Slurm's lists of hosts, such as `gpu[01-16],login`."""

import itertools
import math
import re

from gridconsole import classad
from gridconsole.formats.text import shown

MAX_HOSTS = 5000
_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^\s,])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def parse_hosts(text: str, most: int = MAX_HOSTS) -> list[str]:
    """ClusterShell would do this, but is not installed with `grid`."""
    names: list[str] = []
    for term in _TERM.finditer(text):
        pieces = _BRACKETS.split(term[0])
        if not re.fullmatch(r"[\w.-]*", "".join(pieces[::2])) or len(term[0]) > classad.MAX_LENGTH:
            raise ValueError(f"{shown(term[0])} is neither a node's name nor a range such as gpu[01-16]")
        spans = [[_span(each) for each in piece.split(",")] for piece in pieces[1::2]]
        if len(names) + math.prod(sum(len(run) for run, _ in each) for each in spans) > most:
            raise ValueError(f"may name at most {most:,} nodes")
        numbers = [[str(number).zfill(width) for run, width in each for number in run] for each in spans]
        pattern = "{}".join(pieces[::2])
        names += itertools.starmap(pattern.format, itertools.product(*numbers))
    return list(dict.fromkeys(names))


def _span(text: str) -> tuple[range, int]:
    found = _SPAN.fullmatch(text)
    if not found or not (run := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise ValueError(f"brackets must hold numbers and rising spans, such as [01-16,20], not {shown(text)}")
    return run, len(found[1])
