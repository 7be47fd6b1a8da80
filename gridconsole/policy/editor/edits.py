"""What the form's buttons do to a draft. Each names a verb and a place, as in `remove groups.1`."""

from http import HTTPStatus
from itertools import count
from typing import Any

from pydantic import BaseModel

from gridconsole.policy.document import Group, Queue, Reservation
from gridconsole.policy.editor.conditions import Clause, Condition
from gridconsole.policy.editor.draft import AttributeDraft, Draft, GroupDraft, RuleDraft, SlotsDraft
from gridconsole.policy.editor.presets import DESKTOPS, GPU_RESERVE, PRESETS
from gridconsole.policy.editor.queues import QueueDraft
from gridconsole.policy.editor.reading import Reading, when_empty
from gridconsole.policy.editor.scavenging import ScavengingDraft
from gridconsole.policy.editor.sharing import CapDraft, ResourceDraft, ShareDraft
from gridconsole.policy.scavenging import ScavengingRule
from gridconsole.ui.refusals import Refusal


def apply(command: str, draft: Draft, reading: Reading) -> str:
    """Returns the id of what should have the focus next."""
    verb, _, path = command.partition(" ")
    parent_path, _, last = path.rpartition(".")
    match verb, _at(draft, parent_path), _at(draft, path):
        case "preset", _, _ if path in PRESETS:
            entry = PRESETS[path].entry
            return _add_queues(draft, entry) if isinstance(entry, list) else _add_entry(draft, entry)
        case "add", _, list(items):
            return _add(draft, items, path)
        case "nest", Condition(join=join), list(clauses):
            clauses.append(Clause(kind="nest", join="any" if join == "all" else "all", clauses=[Clause(), Clause()]))
            return f"{path}.{len(clauses) - 1}.clauses.0.attribute"
        case "remove", list(items), BaseModel():
            del items[int(last)]
            return f"add-{parent_path}"
        case "raise", list(items), BaseModel() if int(last) > 0:
            items.insert(int(last) - 1, items.pop(int(last)))
            return f"{parent_path}.{int(last) - 1}.name"
        case "copy", list(), QueueDraft() as queue:
            return _insert_queue(draft, queue.model_copy(deep=True), int(last) + 1)
        case "switch", _, Condition() as condition:
            condition.switch(when_empty(path), reading.vocabulary, path, reading.problems)
            return f"{path}.text" if condition.mode == "text" else f"switch-{path}"
    raise Refusal("The form has no such button. Reload the page.", HTTPStatus.BAD_REQUEST)


def _at(draft: Draft, path: str) -> object:
    found: object = draft
    for step in filter(None, path.split(".")):
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}.get(step)
        else:
            found = dict(found).get(step) if isinstance(found, BaseModel) else None
    return found


def _add(draft: Draft, items: list[Any], path: str) -> str:
    if path == "reservations":
        return _add_entry(draft, GPU_RESERVE)
    if path == "groups":
        return _add_entry(draft, Group(name="Group"))
    if path == "scavenging":
        return _add_entry(draft, DESKTOPS)
    if path == "queues":
        return _insert_queue(draft, QueueDraft.of(Queue(name="queue")), len(items))
    blank, first_field = {
        "clauses": (Clause(), "attribute"),
        "slots": (SlotsDraft(), "count"),
        "attributes": (AttributeDraft(), "name"),
        "caps": (CapDraft(), "cpus"),
        "resources": (ResourceDraft(), "name"),
        "shares": (ShareDraft(), "name"),
    }[path.rpartition(".")[2]]
    items.append(blank)
    return f"{path}.{len(items) - 1}.{first_field}"


def _drafted(entry: Reservation | Group | ScavengingRule) -> tuple[str, RuleDraft | GroupDraft | ScavengingDraft]:
    """With the list that it belongs in."""
    if isinstance(entry, Reservation):
        return "reservations", RuleDraft.of(entry)
    return ("groups", GroupDraft.of(entry)) if isinstance(entry, Group) else ("scavenging", ScavengingDraft.of(entry))


def _add_entry(draft: Draft, entry: Reservation | Group | ScavengingRule) -> str:
    path, added = _drafted(entry)
    entries = getattr(draft, path)
    taken = {each.name.strip() for each in entries}
    if added.name in taken:
        added.name = next(name for number in count(2) if (name := f"{entry.name} {number}") not in taken)
    entries.append(added)
    return f"{path}.{len(entries) - 1}.name"


def _insert_queue(draft: Draft, queue: QueueDraft, at: int) -> str:
    taken, stem = {each.name.strip().lower() for each in draft.queues}, queue.name.strip()
    if stem.lower() in taken:
        queue.name = next(name for number in count(2) if (name := f"{stem}_{number}").lower() not in taken)
    queue.key = 1 + max((each.key for each in draft.queues), default=-1)
    draft.queues.insert(at, queue)
    return f"queues.{at}.name"


def _add_queues(draft: Draft, queues: list[Queue]) -> str:
    """One that the draft has already is left as it is."""
    taken = {each.name.strip().lower() for each in draft.queues}
    for queue in queues:
        if queue.name.lower() not in taken:
            _insert_queue(draft, QueueDraft.of(queue), len(draft.queues))
    return "add-queues"
