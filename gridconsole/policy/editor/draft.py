"""A whole policy as it stands in the form, where anything may be half typed."""

import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Self

import pydantic
from pydantic import BaseModel

from gridconsole import classad
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.policy.document import Group, PolicyDocument, Reservation, Slots
from gridconsole.policy.editor.conditions import Condition
from gridconsole.policy.editor.problems import Problem, parsed
from gridconsole.policy.editor.queues import QueueDraft
from gridconsole.policy.editor.reading import Reading, conditions_of, numbers, texts
from gridconsole.policy.editor.scavenging import ScavengingDraft
from gridconsole.policy.editor.sharing import CapDraft, ResourceDraft, ShareDraft
from gridconsole.policy.editor.values import as_typed, constant_in
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Refusal

_DEEPEST_NAME = 10


class AttributeDraft(BaseModel):
    """As in a spreadsheet, a value that starts with = is an expression."""

    name: str = ""
    value: str = ""
    source: str = ""

    @classmethod
    def of(cls, name: str, text: str) -> Self:
        constant = constant_in(text)
        typed = "= " + " ".join(text.splitlines()) if constant is None else as_typed(name, constant)
        return cls(name=name, value=typed, source=text)

    def expression(self, reading: Reading, path: str) -> str:
        typed = self.value.strip()
        if self.source and typed == self.of(self.name, self.source).value:
            return self.source
        if not typed.removeprefix("=").strip():
            reading.problems[path] = Problem(f"give a value for {self.name}")
        elif not typed.startswith("="):
            try:
                return classad.literal(reading.vocabulary.constant(self.name.strip(), typed))
            except ValueError as error:
                reading.problems[path] = Problem(str(error))
        elif parsed(" " + typed[1:], path, reading.problems):
            return typed[1:]
        return "undefined"


class SlotsDraft(BaseModel):
    count: str = "1"
    cpus: str = "1"
    memory_mb: str = ""
    gpus: str = "0"
    attributes: list[AttributeDraft] = []

    @classmethod
    def of(cls, slots: Slots) -> Self:
        return cls(
            count=str(slots.count),
            cpus=str(slots.cpus),
            memory_mb=exact_size_mb(slots.memory_mb) if slots.memory_mb else "",
            gpus=str(slots.gpus),
            attributes=[AttributeDraft.of(*each) for each in slots.attributes.items()],
        )

    def values(self, reading: Reading, prefix: str) -> Values:
        attributes = {}
        for index, each in enumerate(self.attributes):
            name, path = each.name.strip(), f"{prefix}attributes.{index}"
            if name in attributes:
                reading.problems[f"{path}.name"] = Problem(f"{name} is given twice")
            elif name or each.value.strip():
                attributes[name] = each.expression(reading, f"{path}.value")
        sizes = numbers(count=self.count, cpus=self.cpus, gpus=self.gpus)
        return {**sizes, "memory_mb": self.memory_mb.strip() or None, "attributes": attributes}


class GroupDraft(BaseModel):
    name: str = ""
    nodes: Condition = Condition()
    start: Condition = Condition()
    rank: Condition = Condition()
    slots: list[SlotsDraft] = []
    owner: str = ""

    @classmethod
    def of(cls, group: Group) -> Self:
        conditions = conditions_of(group, "groups.0.", "nodes", "start", "rank")
        return cls(
            name=group.name, owner=group.owner, slots=[SlotsDraft.of(each) for each in group.slots], **conditions
        )

    def values(self, reading: Reading, prefix: str) -> Values:
        slots = [each.values(reading, f"{prefix}slots.{index}.") for index, each in enumerate(self.slots)]
        return {"name": self.name, "owner": self.owner, "slots": slots, **reading.conditions(self, prefix)}


class RuleDraft(BaseModel):
    name: str = ""
    nodes: Condition = Condition()
    cpus_per_gpu: str = ""
    memory_mb_per_gpu: str = ""
    jobs: Condition = Condition()
    lend: bool = False

    @classmethod
    def of(cls, rule: Reservation) -> Self:
        return cls(
            name=rule.name,
            cpus_per_gpu=str(rule.cpus_per_gpu),
            memory_mb_per_gpu=exact_size_mb(rule.memory_mb_per_gpu) if rule.memory_mb_per_gpu else "",
            lend=rule.lend,
            **conditions_of(rule, "reservations.0.", "nodes", "jobs"),
        )

    def values(self, reading: Reading, prefix: str) -> Values:
        amounts = {**numbers(cpus_per_gpu=self.cpus_per_gpu), "memory_mb_per_gpu": self.memory_mb_per_gpu.strip() or 0}
        return {"name": self.name, "lend": self.lend, **amounts, **reading.conditions(self, prefix)}


