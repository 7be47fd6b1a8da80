"""The standard functions."""

import re
from typing import Any

from gridconsole.classad.values import ERROR, UNDEFINED, folded

_FUNCTIONS: dict[str, Any] = {
    "isUndefined": lambda scope, value: value is UNDEFINED,
    "isError": lambda scope, value: value is ERROR,
    "time": lambda scope: int(scope.evaluation.now),
    "member": lambda scope, item, items: (
        item if item is UNDEFINED else folded(str(item)) in [folded(str(each)) for each in items]
    ),
    "stringListMember": lambda scope, item, items: item in re.split("[ ,]+", items),
    "regexp": lambda scope, pattern, text, options="": (
        text if text is UNDEFINED else bool(re.search(pattern, text, re.I if "i" in options else 0))
    ),
}
FUNCTION_NAMES = ("ifThenElse", *_FUNCTIONS)
_BY_NAME = {name.lower(): function for name, function in _FUNCTIONS.items()}


def is_function(name: str) -> bool:
    return name.lower() in _BY_NAME or name.lower() == "ifthenelse"


def compile_call(node: Any, compile_code: Any, compile_alone: Any) -> Any:
    function, arguments = _BY_NAME.get(node.name.lower()), [compile_code(operand) for operand in node.operands]
    return lambda scope: function(scope, *[argument(scope) for argument in arguments]) if function else ERROR
