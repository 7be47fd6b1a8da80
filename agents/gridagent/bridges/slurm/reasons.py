"""Slurm's reasons for waiting, in plain words."""

import functools
import re

from gridagent.bridges.adapter import clean
from gridconsole.bridge_protocol import Diagnosis

_PASSING = {
    "None": "Slurm has not considered it yet.",
    "WaitingForScheduling": "Slurm has not considered it yet.",
    "Priority": "Jobs of higher priority are ahead of it.",
    "Resources": "It is next in line, and waits for nodes with enough free cores, memory or GPUs.",
    "Dependency": "It waits for another job.",
    "BeginTime": "Its earliest start has not come yet.",
    "JobArrayTaskLimit": "It is at its own limit of tasks at once.",
    "Licenses": "It waits for a licence to come free.",
    "Reservation": "It waits for its reservation to begin, or to have room.",
    "Cleaning": "It is being cleaned up after its last run.",
    "Prolog": "Its nodes are being prepared.",
    "NodeDown": "A node that it needs is down.",
    "ReqNodeNotAvail": "Nodes that it needs are down, drained or reserved, perhaps for maintenance to come.",
    "Nodes": "Nodes that it needs are down, drained, or kept for partitions of higher priority.",
    "PartitionDown": "Its partition is down.",
    "PartitionInactive": "Its partition is inactive.",
    "FrontEndDown": "No front end is available to run it.",
    "QOSUsageThreshold": "Its fair share is below what its QOS requires.",
    "AssociationJobLimit": "Its account is running as many jobs as it may.",
    "AssociationResourceLimit": "Its account is using as many resources as it may.",
    "QOSJobLimit": "Its QOS is running as many jobs as it may.",
    "QOSResourceLimit": "Its QOS is using as many resources as it may.",
}
_LASTING = {
    "JobHeldUser": "It is held until it is released.",
    "JobHeldAdmin": "An administrator has held it, and only an administrator can release it.",
    "JobHoldMaxRequeue": "It is held, having been requeued too often.",
    "launch": "It is held, because it could not be launched.",
    "DependencyNeverSatisfied": "What it waits for can no longer happen. Cancel it, and submit it again.",
    "BadConstraints": "No node has the features that it asks for.",
    "PartitionConfig": "It asks for more than its partition has, or allows.",
    "PartitionNodeLimit": "It asks for a number of nodes that its partition does not allow, or have in service.",
    "PartitionTimeLimit": "Its time limit is longer than its partition allows. Submit it with a shorter one.",
    "InvalidAccount": "Its account is not valid.",
    "InvalidQOS": "Its QOS is not valid.",
    "AccountNotAllowed": "Its partition is not open to its account.",
    "QOSNotAllowed": "Its partition is not open to its QOS.",
    "AssociationTimeLimit": "Its account has used up its time.",
    "QOSTimeLimit": "Its QOS has used up its time.",
    "ReservationDeleted": "It is held, because its reservation was deleted.",
}
_LIMIT = re.compile(r"(QOS|Assoc|)(Grp|Max|Min)(\w+?)(?:Per(Job|Node|User|Account))?(?:Limit|NotSatisfied)?")
_MEASURES = {
    "cpu": "cores",
    "mem": "memory",
    "node": "nodes",
    "gres": "GPUs or other devices",
    "submit": "submitted jobs",
    "job": "running jobs",
    "wall": "run time",
    "lic": "licences",
    "billing": "service units",
}
HELD = frozenset({"JobHeldUser", "JobHeldAdmin", "JobHoldMaxRequeue", "launch", "ReservationDeleted"})
BLOCKED = frozenset({"Dependency", "DependencyNeverSatisfied", "BeginTime"})


def code_of(reason: str) -> str:
    """Some go on, as in `ReqNodeNotAvail, UnavailableNodes:n1`."""
    return re.split(r"\W", reason or "None", maxsplit=1)[0]


@functools.lru_cache(maxsize=1024)
def diagnose(reason: str) -> Diagnosis:
    code, reason = code_of(reason), clean(reason, 300)
    if limit := _LIMIT.fullmatch(code):
        sentence, needs_action = _of_limit(*limit.groups(""))
    else:
        sentence, needs_action = _PASSING.get(code) or _LASTING.get(code, ""), code in _LASTING
    if code == "None":
        return Diagnosis(sentence)
    return Diagnosis(f"{sentence} (Slurm says {reason}.)" if sentence else f"Slurm says: {reason}.", needs_action)


def _of_limit(whose: str, bound: str, what: str, per: str) -> tuple[str, bool]:
    setter = "account" if whose == "Assoc" else "QOS"
    measure = next((words for stem, words in _MEASURES.items() if what.lower().startswith(stem)), "some resource")
    measure = f"minutes of {measure}" if "Min" in what else measure
    if bound == "Min":
        return f"It asks for fewer {measure} than its {setter} requires.", True
    if per in ("Job", "Node"):
        return f"It asks for more {measure} than its {setter} allows for one {per.lower()}.", True
    holder = {"User": "Its owner is", "Account": "Its account is"}.get(per, f"Its {setter} is")
    return f"{holder} at the limit on {measure}{f' that its {setter} sets' if per else ''}.", False
