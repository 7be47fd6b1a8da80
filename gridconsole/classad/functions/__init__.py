"""The standard functions, and the code that calls them."""

import inspect
import sys
from typing import Any

from gridconsole.classad.functions import (
    conversions,
    environment,
    lists,
    numbers,
    reflection,
    regexps,
    string_lists,
    strings,
    times,
    versions,
)
from gridconsole.classad.functions.arguments import Function, Refusal
from gridconsole.classad.functions.reflection import CompileTree
from gridconsole.classad.pattern import InvalidPattern
from gridconsole.classad.scope import Code, Scope
from gridconsole.classad.tree import Call
from gridconsole.classad.values import ERROR

_STEPS_PER_CALL = 8

_FUNCTIONS: dict[str, Function] = {
    name: function
    for module in (conversions, environment, lists, numbers, regexps, string_lists, strings, times, versions)
    for name, function in module.FUNCTIONS.items()
}
FUNCTION_NAMES = tuple(sorted(["ifThenElse", *_FUNCTIONS, *reflection.FORMS], key=str.lower))


def _arity(function: Function) -> range:
    _scope, *parameters = inspect.signature(function).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind is not parameter.VAR_POSITIONAL]
    fewest = sum(parameter.default is parameter.empty for parameter in named)
    return range(fewest, len(named) + 1 if named == parameters else sys.maxsize)


_BY_NAME = {name.lower(): function for name, function in _FUNCTIONS.items()}
_FORMS_BY_NAME = {name.lower(): compile_form for name, (compile_form, _) in reflection.FORMS.items()}
_ARITIES = {
    "ifthenelse": range(3, 4),
    **{name: _arity(function) for name, function in _BY_NAME.items()},
    **{name.lower(): arity for name, (_, arity) in reflection.FORMS.items()},
}


def arity_of(name: str) -> range | None:
    """How many arguments the function takes, if there is one of that name."""
    return _ARITIES.get(name.lower())


def compile_call(node: Call, compile_tree: CompileTree) -> Code:
    """An unknown function, or a wrong number of arguments, is not a syntax error: the call evaluates to ERROR."""
    name = node.name.lower()
    if len(node.operands) not in _ARITIES.get(name, ()):
        return lambda scope: ERROR
    if name in _FORMS_BY_NAME:
        return _FORMS_BY_NAME[name](compile_tree, *node.operands)
    return _call(_BY_NAME[name], [compile_tree(operand).code for operand in node.operands])


def _call(function: Function, arguments: list[Code]) -> Code:
    def call(scope: Scope) -> Any:
        scope.evaluation.spend(_STEPS_PER_CALL)
        values = [argument(scope) for argument in arguments]
        try:
            return function(scope, *values)
        except Refusal as refusal:
            return refusal.args[0]
        except InvalidPattern:
            return ERROR

    return call
