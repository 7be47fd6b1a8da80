"""How two policies differ, in words."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from gridconsole.formats import limits
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.text import counted
from gridconsole.policy.document import Cap, Entry, Group, PolicyDocument, Queue, Reservation, Slots
from gridconsole.policy.scavenging import ScavengingRule

Settings = Mapping[str, str]

ORDER_OF = "Order of"


@dataclass(frozen=True)
class Change:
    subject: str
    before: str  # Empty for what is added.
    after: str  # Empty for what is removed.


def between(old: PolicyDocument, new: PolicyDocument) -> list[Change]:
    caps = (
        {f"Cap on {limits.capped(each.per, each.name)}": _cap_in_words(each) for each in at.caps} for at in (old, new)
    )
    resources = ({f"Resource “{each.name}”": f"{each.count:,}" for each in at.resources} for at in (old, new))
    shares = ({f"Share of “{each.name}”": f"{each.share:,}" for each in at.shares} for at in (old, new))
    changes = [
        Change("START", old.start, new.start),
        Change("RANK", old.rank, new.rank),
        *_of_entries("Queue", old.queues, new.queues, queue_settings, unsaid=queue_settings(Queue(name="usual"))),
        *_of_entries("Rule", old.reservations, new.reservations, rule_settings, unsaid={}),
        *_of_entries("Group", old.groups, new.groups, group_settings, unsaid={}),
        *_of_entries("Scavenging rule", old.scavenging, new.scavenging, scavenging_settings, unsaid={}),
        Change("Job order", old.order, new.order),
        Change("Patience", exact_duration_s(old.patience_s), exact_duration_s(new.patience_s)),
        Change("Half-life of usage", exact_duration_s(old.half_life_s), exact_duration_s(new.half_life_s)),
        *_of_lines(*shares),
        *_of_lines(*caps),
        *_of_lines(*resources),
        Change("Overflow pool", old.overflow_pool, new.overflow_pool),
    ]
    return [each for each in changes if each.before != each.after]


def _of_lines(old: Settings, new: Settings) -> Iterator[Change]:
    return (Change(subject, old.get(subject, ""), new.get(subject, "")) for subject in {**old, **new})


def _of_entries(
    kind: str, earlier: list[Entry], later: list[Entry], settings: Callable[[Entry], Settings], unsaid: Settings
) -> Iterator[Change]:
    """`unsaid` are the settings that are not worth a line when a whole entry comes or goes."""
    old, new = ({each.name: settings(each) for each in entries} for entries in (earlier, later))
    for name in {**old, **new}:
        subject = f"{kind} “{name}”"
        if name in old and name in new:
            yield from (Change(f"{subject}, {label}", old[name][label], text) for label, text in new[name].items())
        else:
            yield Change(subject, _in_full(old.get(name, {}), unsaid), _in_full(new.get(name, {}), unsaid))
    before, after = ("\n".join(name for name in names if name in old and name in new) for names in (old, new))
    yield Change(f"{ORDER_OF} {kind.lower()}s", before, after)


def _in_full(settings: Settings, unsaid: Settings) -> str:
    said = {label: text for label, text in settings.items() if label == "nodes" or text != unsaid.get(label, "")}
    return "\n".join(f"{label}: {text}" for label, text in said.items())


def queue_settings(queue: Queue) -> Settings:
    return {
        "nodes": queue.nodes,
        "for": limits.audience(queue.users, queue.projects),
        "longest time": exact_duration_s(queue.max_time_s) if queue.max_time_s else "no limit",
        "default time": exact_duration_s(queue.default_time_s) if queue.default_time_s else "the longest",
        "cores": limits.span(limits.as_text(queue.min_cpus), limits.as_text(queue.max_cpus)),
        "running per user": limits.as_text(queue.max_running_per_user) or "no limit",
        "queued per user": limits.as_text(queue.max_queued_per_user) or "no limit",
        "use of nodes": "whole" if queue.exclusive else "shared",
        "priority": str(queue.priority),
        "state": "open" if queue.open else "closed",
        "service units": limits.rates(queue.units_per_core_hour, queue.units_per_gpu_hour),
    }


def _cap_in_words(cap: Cap) -> str:
    return limits.amounts(cap.cpus, cap.memory_mb, cap.gpus) + "; evictable work beyond" * cap.evictable_beyond


def rule_settings(rule: Reservation) -> Settings:
    memory = f" and {exact_size_mb(rule.memory_mb_per_gpu)}" if rule.memory_mb_per_gpu else ""
    return {
        "nodes": rule.nodes,
        "keeps": f"{counted(rule.cpus_per_gpu, 'core')}{memory} for each free GPU",
        "jobs": rule.jobs,
        "lending": "on" if rule.lend else "off",
    }


def scavenging_settings(rule: ScavengingRule) -> Settings:
    return {"nodes": rule.nodes, "servers": ", ".join(rule.servers), **rule.titled_expressions}


def group_settings(group: Group) -> Settings:
    slots = "\n".join(map(_slots_in_words, group.slots))
    return {"nodes": group.nodes, "START": group.start, "RANK": group.rank, "slots": slots, "owner": group.owner}


def _slots_in_words(slots: Slots) -> str:
    parts = [
        counted(slots.cpus, "core"),
        exact_size_mb(slots.memory_mb) if slots.memory_mb else "",
        counted(slots.gpus, "GPU") if slots.gpus else "",
        *(f"{name} = {text}" for name, text in sorted(slots.attributes.items())),
    ]
    return f"{counted(slots.count, 'slot')} of {', '.join(filter(None, parts))}"
