"""Things that HTCondor accepts, and so must we, but that are unlikely to be what was meant."""

from itertools import islice

from gridconsole.classad import tree
from gridconsole.classad.functions import FUNCTION_NAMES, arity_of
from gridconsole.classad.lexer import ExpressionError
from gridconsole.classad.printing import quoted
from gridconsole.classad.spelling import nearest

_MOST_REPORTED = 10
_SPELLINGS = {name.lower(): name for name in FUNCTION_NAMES}
_MEANT = {"not": "!(...)", "len": "size", "length": "size", "if": "ifThenElse", "concat": "strcat"}


def likely_mistakes(text: str, root: tree.Node) -> list[ExpressionError]:
    found = (ExpressionError(message, node.start + 1) for node in tree.walk(root) if (message := _mistake(text, node)))
    return list(islice(found, _MOST_REPORTED))


def _mistake(text: str, node: tree.Node) -> str | None:
    if isinstance(node, tree.Attribute) and text[node.start] == "'":
        return f"single quotes name an attribute; for a string, write {quoted(node.name)}"
    if not isinstance(node, tree.Call):
        return None
    arity = arity_of(node.name)
    if arity is None:
        return f"there is no function {node.name}, so this is always an error{_suggestion(node.name.lower())}"
    if len(node.operands) not in arity:
        return f"{_SPELLINGS[node.name.lower()]} takes {_count(arity)}, not {len(node.operands)}"
    return None


def _suggestion(name: str) -> str:
    meant = _MEANT.get(name) or nearest(name, FUNCTION_NAMES)
    return f"; did you mean {meant}?" if meant else ""


def _count(arity: range) -> str:
    if len(arity) > 1:
        return f"{arity.start} to {arity[-1]} arguments"
    return "1 argument" if arity.start == 1 else f"{arity.start} arguments"
