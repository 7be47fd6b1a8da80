"""Machines, from their slots' ads."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gridagent.bridges.adapter import clean
from gridagent.bridges.htcondor.ads import RealAd
from gridconsole.bridge_protocol import NodeFacts, Slot
from gridconsole.protocol import MAX_GPUS, Gpu

NAMES = frozenset(
    """name machine myaddress mytype condorversion state activity partitionableslot dynamicslot backfillslot cpus memory
    gpus disk totalslotcpus totalslotmemory totalslotgpus totalslotdisk assignedgpus gpus_devicename
    gpus_globalmemorymb gpus_capability opsys arch opsysandver totalloadavg draining drainreason offline absent jobid
    start requirements""".split()  # noqa: SIM905
)
_SHOWN = {"opsysandver": "OpSysAndVer", "condorversion": "CondorVersion"}
_MOST_SLOTS = 4096


def by_machine(slots: Iterable[RealAd]) -> dict[str, list[RealAd]]:
    """A backfill slot offers again what another already does."""
    machines = defaultdict(list)
    for slot in slots:
        if (name := clean(slot.text("machine"))) and not slot.holds("backfillslot"):
            machines[name].append(slot)
    return machines


def configured(slots: Sequence[RealAd]) -> list[RealAd]:
    """Dynamic slots are carved from these, so counting both would count their cores twice."""
    return [slot for slot in slots if not slot.holds("dynamicslot")]


def whole_of(slot: RealAd, what: str) -> int:
    return slot.whole(f"totalslot{what}", what)


def is_draining(slot: RealAd) -> bool:
    return slot.holds("draining") or slot.text("state") == "Drained"


def is_away(slot: RealAd) -> bool:
    return slot.holds("offline") or slot.holds("absent")


def gpu_ids(ad: RealAd) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall("[A-Za-z0-9/-]{1,100}", ad.text("assignedgpus"))))[:MAX_GPUS]


def _used(slot: RealAd, what: str, is_all_owned: bool) -> int:
    state = slot.text("state")
    if slot.holds("partitionableslot"):
        return max(0, whole_of(slot, what) - slot.whole(what))
    is_taken = state in ("Claimed", "Matched", "Preempting") or (state == "Owner" and not is_all_owned)
    return slot.whole(what) if is_taken else 0


def _gpus(slots: Sequence[RealAd]) -> tuple[Gpu, ...]:
    gpus: list[Gpu] = []
    for slot in slots:
        ids, model = gpu_ids(slot), clean(slot.text("gpus_devicename")) or "GPU"
        for at in range(min(whole_of(slot, "gpus"), MAX_GPUS)):
            is_named = at < len(ids) and all(each.uuid != ids[at] for each in gpus)
            uuid, capability = ids[at] if is_named else f"htcondor-{len(gpus)}", slot.number("gpus_capability")
            gpus.append(Gpu(uuid, model, slot.whole("gpus_globalmemorymb"), capability or None))
    return tuple(gpus[:MAX_GPUS])


def _slot(slot: RealAd) -> Slot:
    kind = "partitionable" if slot.holds("partitionableslot") else "dynamic" if slot.holds("dynamicslot") else "static"
    state = clean(f"{slot.text('state')}, {slot.text('activity')}".lower(), 100)
    amounts = slot.whole("cpus"), slot.whole("memory"), slot.whole("gpus")
    return Slot(clean(slot.text("name")).partition("@")[0], kind, state, *amounts, clean(slot.text("jobid"), 100))


def node_of(name: str, slots: Sequence[RealAd]) -> NodeFacts | None:
    if not (whole := configured(slots)):
        return None
    first, is_all_owned = whole[0], all(slot.text("state") == "Owner" for slot in whole)
    cpus, memory_mb, gpus = (
        sum(_used(slot, what, is_all_owned) for slot in whole) for what in ("cpus", "memory", "gpus")
    )
    return NodeFacts(
        name=name,
        state=clean(", ".join(sorted({slot.text("state") for slot in slots})), 100),
        cpus=sum(whole_of(slot, "cpus") for slot in whole),
        memory_mb=sum(whole_of(slot, "memory") for slot in whole),
        gpus=_gpus(whole),
        used=(cpus, memory_mb, gpus),
        online=not all(map(is_away, whole)),
        stopped=all(slot.holds("offline") and not slot.holds("absent") for slot in whole),
        draining=any(map(is_draining, whole)),
        unavailable="kept for its owner" if is_all_owned else "",
        reason=clean(first.text("drainreason")),
        system=clean(first.text("opsys").capitalize(), 100),
        architecture=clean(first.text("arch").lower(), 100),
        load_average=round(float(first.number("totalloadavg")), 1),
        attributes=tuple((shown, first.texts[name][:200]) for name, shown in _SHOWN.items() if name in first.texts),
        slots=tuple(sorted(map(_slot, slots), key=lambda slot: (len(slot.name), slot.name)))[:_MOST_SLOTS],
        start=first.texts.get("start", "")[:32_768],
    )
