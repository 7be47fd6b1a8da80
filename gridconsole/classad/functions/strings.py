"""Joining, cutting and comparing strings."""

from collections.abc import Callable
from typing import Any

from gridconsole.classad.functions.arguments import Function, as_text, require, require_defined, require_ordinary
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import UNDEFINED, decoded, encoded


def _strcat(scope: Scope, *values: Any) -> str:
    require_ordinary(*values)
    return _joined(scope, "", values)


def _join(scope: Scope, *values: Any) -> Any:
    if len(values) == 1 and type(values[0]) is tuple:
        values = ("", *values)
    separator, *items = values or ("",)
    if len(items) == 1 and type(items[0]) is tuple:
        items = list(items[0])
    defined = tuple([item for item in items if item is not UNDEFINED])
    if separator is UNDEFINED:
        return _joined(scope, "", defined) if defined else UNDEFINED
    separator = as_text(scope, separator)
    return UNDEFINED if items and not defined else _joined(scope, separator, defined)


def _joined(scope: Scope, separator: str, values: tuple[Any, ...]) -> str:
    texts = [as_text(scope, value) for value in values]
    scope.evaluation.spend_on_text(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def _substr(scope: Scope, text: Any, offset: Any, length: Any = None) -> str:
    require_defined(text, offset, length)
    require(str, text)
    require(int, offset, 0 if length is None else length)
    scope.evaluation.spend_on_text(len(text))
    return decoded(encoded(text)[offset:][:length])


def _recasing(recase: Callable[[bytes], bytes]) -> Function:
    def recased(scope: Scope, value: Any) -> str:
        data = encoded(as_text(scope, value))
        scope.evaluation.spend_on_text(len(data))
        return decoded(recase(data))

    return recased


def _comparing(normalise: Callable[[bytes], bytes]) -> Function:
    def compare(scope: Scope, left: Any, right: Any) -> int:
        require_defined(left, right)
        first, second = (normalise(encoded(as_text(scope, value))) for value in (left, right))
        return (first > second) - (first < second)

    return compare


def _split(scope: Scope, text: Any, separators: Any = ", \t") -> tuple[str, ...]:
    """A run of separators is one break, but each repeat in it of one that is not a space marks an empty item."""
    require(str, text, separators)
    scope.evaluation.spend(len(text) // 2 + len(separators) // 8)
    breaks = set(separators)
    items: list[str] = []
    start, last_mark = 0, ""
    for position, character in enumerate(text):
        if character not in breaks:
            continue
        if position > start:
            items.append(text[start:position])
            last_mark = ""
        if not character.isspace():
            if character == last_mark:
                items.append("")
            last_mark = character
        start = position + 1
    scope.evaluation.spend(len(items))
    return (*items, text[start:]) if start < len(text) else tuple(items)


def _split_user_name(scope: Scope, name: Any) -> tuple[str, str]:
    require(str, name)
    user, _, domain = name.partition("@")
    return user, domain


def _split_slot_name(scope: Scope, name: Any) -> tuple[str, str]:
    require(str, name)
    return _split_user_name(scope, name) if "@" in name else ("", name)


FUNCTIONS: dict[str, Function] = {
    "strcat": _strcat,
    "join": _join,
    "substr": _substr,
    "toUpper": _recasing(bytes.upper),
    "toLower": _recasing(bytes.lower),
    "strcmp": _comparing(bytes),
    "stricmp": _comparing(bytes.lower),
    "split": _split,
    "splitUserName": _split_user_name,
    "splitSlotName": _split_slot_name,
}
