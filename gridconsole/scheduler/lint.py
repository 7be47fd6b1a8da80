"""What is probably wrong with a policy, given the pool that it is for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from gridconsole.classad import Expression, nearest
from gridconsole.formats.attributes import JOB_ATTRIBUTES, NODE_ATTRIBUTES
from gridconsole.formats.scavenging import TASK_ATTRIBUTES, Expressions
from gridconsole.formats.text import counted
from gridconsole.scheduler.coverage import Coverage
from gridconsole.scheduler.findings import Lint
from gridconsole.scheduler.layout import slot_plans
from gridconsole.scheduler.model import Node, Slot
from gridconsole.scheduler.policy import ALWAYS, Policy, Rule
from gridconsole.scheduler.survey import Survey, listed, places_of

_MOST_NAMES_PER_FIELD = 10

Side = Literal["node", "job"]


class _Field(NamedTuple):
    path: str
    expression: Expression
    my: Side
    target: Side | None
    also: frozenset[str] = frozenset()  # Names that only this field has.


def lint(survey: Survey, job_names: Collection[str], found: Coverage | None) -> list[Lint]:
    """Without a coverage, only the text is checked."""
    defined: dict[Side, set[str]] = {
        "node": {*NODE_ATTRIBUTES, *survey.custom_names()},
        "job": {*JOB_ATTRIBUTES, *job_names},
    }
    fields = list(_fields(survey.policy))
    used = {each.name for field in fields for each in field.expression.references}
    warnings = _once_for_queues(
        Lint(field.path, text) for field in fields for text in _about_text(field, defined, used)
    )
    if found and survey.nodes:
        warnings += [*_about_start(survey, found), *_about_groups(survey, found), *_about_rules(found)]
        warnings += _about_scavenging(survey, found)
    return warnings


def _once_for_queues(warnings: Iterable[Lint]) -> list[Lint]:
    """Many queues are copies of one, and a dozen copies of a warning would bury the others."""
    firsts: dict[object, Lint] = {}
    for each in warnings:
        firsts.setdefault(each.text if each.field.startswith("queues.") else each, each)
    return list(firsts.values())


def _fields(policy: Policy) -> Iterator[_Field]:
    yield from (_Field("start", policy.start, "node", "job"), _Field("rank", policy.rank, "node", "job"))
    for index, group in enumerate(policy.groups):
        yield _Field(f"groups.{index}.nodes", group.nodes, "node", None)
        for name, expression in (("start", group.start), ("rank", group.rank)):
            if expression:
                yield _Field(f"groups.{index}.{name}", expression, "node", "job")
    for index, rule in enumerate(policy.rules):
        yield _Field(f"reservations.{index}.nodes", rule.nodes, "node", None)
        yield _Field(f"reservations.{index}.jobs", rule.jobs, "job", "node")
    for index, each in enumerate(policy.scavenging):
        yield _Field(f"scavenging.{index}.nodes", each.nodes, "node", None)
        yield _Field(f"scavenging.{index}.start", each.start, "node", None)
        for name, expression in zip(Expressions._fields[1:], each.expressions[1:], strict=True):
            yield _Field(
                f"scavenging.{index}.{name}", expression, "node", "job", frozenset(map(str.lower, TASK_ATTRIBUTES))
            )
    for index, queue in enumerate(policy.queues):
        yield _Field(f"queues.{index}.nodes", queue.nodes, "node", None)


def _about_text(field: _Field, defined: dict[Side, set[str]], used: set[str]) -> Iterator[str]:
    yield from (f"At {mistake}.".replace("?.", "?") for mistake in field.expression.warnings())
    folded = {side: {name.lower() for name in names} for side, names in defined.items()}
    misplaced = {}
    for name, scope, _ in field.expression.references:
        searched = [field.my] if scope == "my" else [field.target] if scope else [field.my, field.target]
        if name.lower() not in field.also and not any(side and name.lower() in folded[side] for side in searched):
            misplaced[name.lower()] = name, scope
    for name, scope in list(misplaced.values())[:_MOST_NAMES_PER_FIELD]:
        if (owner := next((side for side in folded if name.lower() in folded[side]), None)) is None:
            yield f"No node or job defines {name}.{_suggestion(name, defined, used)}"
        elif owner not in (field.my, field.target):
            yield f"{name} belongs to jobs, and this condition is about nodes alone."
        else:
            right = "MY" if owner == field.my else "TARGET"
            yield f"{name} belongs to {owner}s, so here it is {right}.{name}, not {(scope or '').upper()}.{name}."


def _suggestion(name: str, defined: dict[Side, set[str]], used: set[str]) -> str:
    if meant := nearest(name, defined["node"] | defined["job"]):
        return f" Did you mean {meant}?"
    # No job may have been marked yet, but a policy that spells a name in two ways has one of them wrong.
    return f" Did you mean {meant}, which this policy also uses?" if (meant := nearest(name, used)) else ""


def _about_start(survey: Survey, found: Coverage) -> Iterator[Lint]:
    paths: dict[Node, str] = {}
    for index, (group, nodes) in reversed(list(enumerate(found.groups.items()))):
        paths |= dict.fromkeys(nodes if group.start else (), f"groups.{index}.start")
    by_path = defaultdict(list)
    for slot in found.refusing:
        by_path[paths.get(slot.node, "start")].append(slot)
    for path, slots in by_path.items():
        places = places_of(slots)
        names = listed([*places.slots, *places.nodes])
        yield Lint(path, f"{counted(len(slots), 'slot')} can match nothing, and would stay idle: {names}.")


def _about_groups(survey: Survey, found: Coverage) -> Iterator[Lint]:
    divided: set[Node] = set()
    for index, (group, nodes) in enumerate(found.groups.items()):
        if not nodes:
            yield Lint(f"groups.{index}.nodes", f"Group “{group.name}” selects no node.")
        own = [node for node in nodes if node not in divided] if group.slots else []
        divided.update(own)
        if short := [node.name for node in own if len(node.slots) < len(slot_plans([group]))]:
            yield Lint(f"groups.{index}.slots", f"Not all of these slots fit on {listed(short)}; those are left out.")
        in_slots = {node: sum(len(slot.gpus) + len(slot.withheld) for slot in node.slots) for node in own}
        if spare := [node.name for node in own if in_slots[node] < len(node.gpus)]:
            yield Lint(f"groups.{index}.slots", f"Some GPUs of {listed(spare)} are in no slot, and would stay idle.")


def _about_rules(found: Coverage) -> Iterator[Lint]:
    for index, (rule, slots) in enumerate(found.rules.items()):
        path = f"reservations.{index}"
        if not (rule.cpus_per_gpu or rule.memory_mb_per_gpu):
            yield Lint(f"{path}.cpus_per_gpu", f"Rule “{rule.name}” keeps no cores and no memory.")
        elif not slots:
            yield Lint(f"{path}.nodes", f"Rule “{rule.name}” selects no node that has a GPU.")
        elif small := [slot for slot in slots if not slot.number and _is_too_small(slot, rule)]:
            names = listed(places_of(small).nodes)
            yield Lint(f"{path}.cpus_per_gpu", f"Rule “{rule.name}” would keep more than there is on {names}.")


def _about_scavenging(survey: Survey, found: Coverage) -> Iterator[Lint]:
    for index, (rule, nodes) in enumerate(found.scavenging.items()):
        path = f"scavenging.{index}"
        if not (nodes or rule.servers):  # Monitor-only nodes are not in the survey.
            beyond = " that an earlier one does not" if index else ""
            yield Lint(f"{path}.nodes", f"Scavenging rule “{rule.name}” selects no node{beyond}.")
        elif len(nodes) == len(survey.nodes) > 1 and rule.nodes == ALWAYS and not rule.servers:
            yield Lint(f"{path}.nodes", f"Scavenging rule “{rule.name}” takes in every node, dedicated ones too.")


def _is_too_small(slot: Slot, rule: Rule) -> bool:
    gpus = len(slot.gpus)
    return rule.cpus_per_gpu * gpus > slot.cpus or rule.memory_mb_per_gpu * gpus > slot.memory_mb
