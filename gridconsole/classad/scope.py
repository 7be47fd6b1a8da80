"""Where names are looked up during one evaluation, and what that evaluation has left to spend."""

from collections.abc import Callable, Mapping
from typing import Any

from gridconsole.classad.limits import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_STEPS, LimitExceeded
from gridconsole.classad.tree import Node
from gridconsole.classad.values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, Special, Value

Code = Callable[["Scope"], Any]

CLOCK_ATTRIBUTE = "currenttime"
_STEPS_PER_ENTRY = 3


class Compiled:
    """Code, with the most that one run of it costs apart from the attributes and functions that it uses."""

    __slots__ = ("code", "steps", "tree")
    code: Code
    steps: int
    tree: Node


class Evaluation:
    """Everything that changes while an expression is evaluated, so that threads share none of it."""

    __slots__ = ("depth", "draws", "now", "paid_for", "steps_left", "under_way")

    def __init__(self, now: float, steps: int, depth: int) -> None:
        self.now = now
        self.steps_left = MAX_STEPS - steps
        self.depth = depth
        self.draws = 0
        self.under_way: set[tuple[int, str]] = set()
        self.paid_for: dict[Any, Any] = {}

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitExceeded

    def descend(self, levels: int) -> None:
        self.depth += levels
        if self.depth > MAX_DEPTH:
            raise LimitExceeded


class Scope:
    """An ad or a record, whose fields are evaluated only when asked for. It is also the value of a record."""

    __slots__ = ("evaluation", "fields", "parent", "target")

    def __init__(
        self, fields: Mapping[str, Any], target: Mapping[str, Any], evaluation: Evaluation, parent: "Scope | None"
    ) -> None:
        self.fields = fields
        self.target = target
        self.evaluation = evaluation
        self.parent = parent

    def record(self, fields: Mapping[str, Any]) -> "Scope":
        return Scope(fields, self.target, self.evaluation, self)

    def my_ad(self) -> "Scope":
        scope = self
        while scope.parent is not None:
            scope = scope.parent
        return scope

    def target_ad(self) -> "Scope":
        return Scope(self.target, self.my_ad().fields, self.evaluation, None)

    def look_up(self, name: str) -> Any:
        """An unscoped name: in the enclosing records from the inside out, in this ad, and then in the other."""
        scope = self
        while scope.parent is not None:
            if name in scope.fields:
                return scope.field(name)
            self.evaluation.spend(1)
            scope = scope.parent
        return scope.field(name) if name in scope.fields else scope.target_ad().field(name)

    def field(self, name: str) -> Any:
        stored = self.fields.get(name)
        if stored is None:
            return int(self.evaluation.now) if name == CLOCK_ATTRIBUTE and self.parent is None else UNDEFINED
        if not isinstance(stored, Compiled):
            return self.adopt(stored)
        key = (id(self.fields), name)
        under_way = self.evaluation.under_way
        if key in under_way:
            return UNDEFINED
        under_way.add(key)
        value = self.run(stored)
        under_way.remove(key)
        return value

    def run(self, compiled: Compiled) -> Any:
        evaluation = self.evaluation
        levels = compiled.tree.height + 2
        evaluation.spend(compiled.steps + _STEPS_PER_ENTRY)
        evaluation.descend(levels)
        value = compiled.code(self)
        evaluation.depth -= levels
        return value

    def adopt(self, stored: Any) -> Any:
        """A Python value from an ad, paid for by its size so that what is done with it next need not be."""
        self.evaluation.spend(1)
        if isinstance(stored, str):
            self.evaluation.spend(len(stored) // CHARACTERS_PER_STEP)
            return str(stored)
        if isinstance(stored, bool | Special):
            return stored
        if isinstance(stored, int):
            return int(stored) if MIN_INTEGER <= stored <= MAX_INTEGER else ERROR
        if isinstance(stored, float):
            return float(stored)
        if isinstance(stored, tuple | list):
            return self.each(self.adopt, stored)
        if isinstance(stored, Mapping):
            return self.record(stored)
        return self.run(stored) if isinstance(stored, Compiled) else ERROR

    def export(self, value: Any) -> Value:
        """The value with its records evaluated, so that it no longer depends on this evaluation."""
        self.evaluation.spend(1)
        if type(value) is tuple:
            return self.each(self.export, value)
        if type(value) is Scope:
            fields = self.each(lambda name: self.export(value.field(name)), value.fields)
            return dict(zip(value.fields, fields, strict=True))
        return value

    def each(self, convert: Callable[[Any], Any], items: Any) -> tuple[Any, ...]:
        self.evaluation.descend(2)
        converted = tuple([convert(item) for item in items])
        self.evaluation.depth -= 2
        return converted
