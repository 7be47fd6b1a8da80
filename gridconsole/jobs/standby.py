"""Nodes that take no work now, but are starting or would be started for it. Whoever starts nodes says which."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django.dispatch import Signal

from gridconsole.scheduler.model import STOPPED
from gridconsole.scheduler.survey import Survey

standby_wanted = Signal()  # Sent with `pool_id`. Each receiver answers with a list of `Standby`.


class Standby(NamedTuple):
    """Of one elastic group. Nodes are given by id."""

    group: str
    most: int
    running: frozenset[int]
    starting: frozenset[int]
    stopped: frozenset[int]  # Those that it may start, sooner or later.
    next_up: frozenset[int]  # Those that it would start now, if there were work for them all.
    holdback: str  # Why it starts fewer than waiting work needs, as a clause.
    needs_action: bool  # It starts none until a person sees to that.
    is_personal: bool = False  # Each of its nodes runs as the user that it is started for.


_known = WeakKeyDictionary[Survey, list[Standby]]()


def standby_in(pool_id: int, survey: Survey) -> list[Standby]:
    """It is read once for each survey, and not at all where no node is stopped."""
    if (found := _known.get(survey)) is None:
        has_stopped = any(node.pause == STOPPED for node in survey.nodes)
        answers: list[tuple[Any, Any]] = standby_wanted.send(Survey, pool_id=pool_id) if has_stopped else []
        found = _known[survey] = [each for _, answer in answers for each in answer]
    return found


def within_reach(pool_id: int, survey: Survey) -> set[int]:
    """The nodes that work could count on soon."""
    return set().union(*(each.starting | each.next_up for each in standby_in(pool_id, survey)))
