"""How two policies differ, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gridconsole.formats.quantities import exact_size_mb
from gridconsole.formats.text import counted
from gridconsole.policy.document import Group, PolicyDocument, Reservation, Slots

Settings = Mapping[str, str]

ORDER_OF = "Order of"


@dataclass(frozen=True)
class Change:
    subject: str
    before: str  # Empty for what is added.
    after: str  # Empty for what is removed.


def between(old: PolicyDocument, new: PolicyDocument) -> list[Change]:
    groups = ({each.name: group_settings(each) for each in document.groups} for document in (old, new))
    rules = ({each.name: rule_settings(each) for each in document.reservations} for document in (old, new))
    changes = [
        Change("START", old.start, new.start),
        Change("RANK", old.rank, new.rank),
        *_of_entries("Rule", *rules),
        *_of_entries("Group", *groups),
    ]
    return [each for each in changes if each.before != each.after]


def _of_entries(kind: str, old: Mapping[str, Settings], new: Mapping[str, Settings]) -> Iterator[Change]:
    for name in {**old, **new}:
        subject = f"{kind} “{name}”"
        if name in old and name in new:
            yield from (Change(f"{subject}, {label}", old[name][label], text) for label, text in new[name].items())
        else:
            yield Change(subject, _in_full(old.get(name, {})), _in_full(new.get(name, {})))
    before, after = ("\n".join(name for name in names if name in old and name in new) for names in (old, new))
    yield Change(f"{ORDER_OF} {kind.lower()}s", before, after)


def _in_full(settings: Settings) -> str:
    return "\n".join(f"{label}: {text}" for label, text in settings.items() if text)


def rule_settings(rule: Reservation) -> Settings:
    memory = f" and {exact_size_mb(rule.memory_mb_per_gpu)}" if rule.memory_mb_per_gpu else ""
    return {
        "nodes": rule.nodes,
        "keeps": f"{counted(rule.cpus_per_gpu, 'core')}{memory} for each free GPU",
        "jobs": rule.jobs,
        "lending": "on" if rule.lend else "off",
    }


def group_settings(group: Group) -> Settings:
    slots = "\n".join(map(_slots_in_words, group.slots))
    return {"nodes": group.nodes, "START": group.start, "RANK": group.rank, "slots": slots}


def _slots_in_words(slots: Slots) -> str:
    parts = [
        counted(slots.cpus, "core"),
        exact_size_mb(slots.memory_mb) if slots.memory_mb else "",
        counted(slots.gpus, "GPU") if slots.gpus else "",
        *(f"{name} = {text}" for name, text in sorted(slots.attributes.items())),
    ]
    return f"{counted(slots.count, 'slot')} of {', '.join(filter(None, parts))}"
