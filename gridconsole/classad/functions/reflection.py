"""Functions that work on expressions, where all the others work on values."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gridconsole.classad import tree
from gridconsole.classad.functions.arguments import unparsed
from gridconsole.classad.lexer import ExpressionError
from gridconsole.classad.parser import parse_tree
from gridconsole.classad.pattern import InvalidPattern, Pattern
from gridconsole.classad.scope import Code, Compiled, Context, Scope
from gridconsole.classad.tree import Node
from gridconsole.classad.unparser import unparse_tree
from gridconsole.classad.values import ERROR, UNDEFINED

CompileTree = Callable[[Node], Compiled]

_STEPS_PER_PARSE = 40
_STEPS_PER_PARSED_CHARACTER = 20
_STEPS_PER_NODE_READ = 8


def _eval(compile_tree: CompileTree, operand: Node) -> Code:
    argument = compile_tree(operand).code

    def evaluate(scope: Scope) -> Any:
        source = argument(scope)
        if type(source) is not str:
            return ERROR if source is UNDEFINED else source
        # Charged even when cached, or the answer would depend on what was evaluated before.
        scope.evaluation.spend(_STEPS_PER_PARSE + _STEPS_PER_PARSED_CHARACTER * len(source))
        compiled = _compiled(compile_tree, source)
        return scope.run(compiled) if compiled else ERROR

    return evaluate


@lru_cache(maxsize=128)
def _compiled(compile_tree: CompileTree, source: str) -> Compiled | None:
    try:
        return compile_tree(parse_tree(source))
    except ExpressionError:
        return None


def _definition(scope: Scope, attribute: tree.Attribute) -> Any:
    """What the ad holds under the name, not evaluated."""
    name = attribute.name.lower()
    return (scope.target if attribute.scope == "target" else scope.holder(name).fields).get(name)


def _eval_in_each_context(compile_tree: CompileTree, subject: Node, contexts: Node) -> Code:
    written, find_records = compile_tree(subject), compile_tree(contexts).code

    def evaluate_in_each(scope: Scope) -> Any:
        records = find_records(scope)
        if type(records) is not tuple:
            return UNDEFINED if records is UNDEFINED else ERROR
        # An attribute stands for its definition, as in countMatches(MY.RequireGPUs, TARGET.AvailableGPUs).
        defined = _definition(scope, subject) if isinstance(subject, tree.Attribute) else None
        compiled = defined if isinstance(defined, Compiled) else written
        scope.evaluation.spend(4 * len(records))
        return scope.each(lambda record: _in_context(scope, compiled, record), records)

    return evaluate_in_each


def _in_context(scope: Scope, compiled: Compiled, record: Any) -> Any:
    if isinstance(record, Scope):
        return Context(record, scope).run(compiled)
    return UNDEFINED if record is UNDEFINED else ERROR


def _count_matches(compile_tree: CompileTree, subject: Node, contexts: Node) -> Code:
    evaluate_in_each = _eval_in_each_context(compile_tree, subject, contexts)

    def count(scope: Scope) -> Any:
        results = evaluate_in_each(scope)
        if type(results) is not tuple:
            return 0 if results is UNDEFINED else ERROR
        return sum(result is True for result in results)

    return count


def _unparse(compile_tree: CompileTree, attribute: Node) -> Code:
    def unparse(scope: Scope) -> Any:
        if not isinstance(attribute, tree.Attribute):
            return ERROR
        defined = _definition(scope, attribute)
        if not isinstance(defined, Compiled):
            return "" if defined is None else unparsed(scope, scope.adopt(defined))
        scope.evaluation.spend(_STEPS_PER_NODE_READ * defined.tree.steps + (defined.tree.end - defined.tree.start) // 2)
        return unparse_tree(defined.tree)

    return unparse


def _unresolved(compile_tree: CompileTree, attribute: Node, pattern: Node | None = None) -> Code:
    find_pattern = compile_tree(pattern).code if pattern else None

    def unresolved(scope: Scope) -> Any:
        if not isinstance(attribute, tree.Attribute):
            return ERROR
        defined = _definition(scope, attribute)
        if defined is None:
            return UNDEFINED
        names = _names_from_outside(scope, defined)
        return _any_matches(scope, find_pattern(scope), names) if find_pattern else ",".join(names)

    return unresolved


def _names_from_outside(scope: Scope, defined: Any) -> list[str]:
    outside: dict[str, str] = {}
    pending, followed = [defined], set()
    while pending:
        if not isinstance(compiled := pending.pop(), Compiled):
            continue
        scope.evaluation.spend(_STEPS_PER_NODE_READ * compiled.tree.steps)
        for node in tree.walk(compiled.tree):
            if not isinstance(node, tree.Attribute):
                continue
            name, inner = node.name.lower(), None if node.scope == "target" else _definition(scope, node)
            if inner is None:
                outside.setdefault(name, node.name)
            elif name not in followed:
                followed.add(name)
                pending.append(inner)
    return [outside[name] for name in sorted(outside)]


def _any_matches(scope: Scope, pattern: Any, names: list[str]) -> Any:
    try:
        return any(map(Pattern(scope.evaluation, pattern, "i").occurs_in, names)) if type(pattern) is str else ERROR
    except InvalidPattern:
        return ERROR


# How each is compiled, and how many arguments it takes.
FORMS: dict[str, tuple[Callable[..., Code], range]] = {
    "eval": (_eval, range(1, 2)),
    "evalInEachContext": (_eval_in_each_context, range(2, 3)),
    "countMatches": (_count_matches, range(2, 3)),
    "unparse": (_unparse, range(1, 2)),
    "unresolved": (_unresolved, range(1, 3)),
}
