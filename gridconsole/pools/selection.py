"""Choosing nodes: by a host range such as `gpu[01-16]`, or by a filter. And writing names as a range again."""

import itertools
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

# Not NodeSet, which asks external commands about `@group` and wildcards, and takes quadratic time to fold names that
# hold several numbers.
from ClusterShell.RangeSet import RangeSet, RangeSetParseError
from django.db.models import F, Q

from gridconsole import classad
from gridconsole.accounts.models import User
from gridconsole.pools.models import Node, NodeQuerySet
from gridconsole.pools.services import pool_for
from gridconsole.pools.visibility import in_sight
from gridconsole.scheduler.ads import node_ad
from gridconsole.ui.refusals import Refusal

MAX_NAMES = 20_000
MAX_RANGE_LENGTH = 1_000_000
# What a filter may give as `state`, besides the states that a node shows.
CONDITIONS = {
    "down": "Meant to take work, but not taking any",
    "busy": "Running tasks",
    "idle": "Taking work, but running nothing",
    "spare": "Taking work, with a core that no task holds",
}
STATES = (*CONDITIONS, *Node.State.values)

_EXPRESSION_BUDGET_S = 5
_UNREAD_BY_EXPRESSIONS = ("gpu_status", "checks")
_TERM = re.compile(r"(?:[^\s,;!\[]|\[[^\[\]]*\]|\[)+|!")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_NAME_PART = re.compile(r"[A-Za-z0-9._-]{0,100}")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18})(?:/[1-9][0-9]{0,8})?)?")
_NUMBER = re.compile(r"((?<![0-9])[0-9]{1,18}(?![0-9]))")


class Selection(NamedTuple):
    nodes: NodeQuerySet  # By name, `with_allocation`.
    unknown: list[str]  # Names in the range that no node has.


def expand(host_range: str, field: str = "nodes") -> list[str]:
    """The names, each once. Commas, spaces and line ends separate them, and `!` leaves out the one that follows."""
    if len(host_range) > MAX_RANGE_LENGTH:
        raise Refusal({field: f"must be at most {MAX_RANGE_LENGTH:,} characters"})
    names: dict[str, None] = {}
    room, is_excepted = MAX_NAMES, False
    for term in _TERM.findall(host_range):
        if term == "!":
            is_excepted = True
            continue
        try:
            named = _names_in(term, room)
        except ValueError as error:
            raise Refusal({field: str(error)}) from None
        room -= len(named)
        for name in named:
            if is_excepted:
                names.pop(name, None)
            else:
                names[name] = None
        is_excepted = False
    return list(names)


