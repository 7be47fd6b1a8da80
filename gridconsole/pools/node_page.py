"""The rows of a node's page: its bars, its slots, the rules that apply, and its attributes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from gridconsole import classad
from gridconsole.formats.attributes import DEFAULTS_OF_NODES, NODE_ATTRIBUTES
from gridconsole.pools.allocation import Holding, cores_meter, gpus_meter, memory_meter, standing
from gridconsole.pools.installers import current_build
from gridconsole.pools.models import Node
from gridconsole.pools.scores import SCORE_ATTRIBUTES
from gridconsole.scheduler.findings import SlotState
from gridconsole.scheduler.layout import lay_out
from gridconsole.scheduler.policy import Policy


class SlotRow(NamedTuple):
    slot: SlotState
    gpu_numbers: list[int]
    own_attributes: list[tuple[str, str]]
    job_id: int | None
    state: str


class RuleRow(NamedTuple):
    sentence: str
    slot_numbers: list[int]  # Empty if it applies to the whole node.


class AttributeRow(NamedTuple):
    name: str
    text: str  # For one of ours that differs between fixed slots, each value that it has.
    source: str
    remark: str
    lacks_quotes: bool = False


def panels(node: Node, claims: Sequence[Holding], slots: Sequence[SlotState]) -> dict[str, Any]:
    measures = (cores_meter, memory_meter, gpus_meter) if node.gpus else (cores_meter, memory_meter)
    meters = [measure(node, claims, slots) for measure in measures]
    borrowing = Counter(claim.job_id for claim in claims if standing(claim) == "borrowing")
    evicting = Counter((claim.job_id, claim.eviction) for claim in claims if claim.eviction)
    awaits_benchmark = node.can_benchmark and node.benchmark_request > node.benchmark_answered
    return {
        "meters": meters,
        "has_idle_reserve": any(meter.reserved for meter in meters),
        "power_source": power_source(node),
        "is_up_to_date": node.agent_build == current_build(),
        "awaits_benchmark": awaits_benchmark,
        "may_benchmark": node.can_benchmark and not (awaits_benchmark or node.monitor_only),
        "slots": fixed_slot_rows(node, claims, slots),
        "rules": rule_rows(slots),
        "start": start_condition(slots),
        "attributes": attribute_rows(node, slots),
        "borrowing": sorted(borrowing.items()),
        "evicting": [(job_id, reason, count) for (job_id, reason), count in sorted(evicting.items())],
    }


def _occupant(claim: Holding | None) -> tuple[int | None, str]:
    return (claim.job_id, standing(claim)) if claim else (None, "free")


def power_source(node: Node) -> str:
    """Where `power_w` comes from, and so what it leaves out."""
    if node.busy_power_w is not None:
        return "estimated from what is declared"
    has_gpu_power = any(each.reading and each.reading.power_w is not None for each in node.gpu_statuses)
    parts = ["processors", "memory"] * (node.cpu_power_w is not None) + ["GPUs"] * has_gpu_power
    return f"measured ({', '.join(parts)})" if parts else "measured"


def fixed_slot_rows(node: Node, claims: Sequence[Holding], slots: Sequence[SlotState]) -> list[SlotRow]:
    claim_in = {claim.slot: claim for claim in claims}
    shared = node.attributes
    return [
        SlotRow(
            slot,
            [number for number, device in enumerate(node.devices) if device["uuid"] in slot.gpu_uuids],
            [(name, text) for name, text in slot.attributes.items() if _is_custom(name) and shared.get(name) != text],
            *_occupant(claim_in.get(slot.number)),
        )
        for slot in slots
        if slot.is_fixed
    ]


def _is_custom(name: str) -> bool:
    return name not in NODE_ATTRIBUTES


def rule_rows(slots: Sequence[SlotState]) -> list[RuleRow]:
    numbers = defaultdict(list)
    for slot in slots:
        for sentence in dict.fromkeys(slot.reservations):
            numbers[sentence].append(slot.number)
    return [RuleRow(sentence, each if len(each) < len(slots) else []) for sentence, each in numbers.items()]


def owning_project(node: Node, policy: Policy, now: float) -> str:
    """Empty if none has first claim on it."""
    return next((slot.owner for slot in lay_out(node.for_scheduler(), policy, now)), "")


def start_condition(slots: Sequence[SlotState]) -> str:
    """Empty if it accepts any job. A node's slots share one START."""
    return next((slot.start for slot in slots if slot.start.lower() != "true"), "")


def attribute_rows(node: Node, slots: Sequence[SlotState]) -> list[AttributeRow]:
    """Custom ones first. Letter case does not tell names apart."""
    everything = node.attributes
    known = {name.lower() for name in (*everything, *NODE_ATTRIBUTES)}
    from_agent = {name.lower(): text for name, text in node.agent_attributes.items()}
    from_console = {name.lower() for name in node.labels}
    custom, ours = [], []
    for name, text in everything.items():
        lacks_quotes = classad.is_attribute_name(text) and text.lower() not in known
        if name.lower() in from_console:
            overridden = from_agent.get(name.lower())
            remark = f"Overrides the agent's {overridden}" if overridden else ""
            custom.append(AttributeRow(name, text, "console", remark, lacks_quotes))
        elif name.lower() in from_agent and (_is_custom(name) or name in DEFAULTS_OF_NODES):
            custom.append(
                AttributeRow(name, text, node.pool.outside.name if node.pool.outside else "agent", "", lacks_quotes)
            )
        elif not node.outside_name:  # Another scheduler's jobs never see ours.
            meaning = NODE_ATTRIBUTES.get(name) or SCORE_ATTRIBUTES.get(name, "")
            ours.append(AttributeRow(name, _in_slots(name, slots) or text, "gridconsole", meaning))
    return sorted(custom, key=lambda row: row.name.lower()) + ours


def _in_slots(name: str, slots: Sequence[SlotState]) -> str:
    """Jobs are matched with a split node's slots, and never see its values as a whole."""
    return ", ".join(dict.fromkeys(slot.attributes.get(name, "undefined") for slot in slots if slot.is_fixed))
