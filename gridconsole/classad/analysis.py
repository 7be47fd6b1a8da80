"""What can be told about an expression without evaluating it."""

from collections.abc import Iterator
from typing import NamedTuple

from gridconsole.classad import tree
from gridconsole.classad.functions import arity_of
from gridconsole.classad.lexer import ExpressionError
from gridconsole.classad.parser import parse_tree
from gridconsole.classad.scope import CLOCK_ATTRIBUTE
from gridconsole.classad.tree import Node, without_parentheses
from gridconsole.classad.values import ERROR, Value

ANYTHING = "*"

_MIRRORED = {"==": "==", "!=": "!=", "=?=": "=?=", "=!=": "=!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_CLOCK_FUNCTIONS = frozenset({"time", "random", "currenttime", "daytime"})
_CLOCK_BY_DEFAULT = frozenset({"formattime", "abstime", "splittime"})
_MAX_EVAL_LENGTH = 1000


class Reference(NamedTuple):
    name: str
    scope: str | None
    column: int


class Comparison(NamedTuple):
    reference: Reference
    operator: str
    value: Value


class Survey:
    """The attributes and functions that an expression uses."""

    def __init__(self, root: Node) -> None:
        self.references: list[Reference] = []
        self.reads: set[str] = set()
        self.calls_unknown: dict[str, str] = {}
        self.reads_clock = False
        self._eval_column: int | None = None
        self._visit(root, ())

    def _visit(self, node: Node, records: tuple[frozenset[str], ...]) -> None:
        if reference := _as_reference(node):
            self._note(reference, records)
            return
        if isinstance(node, tree.WholeAd):
            self._note_anything()
        elif isinstance(node, tree.RecordOf):
            records = (*records, frozenset(name.lower() for name in node.names))
        elif isinstance(node, tree.Selection) and _own_field(node) is None:
            self._note_selection(node.name.lower())
        elif isinstance(node, tree.Call):
            self._note_call(node, records)
        for child in node.children:
            self._visit(child, records)

    def _note(self, reference: Reference, records: tuple[frozenset[str], ...]) -> None:
        name = reference.name.lower()
        if reference.scope != "target" and any(name in bound for bound in records):
            return
        if name == CLOCK_ATTRIBUTE:
            self.reads_clock = True
            return
        self.reads.add(name)
        self.references.append(reference._replace(column=self._eval_column or reference.column))

    def _note_anything(self) -> None:
        self.reads.add(ANYTHING)
        self.reads_clock = True  # CurrentTime is among the names that it could come up with.

    def _note_selection(self, name: str) -> None:
        """A record that lacks the name leaves it to the ad."""
        if name == CLOCK_ATTRIBUTE:
            self.reads_clock = True
        else:
            self.reads.add(name)

    def _note_call(self, call: tree.Call, records: tuple[frozenset[str], ...]) -> None:
        name = call.name.lower()
        if arity_of(name) is None:
            self.calls_unknown.setdefault(name, call.name)
        elif name in _CLOCK_FUNCTIONS or (name in _CLOCK_BY_DEFAULT and not call.operands):
            self.reads_clock = True
        elif name == "eval" and call.operands:
            self._note_eval(without_parentheses(call.operands[0]), records)

    def _note_eval(self, source: Node, records: tuple[frozenset[str], ...]) -> None:
        text = source.value if isinstance(source, tree.Literal) else None
        if not isinstance(text, str) or len(text) > _MAX_EVAL_LENGTH or self._eval_column:
            self._note_anything()
            return
        try:
            root = parse_tree(text)
        except ExpressionError:
            return
        self._eval_column = source.start + 1
        self._visit(root, records)
        self._eval_column = None


def operands_of(root: Node, operator: str) -> Iterator[Node]:
    node = without_parentheses(root)
    if isinstance(node, tree.Chain) and node.operators[0] == operator:
        for operand in node.operands:
            yield from operands_of(operand, operator)
    else:
        yield node


def comparison_in(root: Node) -> Comparison | None:
    node = without_parentheses(root)
    if not isinstance(node, tree.Chain) or len(node.operators) > 1 or node.operators[0] not in _MIRRORED:
        return None
    (left, right), operator = map(without_parentheses, node.operands), node.operators[0]
    for attribute, constant, symbol in ((left, right, operator), (right, left, _MIRRORED[operator])):
        reference, value = _as_reference(attribute), _as_constant(constant)
        if reference and reference.name.lower() != CLOCK_ATTRIBUTE and value is not ERROR:
            return Comparison(reference, symbol, value)
    return None


def _as_reference(node: Node) -> Reference | None:
    match node:
        case tree.Attribute():
            return Reference(node.name, node.scope, node.start + 1)
        case tree.Subscript(operands=(tree.WholeAd(scope=scope), tree.Literal(value=str(name)))):
            return Reference(name, scope, node.start + 1)
    return None


def _own_field(selection: tree.Selection) -> Node | None:
    """The field selected, when it is one of a record that is written out in place."""
    record: Node | None = without_parentheses(selection.operands[0])
    if isinstance(record, tree.Selection):
        record = _own_field(record)
    if not isinstance(record, tree.RecordOf):
        return None
    fields = {name.lower(): field for name, field in zip(record.names, record.operands, strict=True)}
    return fields.get(selection.name.lower())


def _as_constant(node: Node) -> Value:
    match node:
        case tree.Literal():
            return node.value
        case tree.Unary(operator="-", operands=(tree.Literal(value=int() | float() as number),)):
            return ERROR if isinstance(number, bool) else -number
    return ERROR
