"""Where each of a task's files comes from, given that some are to be as earlier steps left them."""

import os
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from gridagent.runner.identity import CannotStart
from gridagent.runner.staging.plan import Plan
from gridconsole.formats.confined import shown
from gridconsole.protocol import Input, Take

Copy = tuple[Input, str]  # With the file on this node that it comes from, unless it comes from the cache.


def in_order(plan: Plan, note: Callable[[str], None]) -> list[Copy]:
    """What was sent gives way to what an earlier step kept or to what this node has, whichever is the newer."""
    inputs, takes = plan.staging.inputs, plan.staging.takes
    if not takes:
        return [(each, "") for each in inputs]
    sent, handed = _with_folders(inputs), {each.take for each in plan.handed}
    fresh: dict[str, Copy] = {}
    for position, take in enumerate(takes):
        if os.path.isabs(take.source) and os.path.exists(take.source):
            fresh |= {each.path: (each, origin) for each, origin in _on_node(take)}
        elif position not in handed:
            _fall_back(take, is_sent=take.path in sent, note=note)
    for each in plan.handed:
        if each.path not in fresh or os.path.getmtime(fresh[each.path][1]) <= each.kept_at:
            fresh[each.path] = replace(each, executable=each.executable or takes[each.take].executable), ""
    return [*((each, "") for each in inputs if each.unpack or each.path not in fresh), *fresh.values()]


def _with_folders(inputs: list[Input]) -> set[str]:
    paths = {each.path for each in inputs}
    return paths | {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"}


def _fall_back(take: Take, *, is_sent: bool, note: Callable[[str], None]) -> None:
    lack = "no earlier step kept it, and this node does not have it"
    if not is_sent:
        raise CannotStart(f"The input {shown(take.source)} was not made: {lack}.")
    if os.path.isabs(take.source) and not take.executable:
        note(f"The input {shown(take.source)} is as it was at submission: {lack}.")


def _on_node(take: Take) -> Iterator[Copy]:
    for origin in filter(os.path.isfile, _beneath(take.source) if os.path.isdir(take.source) else [take.source]):
        path = os.path.normpath(os.path.join(take.path, os.path.relpath(origin, take.source)))
        yield Input("", os.path.getsize(origin), path, executable=take.executable or os.access(origin, os.X_OK)), origin


def _beneath(top: str) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise error

    entered: dict[str, set[str]] = {}  # The real folders on the way to each, so that a link back up is not followed.
    for folder, inner, names in os.walk(top, onerror=refuse, followlinks=True):
        above = entered[folder] = entered.get(os.path.dirname(folder), set()) | {os.path.realpath(folder)}
        inner[:] = [name for name in inner if os.path.realpath(os.path.join(folder, name)) not in above]
        yield from (os.path.join(folder, name) for name in names)
