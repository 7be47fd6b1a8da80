"""One row of a condition, as attribute, operator in words and value, and the expression that it stands for."""

import re
from typing import NamedTuple

from gridconsole import classad
from gridconsole.policy.editor.values import Constant, Vocabulary, as_typed, items_in

_ORDERINGS = {"is at least": ">=", "is at most": "<=", "is more than": ">", "is less than": "<"}
_PRESENCE = {"is set": "=!=", "is not set": "=?="}
_MEMBERSHIP = {"is one of": "", "is none of": " =!= true"}
_ANCHORS = {"contains": "", "starts with": "^"}
_WORDS = {"==": "is", "=?=": "is", "!=": "is not", "=!=": "is not"} | {sign: word for word, sign in _ORDERINGS.items()}
OPERATORS = ("is", "is not", *_ORDERINGS, *_MEMBERSHIP, *_ANCHORS, *_PRESENCE)
WITHOUT_VALUE = tuple(_PRESENCE)

_ATTRIBUTE = r"(?:(?i:my|target)\.)?[A-Za-z_][A-Za-z0-9_]*"
_SPECIAL = r"\\^$.|?*+()\[\]{}"
_MEMBER = re.compile(rf"member\(({_ATTRIBUTE}), *(\{{.*\}})\)( =!= true)?")
_REGEXP = re.compile(rf'regexp\(("(?:[^"\\]|\\.)*"), *({_ATTRIBUTE}), *"i"\)')
_PLAIN_PATTERN = re.compile(rf"(\^?)((?:[^{_SPECIAL}]|\\[{_SPECIAL}])+)")


class Row(NamedTuple):
    attribute: str
    operator: str
    value: str


class RowError(ValueError):
    def __init__(self, part: str, message: str) -> None:
        super().__init__(message)
        self.part = part


def row_in(expression: classad.Expression) -> Row | None:
    """None if no row says the same."""
    row = _comparison_row(expression) or _member_row(expression.text) or _regexp_row(expression.text)
    return row if row and _is_attribute(row.attribute) else None


def _is_attribute(text: str) -> bool:
    return bool(re.fullmatch(_ATTRIBUTE, text)) and classad.is_attribute_name(text.rpartition(".")[2])


def _comparison_row(expression: classad.Expression) -> Row | None:
    if not (found := expression.comparison()) or not classad.is_attribute_name(found.reference.name):
        return None
    name, scope = found.reference.name, found.reference.scope
    attribute = f"{scope.upper()}.{name}" if scope else name
    if isinstance(found.value, Constant):
        return Row(attribute, _WORDS[found.operator], as_typed(attribute, found.value))
    return next((Row(attribute, word, "") for word, sign in _PRESENCE.items() if sign == found.operator), None)


def _member_row(text: str) -> Row | None:
    if not (match := _MEMBER.fullmatch(text)):
        return None
    try:
        listed = classad.parse(match[2])
    except classad.ExpressionError:
        return None
    values = listed.evaluate({})
    if listed.reads or listed.reads_clock or not isinstance(values, tuple) or not values:
        return None
    typed = [as_typed(match[1], value) for value in values if isinstance(value, Constant)]
    if len(typed) != len(values):
        return None
    if match[3] and len(values) == 1 and isinstance(values[0], str):
        return Row(match[1], "is not", typed[0])
    return Row(match[1], "is none of" if match[3] else "is one of", ", ".join(typed))


def _regexp_row(text: str) -> Row | None:
    if not (match := _REGEXP.fullmatch(text)):
        return None
    plain = _PLAIN_PATTERN.fullmatch(str(classad.parse(match[1]).evaluate({})))
    if not plain or not plain[2].isprintable() or plain[2] != plain[2].strip():
        return None
    return Row(match[2], "starts with" if plain[1] else "contains", re.sub(r"\\(.)", r"\1", plain[2]))


def expression_for(row: Row, vocabulary: Vocabulary, earlier: classad.Expression | None = None) -> str:
    """`earlier` is what the row was read from: retyping a value must not turn its `!=` into `=!=`."""
    attribute, operator, typed = row
    if not _is_attribute(attribute):
        problem = f"{attribute!r} is not an attribute's name" if attribute else "choose an attribute"
        raise RowError("attribute", problem)
    if operator not in OPERATORS:
        raise RowError("operator", "choose how to compare")
    if operator in _PRESENCE:
        return f"{attribute} {_PRESENCE[operator]} undefined"
    if not (items_in(typed) if operator in _MEMBERSHIP else typed):
        raise RowError("value", f"give a value for {attribute}")
    try:
        return _with_value(row, vocabulary, earlier)
    except ValueError as error:
        raise RowError("value", str(error)) from None


def _with_value(row: Row, vocabulary: Vocabulary, earlier: classad.Expression | None) -> str:
    attribute, operator, typed = row
    if operator in _ANCHORS:
        pattern = _ANCHORS[operator] + re.sub(f"([{_SPECIAL}])", r"\\\1", typed)
        return f'regexp({classad.literal(pattern)}, {attribute}, "i")'
    if operator in _MEMBERSHIP:
        values = tuple(vocabulary.constant(attribute, item) for item in items_in(typed))
        return f"member({attribute}, {classad.literal(values)}){_MEMBERSHIP[operator]}"
    if vocabulary.type_of(attribute) in (int, float) and _is_attribute(typed) and vocabulary.knows(typed):
        return f"{attribute} {_sign(row, 0, earlier)} {typed}"
    value = vocabulary.constant(attribute, typed)
    sign = _sign(row, value, earlier)
    if sign == "=!=" and isinstance(value, str) and not _keeps_operator(row, earlier):  # It would mind letter case.
        if vocabulary.is_always_set(attribute):
            return f"{attribute} != {classad.literal(value)}"
        return f"member({attribute}, {classad.literal((value,))}) =!= true"
    return f"{attribute} {sign} {classad.literal(value)}"


def _keeps_operator(row: Row, earlier: classad.Expression | None) -> bool:
    before = row_in(earlier) if earlier and earlier.comparison() else None
    return before is not None and before[:2] == row[:2]


def _sign(row: Row, value: Constant, earlier: classad.Expression | None) -> str:
    """A job that lacks the attribute "is not" any value, which only `=!=` says."""
    if earlier and (comparison := earlier.comparison()) and _keeps_operator(row, earlier):
        return comparison.operator
    if row.operator == "is":
        return "=?=" if isinstance(value, bool) else "=="
    return _ORDERINGS.get(row.operator, "=!=")
