"""Nodes, from sinfo."""

import re
from collections import defaultdict
from collections.abc import Iterable

from gridagent.bridges.adapter import clean
from gridagent.bridges.slurm.commands import Row, whole
from gridagent.bridges.slurm.gres import gpu_count, gpus_in
from gridconsole import classad
from gridconsole.bridge_protocol import NodeFacts
from gridconsole.protocol import MAX_GPUS, Gpu

FIELDS = (
    *("NodeList", "NodeHost", "Partition", "StateLong", "StateComplete", "CPUsState", "Memory", "AllocMem"),
    *("CPUsLoad", "Gres", "GresUsed", "Features", "Reason"),
)
_SIGNS = {
    "*": "not_responding",
    "~": "powered_down",
    "#": "powering_up",
    "!": "power_down",
    "%": "powering_down",
    "$": "maint",
    "@": "reboot_requested",
    "^": "reboot_issued",
    "-": "planned",
}
_DOWN = {"down", "not_responding", "no_respond", "unknown", "future", "inval", "invalid", "invalid_reg", "error"}
_DRAINED = {"drain", "drained", "draining", "fail", "failing"}
_STOPPED = {"powered_down", "powering_up", "powering_down", "power_up"}
_WORKING = {"idle", "mixed", "allocated", "completing", "cloud", "dynamic_norm", "dynamic_future", "dynamic", "planned"}
_UNAVAILABLE = {
    "maint": "in a maintenance reservation",
    "maintenance": "in a maintenance reservation",
    "reserved": "in a reservation",
    "power_down": "about to be powered down",
    "reboot_requested": "waiting to be rebooted",
    "reboot_issued": "being rebooted",
    "reboot": "being rebooted",
    "blocked": "blocked by an exclusive job",
}


def nodes_in(rows: Iterable[Row]) -> list[NodeFacts]:
    """A node has a row for each partition that it is in."""
    by_name = defaultdict(list)
    for row in rows:
        by_name[row["nodelist"]].append(row)
    return [_node(own[0], [each["partition"].removesuffix("*") for each in own]) for own in by_name.values()]


def flags_in(*states: str) -> set[str]:
    text = "+".join(states).lower()
    return {*re.findall("[a-z_]+", text), *(flag for sign, flag in _SIGNS.items() if sign in text)}


def _node(row: Row, partitions: list[str]) -> NodeFacts:
    flags = flags_in(row["statelong"], row["statecomplete"])
    cores = row["cpusstate"].split("/")  # Allocated, idle, other and all.
    models = [model or "GPU" for model, count in gpus_in(row["gres"]) for _ in range(min(count, MAX_GPUS))]
    is_stopped = bool(flags & _STOPPED) and "down" not in flags
    # A state that a later Slurm adds is not taken for free capacity.
    others = sorted(flags - _DOWN - _DRAINED - _STOPPED - _WORKING)
    attributes = {"Partitions": ",".join(filter(None, partitions)), "Features": row["features"]}
    return NodeFacts(
        name=clean(row["nodelist"]),
        state=clean(row["statecomplete"] or row["statelong"], 100),
        cpus=whole(cores[-1]),
        memory_mb=whole(row["memory"]),
        gpus=tuple(Gpu(f"slurm-{at}", clean(model), 0) for at, model in enumerate(models[:MAX_GPUS])),
        used=(whole(cores[0]), whole(row["allocmem"]), gpu_count(row["gresused"])),
        host=clean(row["nodehost"]),
        online=not (flags & _DOWN or is_stopped),
        stopped=is_stopped,
        draining=bool(flags & _DRAINED),
        unavailable=_UNAVAILABLE.get(others[0], f"in the state {others[0]}") if others else "",
        reason="" if row["reason"] == "none" else clean(row["reason"]),
        system="Linux",
        load_average=round(float(row["cpusload"]), 1) if re.fullmatch("[0-9]+[.][0-9]+", row["cpusload"]) else 0.0,
        attributes=tuple((name, classad.literal(clean(text, 4000))) for name, text in attributes.items() if text),
    )
