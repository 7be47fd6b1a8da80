"""What "why is it waiting?" says of a job that stopped or starting nodes would suit."""

from collections.abc import Iterator
from dataclasses import replace

from gridconsole.accounts.mapping import account_of
from gridconsole.accounts.models import User
from gridconsole.formats.text import counted
from gridconsole.jobs.standby import Standby
from gridconsole.pools.selection import in_brief
from gridconsole.scheduler.causes import not_accepting
from gridconsole.scheduler.findings import Explanation, Reason
from gridconsole.scheduler.model import STOPPED, Job, Slot
from gridconsole.scheduler.survey import HasTime, OutOfTime, Survey, by_node, places_of

_STARTING = "It is starting."
_UNMAPPED = "each runs as its job's owner, who has no Unix account"


def with_standby(
    found: Explanation, job: Job, survey: Survey, standby: list[Standby], has_time: HasTime
) -> Explanation:
    shape = survey.shapes.of(job)
    try:
        suited = survey.suiting(shape, has_time) if standby else []
    except OutOfTime:
        return found
    stopped = [slot for slot in suited if slot.node.pause == STOPPED]
    if not stopped or any(each.kind == "limit" and not each.places for each in found.reasons):
        return found
    ids = {slot.node.id for slot in suited}
    groups = [each for each in standby if not ids.isdisjoint(each.starting | each.stopped)]
    if any(each.is_personal for each in groups) and not account_of(User.objects.get(id=job.owner)):
        groups = [each._replace(holdback=_UNMAPPED, needs_action=True) if each.is_personal else each for each in groups]
    starting = [slot for slot in stopped if any(slot.node.id in each.starting for each in groups)]
    found = replace(found, reasons=list(_telling_apart(found.reasons, stopped, starting)))

    working = [slot for slot in suited if slot.node.accepting]
    if survey.most_together(shape, working) >= shape.nodes:
        # What it waits for is room, and more nodes are only one way to that.
        more = _on_their_way(starting) or _held_back(groups)
        return _saying(found, f"{more} " if more else "", keep=True)
    willing = [each for each in groups if not each.needs_action]
    hoped_for = [slot for slot in stopped if any(slot.node.id in each.stopped for each in willing)]
    at_most = len(by_node(working)) + sum(_most_more(each, ids) for each in groups)
    if min(at_most, survey.most_together(shape, [*working, *starting, *hoped_for])) < shape.nodes:
        return replace(_saying(found, _out_of_reach(groups, shape.nodes)), needs_action=True)
    if starting:
        sentence = f"Waiting for {_named(starting)}, which {'is' if len(by_node(starting)) == 1 else 'are'} starting."
    elif held_back := _held_back(willing):
        sentence = f"It needs a node that is stopped. {held_back}"
    else:
        sentence = f"Waiting for {'a stopped node' if shape.nodes == 1 else 'stopped nodes'} to be started for it."
    return replace(_saying(found, sentence), needs_action=False)


def _most_more(group: Standby, suited: set[int]) -> int:
    if group.needs_action:
        return len(group.starting & suited)
    return max(0, min(len((group.starting | group.stopped) & suited), group.most - len(group.running & suited)))


def _named(slots: list[Slot]) -> str:
    return in_brief((node.name for node in by_node(slots)), 80)


def _on_their_way(starting: list[Slot]) -> str:
    count = len(by_node(starting))
    return f"{counted(count, 'more node')} that could run it {'is' if count == 1 else 'are'} starting." if count else ""


def _held_back(groups: list[Standby]) -> str:
    """Nothing, if any of them is free to start a node."""
    if not groups or not all(each.holdback for each in groups):
        return ""
    return f"Elastic group {groups[0].group} is starting no more nodes, because {groups[0].holdback}."


def _out_of_reach(groups: list[Standby], nodes: int) -> str:
    if stuck := next((each for each in groups if each.needs_action), None):
        return (
            f"It needs a node that is stopped, and elastic group {stuck.group} starts none, because {stuck.holdback}."
        )
    if small := next((each for each in groups if each.most < nodes), None):
        return f"It needs {nodes:,} nodes at once, and elastic group {small.group} may run only {small.most:,}."
    return "It needs a node that is stopped, and is not being started because it is drained or out of service."


def _saying(found: Explanation, text: str, *, keep: bool = False) -> Explanation:
    """With `keep`, it goes before what was said, since a summary ends with its advice."""
    if keep:
        return replace(found, summary=text + found.summary, public_summary=text + found.public_summary)
    return replace(found, summary=text, public_summary=text, advice="")


def _telling_apart(reasons: list[Reason], stopped: list[Slot], starting: list[Slot]) -> Iterator[Reason]:
    """To the scheduler, a node that is starting is still stopped."""
    as_stopped = not_accepting(stopped[0].node).text
    for reason in reasons:
        if reason.text != as_stopped or not starting:
            yield reason
            continue
        yield replace(reason, text=_STARTING, places=places_of(starting))
        if rest := places_of({*stopped} - {*starting}):
            yield replace(reason, places=rest)