def _names_in(term: str, room: int) -> list[str]:
    pieces = _BRACKETS.split(term)
    texts, brackets = pieces[::2], [",".join(each.replace(",", " ").split()) for each in pieces[1::2]]
    if len(brackets) > 50 or not all(map(_NAME_PART.fullmatch, texts)):
        raise ValueError(f"{term[:80]!r} is neither a node's name nor a range such as gpu[01-16]")
    if math.prod(_most_in(each, term) for each in brackets) > room:
        raise ValueError(f"must name at most {MAX_NAMES:,} nodes")
    try:
        choices = [list(RangeSet(brackets[place // 2])) if place % 2 else [piece] for place, piece in enumerate(pieces)]
    except RangeSetParseError:
        raise ValueError(f"in {term[:80]!r}, both ends of a span must be padded alike, as in [01-16]") from None
    return ["".join(parts) for parts in itertools.product(*choices)]


def _most_in(spans: str, term: str) -> int:
    """Counted without listing them, since there may be billions."""
    count = 0
    for span in spans.split(","):
        if not (match := _SPAN.fullmatch(span)):
            raise ValueError(f"in {term[:80]!r}, brackets must hold numbers and spans, such as [01-16,20]")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f"in {term[:80]!r}, the span {span} runs backwards")
        count += last - first + 1
    return count


def fold(names: Iterable[str]) -> str:
    """A host range that expands to just these names."""
    alike = defaultdict(list)
    for name in set(names):
        pieces = _NUMBER.split(name)
        alike[tuple(pieces[::2])].append(pieces)
    return ",".join(sorted(term for group in alike.values() for term in _fold_alike(group)))


def _fold_alike(names: list[list[str]]) -> list[str]:
    """Names that differ only in their numbers, folded along the number that leaves the fewest terms."""

    def along(place: int) -> dict[tuple[str, str], list[str]]:
        numbers = defaultdict(list)
        for pieces in names:
            numbers["".join(pieces[:place]), "".join(pieces[place + 1 :])].append(pieces[place])
        return numbers

    if len(names) == 1:
        return ["".join(names[0])]
    best = min(map(along, range(len(names[0]) - 2, 0, -2)), key=len)
    return [
        f"{before}[{RangeSet(','.join(numbers))}]{after}" if len(numbers) > 1 else f"{before}{numbers[0]}{after}"
        for (before, after), numbers in best.items()
    ]


def in_brief(names: Iterable[str], length: int = 200) -> str:
    """`fold` for a sentence: cut short if it is long."""
    folded = fold(names)
    return folded if len(folded) <= length else f"{folded[:length].rpartition(',')[0]}…"


def is_range(text: str) -> bool:
    """Whether what was typed into a search is a host range, as opposed to part of a name."""
    return bool(re.search(r"[\[\]\s,;!]", text.strip()))


def in_range(host_range: str, field: str = "nodes", viewer: User | None = None) -> Selection:
    """Retired nodes too."""
    names = expand(host_range, field)
    known = set(Node.objects.filter(in_sight(viewer), name__in=names).values_list("name", flat=True))
    nodes = Node.objects.with_allocation().filter(name__in=known).order_by("name")
    return Selection(nodes, [name for name in names if name not in known])


def named(host_range: str, field: str = "nodes", viewer: User | None = None) -> NodeQuerySet:
    """`in_range`, refusing an empty range and one with a name that no node has."""
    nodes, unknown = in_range(host_range, field, viewer)
    if unknown:
        raise Refusal({field: f"there is no node named {in_brief(unknown)}"})
    if not nodes.exists():
        raise Refusal({field: "must name at least one node"})
    return nodes


def matching(pool: str = "", state: str = "", q: str = "", where: str = "", viewer: User | None = None) -> Selection:
    """`q` is part of a name or a host range, and `where` an expression. Retired nodes match only their own state."""
    if is_range(q):
        nodes, unknown = in_range(q, "q", viewer)
    else:
        nodes = Node.objects.with_allocation().filter(in_sight(viewer), name__icontains=q.strip()).order_by("name")
        unknown = []
    if pool:
        nodes = nodes.filter(pool=pool_for(pool, viewer))
    nodes = _in_state(nodes, state)
    return Selection(_satisfying(nodes, where) if where.strip() else nodes, unknown)


def _in_state(nodes: NodeQuerySet, state: str) -> NodeQuerySet:
    if state and state not in STATES:
        raise Refusal({"state": f"must be one of {', '.join(STATES)}"})
    if state != Node.State.RETIRED:
        nodes = nodes.filter(retired_at=None)
    if state == "down":
        expected = nodes.filter(credential_digest__isnull=False, monitor_only=False, stopped=False)
        return expected.exclude(id__in=Node.objects.accepting().values("id"))
    if state == "busy":
        return nodes.filter(Q(allocated_cpus__gt=0))
    if state == "idle":
        return nodes.accepting().filter(Q(allocated_cpus=0))
    if state == "spare":
        return nodes.accepting().filter(Q(allocated_cpus__lt=F("cpus")))
    return nodes.in_state(state) if state else nodes


def _satisfying(nodes: NodeQuerySet, where: str) -> NodeQuerySet:
    try:
        expression = classad.parse(where)
    except classad.ExpressionError as error:
        raise Refusal({"where": str(error)}) from None
    now, give_up_at, ids = time.time(), time.thread_time() + _EXPRESSION_BUDGET_S, []
    for node in Node.objects.filter(id__in=nodes.values("id")).defer(*_UNREAD_BY_EXPRESSIONS):
        if time.thread_time() > give_up_at:
            raise Refusal({"where": f"takes more than {_EXPRESSION_BUDGET_S} s to try on every node"})
        ad = node_ad(node.for_scheduler())
        if classad.is_true(expression.evaluate(ad, ad, now)):
            ids.append(node.id)
    return nodes.filter(id__in=ids)
