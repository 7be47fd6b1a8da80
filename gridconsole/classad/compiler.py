"""Turns a syntax tree into nested closures, so that evaluating it does not walk the tree."""

from collections.abc import Callable
from typing import Any

from gridconsole.classad import tree
from gridconsole.classad.functions import compile_call
from gridconsole.classad.limits import CHARACTERS_PER_STEP
from gridconsole.classad.operators import BINARY, ORDERINGS, UNARY
from gridconsole.classad.scope import CLOCK_ATTRIBUTE, Code, Compiled, Scope
from gridconsole.classad.tree import Node
from gridconsole.classad.values import ERROR, MAX_INTEGER, MIN_INTEGER, UNDEFINED, as_condition, folded

_SHORT_STRING = 2 * CHARACTERS_PER_STEP


def compile_tree(root: Node) -> Compiled:
    return Compiled(root, compile_code(root))


def compile_code(node: Node) -> Code:
    return _COMPILERS[type(node)](node)


def _operands(node: tree.Compound) -> list[Code]:
    return [compile_code(operand) for operand in node.operands]


def _literal(node: tree.Literal) -> Code:
    value = node.value
    return lambda scope: value


def _whole_ad(node: tree.WholeAd) -> Code:
    return (lambda scope: scope) if node.scope == "my" else Scope.target_ad


def _attribute(node: tree.Attribute) -> Code:
    name = node.name.lower()
    in_full: Code = {
        None: lambda scope: scope.look_up(name),
        "my": lambda scope: scope.select(name),
        "target": lambda scope: scope.target_ad().field(name),
    }[node.scope]
    if name == CLOCK_ATTRIBUTE:
        return in_full
    in_my, in_target = node.scope != "target", node.scope != "my"

    def attribute(scope: Scope) -> Any:
        """Nearly every lookup finds a number, a short string or nothing, and is answered without another call."""
        if scope.parent is not None:
            return in_full(scope)
        stored: Any = scope.fields.get(name) if in_my else None
        if stored is None and in_target:
            stored = scope.target.get(name)
        kind = type(stored)
        if kind is int:
            return stored if MIN_INTEGER <= stored <= MAX_INTEGER else ERROR
        if kind is bool or kind is float or (kind is str and len(stored) < _SHORT_STRING):
            return stored
        return UNDEFINED if stored is None else in_full(scope)

    return attribute


def _unary(node: tree.Unary) -> Code:
    (operand,), apply = _operands(node), UNARY[node.operator]
    return lambda scope: apply(operand(scope))


def _chain(node: tree.Chain) -> Code:
    symbol, last = node.operators[0], node.operands[-1]
    if symbol in ("&&", "||"):
        return _one_of_strings(node) or _logic(_operands(node), decisive=symbol == "||")
    if len(node.operators) > 1:
        return _left_to_right(node)
    if symbol in ORDERINGS and isinstance(last, tree.Literal) and isinstance(last.value, str):
        return _compare_with_string(compile_code(node.operands[0]), symbol, last.value)
    (left, right), apply = _operands(node), BINARY[symbol]
    return lambda scope: apply(left(scope), right(scope))


def _logic(operands: list[Code], decisive: bool) -> Code:
    neutral = not decisive

    def logic(scope: Scope) -> Any:
        result: Any = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            if value is decisive:
                return value
            value = as_condition(value)
            if value is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = value
        return result

    return logic


def _one_of_strings(node: tree.Chain) -> Code | None:
    """`Machine == "a" || Machine == "b" || ...`, or its negation with != and &&, as one lookup in a set."""
    is_any = node.operators[0] == "||"
    attributes, texts = {}, set()
    for operand in node.operands:
        match tree.without_parentheses(operand):
            case tree.Chain(operands=(tree.Attribute() as left, tree.Literal(value=str(text))), operators=(symbol,)):
                if symbol != ("==" if is_any else "!="):
                    return None
                attributes[left.scope, left.name.lower()] = left
                texts.add(folded(text))
            case _:
                return None
    if len(attributes) > 1:
        return None
    attribute = _attribute(*attributes.values())

    def one_of_strings(scope: Scope) -> Any:
        value = attribute(scope)
        if type(value) is str:
            return (folded(value) in texts) is is_any
        return UNDEFINED if value is UNDEFINED else ERROR

    return one_of_strings


