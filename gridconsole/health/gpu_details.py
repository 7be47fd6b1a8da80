"""What is worked out only for the few GPUs that someone is looking at."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.formats.quantities import format_size_mb
from gridconsole.health.census import Device
from gridconsole.policy.current import policy_of
from gridconsole.pools.models import Intent, Node
from gridconsole.protocol import GpuReading
from gridconsole.scheduler.layout import lay_out
from gridconsole.scheduler.model import Slot
from gridconsole.scheduler.policy import Rule


class Process(NamedTuple):
    """One that is not the grid's. Like a job, its owner is public and what it runs is not."""

    user: str
    memory_mb: int | None
    pid: int | None
    program: str | None

    @property
    def phrase(self) -> str:
        memory = None if self.memory_mb is None else format_size_mb(self.memory_mb)
        details = ", ".join(filter(None, (self.program, f"process {self.pid}" if self.pid else None, memory)))
        return (self.user or "an account that the agent cannot see") + (f" ({details})" if details else "")


class ShownFault(NamedTuple):
    kind: str
    text: str
    since: datetime
    is_sick: bool
    is_latched: bool


class Detailed(NamedTuple):
    device: Device
    reading: GpuReading | None  # Without its processes.
    processes: list[Process]
    faults: list[ShownFault]  # Those that make it sick come first.
    rules: list[str]  # The names of those that keep cores or memory for it.
    project: str  # The one that owns its node.
    slot: int | None  # The number of the fixed slot that has it.
    pending_action: str | None

    @property
    def is_kept_out(self) -> bool:
        """Until an operator returns it."""
        return any(each.is_sick and each.is_latched for each in self.faults)


def detailed(viewer: User, devices: Sequence[Device]) -> list[Detailed]:
    slots, pending = _slots(devices), _pending()
    rows = []
    for device in devices:
        key = device.node.id, device.gpu.uuid
        slot = slots.get(key)
        sees_programs = allowed(viewer, Action.SEE_PROCESSES, pool_id=device.node.pool_id)
        processes = [
            Process(each.user, each.memory_mb, *((each.pid, each.program) if sees_programs else (None, None)))
            for each in device.outsiders
        ]
        faults = [
            ShownFault(each.kind, each.text, datetime.fromtimestamp(each.since, UTC), each.is_sick, each.is_latched)
            for each in sorted(device.faults, key=lambda each: not each.is_sick)
        ]
        reservations = slot.reservations if slot and device.gpu in slot.gpus else ()  # None is for one withheld.
        rules = [each.source.name for each in reservations if isinstance(each.source, Rule)]
        place = (slot.owner, slot.number or None) if slot else ("", None)
        action = "forget" if key in pending and device.number is None else pending.get(key)
        reading = device.reading and replace(device.reading, outsiders=[])
        rows.append(Detailed(device, reading, processes, faults, rules, *place, action))
    return rows


def _slots(devices: Sequence[Device]) -> dict[tuple[int, str], Slot]:
    policies = {pool_id: policy_of(pool_id).compiled() for pool_id in {each.node.pool_id for each in devices}}
    ruled = [pool_id for pool_id, policy in policies.items() if policy.rules or policy.groups]
    nodes, now = Node.objects.filter(id__in={each.node.id for each in devices}, pool__in=ruled), time.time()
    return {
        (node.id, gpu.uuid): slot
        for node in nodes
        for slot in lay_out(node.for_scheduler(), policies[node.pool_id], now)
        for gpu in (*slot.gpus, *slot.withheld)
    }


def _pending() -> dict[tuple[int, str], str]:
    words = {Intent.Action.TAKE_OUT_GPU.value: "take-out", Intent.Action.RETURN_GPU.value: "return"}
    intents = Intent.objects.filter(action__in=words).order_by("id")
    return {(each.details["node_id"], each.details["uuid"]): words[each.action] for each in intents}
