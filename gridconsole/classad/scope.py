"""Where names are looked up during one evaluation, and what that evaluation has left to spend."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, NoReturn

from gridconsole.classad.limits import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_STEPS, LimitExceeded
from gridconsole.classad.tree import Node
from gridconsole.classad.values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, Special, Value

Code = Callable[["Scope"], Any]

CLOCK_ATTRIBUTE = "currenttime"
_STEPS_PER_ENTRY = 3


class Compiled:
    """A tree, and the code that evaluates it."""

    __slots__ = ("code", "tree")
    code: Code
    tree: Node

    def __init__(self, tree: Node, code: Code) -> None:
        object.__setattr__(self, "tree", tree)
        object.__setattr__(self, "code", code)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("an expression cannot be changed")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("an expression cannot be changed")


class Evaluation:
    """Everything that changes while an expression is evaluated, so that threads share none of it."""

    __slots__ = ("depth", "draws", "now", "patterns_paid_for", "steps_left", "under_way")

    def __init__(self, now: float, steps: int, depth: int) -> None:
        self.now = now
        self.steps_left = MAX_STEPS - steps
        self.depth = depth
        self.draws = 0
        self.under_way: set[tuple[int, int, str]] = set()
        self.patterns_paid_for: set[tuple[str, str]] = set()

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitExceeded

    def spend_on_text(self, length: int) -> None:
        self.spend(length // CHARACTERS_PER_STEP)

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

    def target_ad(self) -> "Scope":
        return Scope(self.target, self.holder(None).fields, self.evaluation, None)

    def holder(self, name: str | None) -> "Scope":
        """The innermost record around here that has the name, or else the ad."""
        scope = self
        while scope.parent is not None and name not in scope.fields:
            self.evaluation.spend(1)
            scope = scope.parent
        return scope

    def select(self, name: str) -> Any:
        """`record.name` and `MY.name`. As in HTCondor, what a record lacks is taken from around it."""
        return self.holder(name).field(name)

    def look_up(self, name: str) -> Any:
        """An unscoped name. HTCondor does not try the other ad from inside a record."""
        return self.select(name) if self.parent is not None or name in self.fields else self.target_ad().field(name)

    def field(self, name: str) -> Any:
        if name == CLOCK_ATTRIBUTE and self.parent is None:
            return int(self.evaluation.now)
        stored = self.fields.get(name)
        if stored is None:
            return UNDEFINED
        if not isinstance(stored, Compiled):
            return self.adopt(stored)
        key = (id(self.fields), id(self.target), name)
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
        evaluation.spend(compiled.tree.steps + _STEPS_PER_ENTRY)
        evaluation.descend(levels)
        value = compiled.code(self)
        evaluation.depth -= levels
        return value

    def adopt(self, stored: Any) -> Any:
        """A Python value from an ad, paid for by its size so that what is done with it next need not be."""
        self.evaluation.spend(1)
        if isinstance(stored, str):
            self.evaluation.spend_on_text(len(stored))
            return str(stored)
        if isinstance(stored, bool | Special | datetime | timedelta):
            return stored
        if isinstance(stored, int):
            return int(stored) if MIN_INTEGER <= stored <= MAX_INTEGER else ERROR
        if isinstance(stored, float):
            return float(stored)
        if isinstance(stored, tuple | list):
            self.evaluation.spend(len(stored))
            return self.each(self.adopt, stored)
        if isinstance(stored, Mapping):
            return self.record(stored)
        return self.run(stored) if isinstance(stored, Compiled) else ERROR

    def export(self, value: Any) -> Value:
        """The value with its records evaluated, so that it no longer depends on this evaluation."""
        self.evaluation.spend(1)
        if type(value) is tuple:
            return self.each(self.export, value)
        if isinstance(value, Scope):
            fields = self.each(lambda name: self.export(value.field(name)), value.fields)
            return dict(zip(value.fields, fields, strict=True))
        return value

    def each(self, convert: Callable[[Any], Any], items: Any) -> tuple[Any, ...]:
        self.evaluation.descend(2)
        converted = tuple([convert(item) for item in items])
        self.evaluation.depth -= 2
        return converted


class Context(Scope):
    """A record as `evalInEachContext` sees it: behind its fields lie those of the caller's ad and its target."""

    __slots__ = ("viewed",)

    def __init__(self, viewed: Scope, caller: Scope) -> None:
        super().__init__(viewed.fields, caller.target, caller.evaluation, caller)
        self.viewed = viewed

    def look_up(self, name: str) -> Any:
        holder = self.holder(name)
        return holder.field(name) if name in holder.fields else holder.look_up(name)

    def field(self, name: str) -> Any:
        return self.viewed.field(name)