def _left_to_right(node: tree.Chain) -> Code:
    first, *others = _operands(node)
    rest = [(BINARY[symbol], operand) for symbol, operand in zip(node.operators, others, strict=True)]

    def left_to_right(scope: Scope) -> Any:
        value = first(scope)
        for apply, operand in rest:
            value = apply(value, operand(scope))
        return value

    return left_to_right


def _compare_with_string(left: Code, symbol: str, text: str) -> Code:
    holds, in_full, folded_text = ORDERINGS[symbol], BINARY[symbol], folded(text)

    def compare(scope: Scope) -> Any:
        value = left(scope)
        return holds(value.lower(), folded_text) if type(value) is str and value.isascii() else in_full(value, text)

    return compare


def _conditional(node: tree.Compound) -> Code:
    condition, then, otherwise = _operands(node)

    def conditional(scope: Scope) -> Any:
        holds = as_condition(condition(scope))
        return then(scope) if holds is True else otherwise(scope) if holds is False else holds

    return conditional


def _fallback(node: tree.Fallback) -> Code:
    preferred, fallback = _operands(node)
    return lambda scope: fallback(scope) if (value := preferred(scope)) is UNDEFINED else value


def _subscript(node: tree.Subscript) -> Code:
    container, key = _operands(node)
    return lambda scope: _item(container(scope), key(scope))


def _item(container: Any, key: Any) -> Any:
    if type(container) is tuple and type(key) is int:
        return container[key] if 0 <= key < len(container) else ERROR
    if isinstance(container, Scope) and type(key) is str:
        return container.field(folded(key))
    if container is ERROR or key is ERROR:
        return ERROR
    return UNDEFINED if container is UNDEFINED or key is UNDEFINED else ERROR


def _selection(node: tree.Selection) -> Code:
    (record,), name = _operands(node), node.name.lower()
    return lambda scope: _select(scope, record(scope), name)


def _select(scope: Scope, record: Any, name: str) -> Any:
    if isinstance(record, Scope):
        return record.select(name)
    if type(record) is tuple:
        scope.evaluation.spend(len(record))
        return scope.each(lambda item: _select(scope, item, name), record)
    return UNDEFINED if record is UNDEFINED else ERROR


def _call(node: tree.Call) -> Code:
    if node.name.lower() == "ifthenelse" and len(node.operands) == 3:
        return _conditional(node)
    return compile_call(node, compile_tree)


def _list(node: tree.ListOf) -> Code:
    values = tuple([item.value for item in node.operands if isinstance(item, tree.Literal)])
    if len(values) == len(node.operands):
        return lambda scope: values
    items = _operands(node)
    return lambda scope: tuple([item(scope) for item in items])


def _record(node: tree.RecordOf) -> Code:
    fields = {name.lower(): compile_tree(operand) for name, operand in zip(node.names, node.operands, strict=True)}
    return lambda scope: scope.record(fields)


_COMPILERS: dict[type[Node], Callable[[Any], Code]] = {
    tree.Literal: _literal,
    tree.WholeAd: _whole_ad,
    tree.Attribute: _attribute,
    tree.Parentheses: lambda node: compile_code(node.operands[0]),
    tree.Unary: _unary,
    tree.Chain: _chain,
    tree.Conditional: _conditional,
    tree.Fallback: _fallback,
    tree.Subscript: _subscript,
    tree.Selection: _selection,
    tree.Call: _call,
    tree.ListOf: _list,
    tree.RecordOf: _record,
}
