"""The nodes and slots that each part of a policy bears on."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from gridconsole.classad import ANYTHING, EMPTY, Expression, is_true
from gridconsole.formats.attributes import JOB_ATTRIBUTES
from gridconsole.scheduler import ads
from gridconsole.scheduler.findings import Reach
from gridconsole.scheduler.layout import groups_of
from gridconsole.scheduler.model import Node, Slot
from gridconsole.scheduler.policy import Group, Queue, Rule, Scavenging
from gridconsole.scheduler.survey import HasTime, OutOfTime, Survey


class Coverage(NamedTuple):
    refusing: list[Slot]  # Their START can match nothing.
    groups: dict[Group, list[Node]]
    rules: dict[Rule, list[Slot]]
    queues: list[Reach]
    scavenging: dict[Scavenging, list[Node]]


def coverage(survey: Survey, job_names: Collection[str], has_time: HasTime) -> Coverage:
    """`job_names` are the custom attributes that the pool's jobs are known to use."""
    open_names = frozenset(name.lower() for name in (*JOB_ATTRIBUTES, *job_names))
    refusing = [
        slot
        for alike in survey.classes(survey.shapes.pool_reads, has_time)
        if not _could_hold(alike.sample.start, alike.sample, open_names, survey.now)
        for slot in alike.slots
    ]
    policy = survey.policy
    queues = reach_of_queues(policy.queues, survey, has_time)
    groups, rules = {each: list[Node]() for each in policy.groups}, {each: list[Slot]() for each in policy.rules}
    found = Coverage(refusing, groups, rules, queues, {each: [] for each in policy.scavenging})
    for node in survey.nodes if found.scavenging else ():
        if rule := policy.scavenging_of(node.name, ads.node_ad(node), survey.now):
            found.scavenging[rule].append(node)
    for node in survey.nodes if found.groups else ():
        for group in groups_of(ads.node_ad(node), survey.policy, survey.now):
            found.groups[group].append(node)
    for slot in survey.slots:
        for reservation in slot.reservations:
            if isinstance(reservation.source, Rule):
                found.rules[reservation.source].append(slot)
    return found


def reach_of_queues(queues: Sequence[Queue], survey: Survey, has_time: HasTime) -> list[Reach]:
    """Many queues have the same nodes, so each condition is evaluated once."""
    by_text: dict[str, Reach] = {}
    for text, condition in {queue.nodes.text: queue.nodes for queue in queues}.items():
        if not has_time():
            raise OutOfTime
        chosen = [slot for slot in survey.slots if is_true(condition.evaluate(slot.ad, now=survey.now))]
        totals = sum(slot.cpus for slot in chosen), sum(len(slot.gpus) for slot in chosen)
        by_text[text] = Reach(sorted({slot.node.name for slot in chosen}), *totals)
    return [by_text[queue.nodes.text] for queue in queues]


def _could_hold(expression: Expression, slot: Slot, open_names: frozenset[str], now: float) -> bool:
    """False only if it is certain that no job, at no time, makes it true on this slot."""
    if len(parts := expression.split("||")) > 1:
        return any(_could_hold(part, slot, open_names, now) for part in parts)
    if len(parts := expression.split("&&")) > 1:
        return all(_could_hold(part, slot, open_names, now) for part in parts)
    if (found := expression.comparison()) and type(found.value) is int:
        name = found.reference.name.lower()
        if bounds := {"requestgpus": (0, len(slot.gpus)), "requestcpus": (1, slot.cpus)}.get(name):
            asked = (*bounds, min(max(found.value, bounds[0]), bounds[1]))
            return any(is_true(expression.evaluate(slot.ad, {name: each}, now)) for each in asked)
    names = ads.reachable(expression.reads, slot.ad)
    if expression.reads_clock or ads.reads_clock(names, slot.ad) or names & {ANYTHING, *ads.MEASURED, *open_names}:
        return True
    return is_true(expression.evaluate(slot.ad, EMPTY, now))