class Draft(BaseModel):
    version: int  # The one that it started from.
    note: str = ""
    start: Condition = Condition()
    rank: Condition = Condition()
    reservations: list[RuleDraft] = []
    groups: list[GroupDraft] = []
    scavenging: list[ScavengingDraft] = []
    queues: list[QueueDraft] = []
    caps: list[CapDraft] = []
    resources: list[ResourceDraft] = []
    shares: list[ShareDraft] = []
    order: str = ""
    patience_s: str = ""
    half_life_s: str = ""
    overflow_pool: str = ""

    @classmethod
    def of(cls, document: PolicyDocument, version: int, note: str = "") -> Self:
        return cls(
            version=version,
            note=note,
            reservations=[RuleDraft.of(each) for each in document.reservations],
            groups=[GroupDraft.of(each) for each in document.groups],
            scavenging=[ScavengingDraft.of(each) for each in document.scavenging],
            queues=[QueueDraft.of(each, key) for key, each in enumerate(document.queues)],
            caps=[CapDraft.of(each) for each in document.caps],
            resources=[ResourceDraft.of(each) for each in document.resources],
            shares=[ShareDraft.of(each) for each in document.shares],
            order=document.order,
            patience_s=exact_duration_s(document.patience_s),
            half_life_s=exact_duration_s(document.half_life_s),
            overflow_pool=document.overflow_pool,
            **conditions_of(document, "", "start", "rank"),
        )

    @classmethod
    def posted(cls, fields: Mapping[str, Any]) -> Self:
        """From fields that are named for their place, such as `groups.0.slots.1.cpus`."""
        tree: Values = {}
        try:
            for name, typed in fields.items():
                *parents, leaf = name.split(".", _DEEPEST_NAME)
                branch = tree
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[leaf] = typed.replace("\r\n", "\n")
            return cls.model_validate(_with_lists(tree))
        except (AttributeError, TypeError, ValueError):
            raise Refusal("The form could not be read. Reload the page.", HTTPStatus.BAD_REQUEST) from None

    def document(self, reading: Reading) -> PolicyDocument | None:
        """None if there are problems, which `reading` then has."""
        values = {
            **reading.conditions(self, ""),
            "reservations": [each.values(reading, f"reservations.{at}.") for at, each in enumerate(self.reservations)],
            "groups": [each.values(reading, f"groups.{at}.") for at, each in enumerate(self.groups)],
            "scavenging": [each.values(reading, f"scavenging.{at}.") for at, each in enumerate(self.scavenging)],
            "queues": [each.values(reading, f"queues.{at}.") for at, each in enumerate(self.queues)],
            "caps": [each.values() for each in self.caps],
            "resources": [each.values() for each in self.resources],
            "shares": [each.values() for each in self.shares],
            **texts(order=self.order, patience_s=self.patience_s, half_life_s=self.half_life_s),
            "overflow_pool": self.overflow_pool,
        }
        try:
            document = PolicyDocument.model_validate(values)
        except pydantic.ValidationError as error:
            refused = Refusal.from_pydantic(error.errors()).problems
            reading.problems |= dict(_placed(*each) for each in refused.items())
            return None
        for at, rule in enumerate(document.scavenging):
            reading.expressions |= {
                f"scavenging.{at}.{name}": text for name, text in rule.expressions._asdict().items()
            }
        return None if reading.problems else document


def _placed(path: str, text: str) -> tuple[str, Problem]:
    """A refusal speaks of "item 2" of a list. The form can point at the entry, or count names as people do."""
    if not (item := re.fullmatch(r"item (\d+) (.*)", text)):
        return path, Problem(text)
    if "." in path:
        return path, Problem(
            f"name {int(item[1]) + 1} {item[2]}" if path.startswith(("queues", "scavenging")) else text
        )
    return f"{path}.{item[1]}", Problem(item[2])


def _with_lists(tree: Values | str) -> object:
    if isinstance(tree, str):
        return tree
    if tree and all(name.isdecimal() for name in tree):
        return [_with_lists(tree[name]) for name in sorted(tree, key=int)]
    return {name: _with_lists(branch) for name, branch in tree.items()}
