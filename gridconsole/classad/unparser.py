"""Values and trees in HTCondor's own spelling, as `string()` and `unparse()` give them."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from gridconsole.classad import tree
from gridconsole.classad.printing import literal, name_text, quoted
from gridconsole.classad.tree import Node
from gridconsole.classad.values import Value, encoded

_WORDS = {"=?=": "is", "=!=": "isnt"}
_BEYOND_ASCII = {code: f"\\{code:03o}" for code in range(128, 256)}


def unparse_value(value: Value) -> str:
    if isinstance(value, str):
        return encoded(quoted(value)).decode("latin-1").translate(_BEYOND_ASCII)
    if isinstance(value, float) and value and math.isfinite(value):
        return f"{value:.15E}"
    if isinstance(value, datetime):
        return f'absTime("{time_text(value)}")'
    if isinstance(value, timedelta):
        return f'relTime("{time_text(value)}")'
    if isinstance(value, tuple):
        return _list(map(unparse_value, value))
    if isinstance(value, Mapping):
        return _record(value, map(unparse_value, value.values()))
    return literal(value)


def time_text(value: datetime | timedelta) -> str:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "-00:00")
    span = abs(value)
    clock = f"{span.seconds // 3600:02}:{span.seconds // 60 % 60:02}:{span.seconds % 60:02}"
    text = f"{span.days}+{clock}" if span.days else clock.removeprefix("00:").removeprefix("00:")
    return text if span == value else f"-{text}"


def unparse_tree(node: Node) -> str:
    match node:
        case tree.Literal():
            return unparse_value(node.value)
        case tree.Attribute():
            return (f"{node.scope.upper()}." if node.scope else "") + name_text(node.name)
        case tree.WholeAd():
            return node.scope.upper()
    return _compound(node, [unparse_tree(child) for child in node.children])


def _compound(node: Node, parts: list[str]) -> str:
    match node:
        case tree.Unary():
            return node.operator + parts[0]
        case tree.Chain():
            rest = zip(node.operators, parts[1:], strict=True)
            return parts[0] + "".join(f" {_WORDS.get(symbol, symbol)} {part}" for symbol, part in rest)
        case tree.Selection():
            return f"{parts[0]}.{name_text(node.name)}"
        case tree.Call():
            return f"{node.name}({','.join(parts)})"
        case tree.ListOf():
            return _list(parts)
        case tree.RecordOf():
            return _record(node.names, parts)
    return _TEMPLATES[type(node)].format(*parts)


_TEMPLATES: dict[type[Node], str] = {
    tree.Parentheses: "({})",
    tree.Conditional: "{} ? {} : {}",
    tree.Fallback: "{} ?: {}",
    tree.Subscript: "{}[{}]",
}


def _list(items: Iterable[str]) -> str:
    return "{ " + ",".join(items) + " }"


def _record(names: Iterable[str], fields: Iterable[str]) -> str:
    return "[ " + "; ".join(f"{name_text(name)} = {field}" for name, field in zip(names, fields, strict=True)) + " ]"
