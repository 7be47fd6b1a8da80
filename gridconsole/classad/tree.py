"""The syntax tree. Each node knows its place in the text, as the slice `start:end`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gridconsole.classad.limits import CHARACTERS_PER_STEP
from gridconsole.classad.values import Special


@dataclass(frozen=True, slots=True)
class Node:
    start: int
    end: int
    height: int = field(init=False, repr=False, compare=False)
    steps: int = field(init=False, repr=False, compare=False)  # To evaluate it, less what lookups and calls add.

    def __post_init__(self) -> None:
        if children := self.children:
            height, steps = max([child.height for child in children]), sum([child.steps for child in children])
        else:
            height, steps = 0, (self.end - self.start) // CHARACTERS_PER_STEP
        object.__setattr__(self, "height", height + 1)
        object.__setattr__(self, "steps", steps + 1)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(frozen=True, slots=True)
class Literal(Node):
    value: bool | int | float | str | Special


@dataclass(frozen=True, slots=True)
class Attribute(Node):
    name: str
    scope: str | None


@dataclass(frozen=True, slots=True)
class WholeAd(Node):
    """`MY` or `TARGET` with no name after it."""

    scope: str


@dataclass(frozen=True, slots=True)
class Compound(Node):
    operands: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands


@dataclass(frozen=True, slots=True)
class Parentheses(Compound):
    pass


@dataclass(frozen=True, slots=True)
class Unary(Compound):
    operator: str


@dataclass(frozen=True, slots=True)
class Chain(Compound):
    """Operands joined by operators of one precedence. It is flat so that a long one is not deep."""

    operators: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Conditional(Compound):
    """`condition ? then : otherwise`"""


@dataclass(frozen=True, slots=True)
class Fallback(Compound):
    """`preferred ?: fallback`"""


@dataclass(frozen=True, slots=True)
class Subscript(Compound):
    """`container[key]`"""


@dataclass(frozen=True, slots=True)
class Selection(Compound):
    """`record.name`"""

    name: str


@dataclass(frozen=True, slots=True)
class Call(Compound):
    name: str


@dataclass(frozen=True, slots=True)
class ListOf(Compound):
    pass


@dataclass(frozen=True, slots=True)
class RecordOf(Compound):
    names: tuple[str, ...]


def without_parentheses(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.operands[0]
    return node


def walk(root: Node) -> Iterator[Node]:
    """Every node, in the order of the text."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))
