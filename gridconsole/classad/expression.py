"""A parsed and compiled expression."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from gridconsole.classad.analysis import Comparison, Reference, Survey, comparison_in, operands_of
from gridconsole.classad.cache import TextCache
from gridconsole.classad.compiler import compile_code
from gridconsole.classad.lexer import ExpressionError, tokenize
from gridconsole.classad.mistakes import likely_mistakes
from gridconsole.classad.parser import parse_tree
from gridconsole.classad.printing import quoted
from gridconsole.classad.scope import Compiled, Evaluation, Scope
from gridconsole.classad.values import ERROR, Value

Ad: TypeAlias = Mapping[str, "Value | Expression"]

EMPTY: Ad = MappingProxyType({})


class Expression(Compiled):
    """Made by `parse`. Its text is always in the new syntax, so the text alone settles what it means."""

    __slots__ = ("calls_unknown", "reads", "reads_clock", "references", "text")
    text: str
    reads: frozenset[str]
    references: tuple[Reference, ...]
    calls_unknown: tuple[str, ...]
    reads_clock: bool

    def __init__(self, text: str) -> None:
        root = parse_tree(text)
        super().__init__(root, compile_code(root))
        survey = Survey(root)
        object.__setattr__(self, "text", text)
        object.__setattr__(self, "reads", frozenset(survey.reads))
        object.__setattr__(self, "references", tuple(survey.references))
        object.__setattr__(self, "calls_unknown", tuple(survey.calls_unknown.values()))
        object.__setattr__(self, "reads_clock", survey.reads_clock)

    def evaluate(self, my: Ad, target: Ad = EMPTY, now: float = 0.0) -> Value:
        scope = Scope(my, target, Evaluation(now, self.tree.steps, self.tree.height), None)
        try:
            value = self.code(scope)
            return value if type(value) is bool else scope.export(value)
        except Exception:
            # Chiefly LimitExceeded, but no expression may take down the scheduler that evaluates it.
            return ERROR

    def split(self, operator: Literal["&&", "||"]) -> list["Expression"]:
        operands = list(operands_of(self.tree, operator))
        return [self] if len(operands) == 1 else [parse(self.text[node.start : node.end]) for node in operands]

    def comparison(self) -> Comparison | None:
        return comparison_in(self.tree)

    def warnings(self) -> list[ExpressionError]:
        """Likely mistakes that parse: unknown functions, wrong numbers of arguments and strings in single quotes."""
        return likely_mistakes(self.text, self.tree)

    def __eq__(self, other: object) -> bool:
        return self.text == other.text if isinstance(other, Expression) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"parse({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.text,)


_EXPRESSIONS = TextCache(Expression, capacity=500_000)


def parse(text: str, *, old_syntax: bool = False) -> Expression:
    """In `old_syntax`, that of submit and configuration files, a backslash in a string stands for itself."""
    try:
        return _EXPRESSIONS.get(_in_new_syntax(text) if old_syntax and "\\" in text else text)
    except RecursionError:
        # The limit on nesting leaves room for any ordinary caller, but not for one that is itself deep in the stack.
        raise ExpressionError("this expression is nested too deeply", 1) from None


def in_old_syntax(text: str) -> str:
    """As one line of a submit or configuration file, in which a `$` would begin a macro. Raises `ValueError`."""
    parse(text)
    pieces, copied_to = [], 0
    for token in tokenize(text):
        piece = text[token.start : token.end]
        if token.kind == "string":
            if not token.text.isprintable() or token.text.endswith("\\") or '\\"' in token.text:
                raise ValueError(f"HTCondor's files have no way to write the string {quoted(token.text[:60])}")
            piece = '"' + token.text.replace('"', '\\"') + '"'
        elif not piece.isprintable():
            raise ValueError(f"HTCondor's files have no way to write the name {piece[:60]!r}")
        pieces += [" " * (token.start > copied_to), piece]
        copied_to = token.end
    return "".join(pieces).strip().replace("$", "$(DOLLAR)")


def _in_new_syntax(text: str) -> str:
    parse_tree(text, old_syntax=True)  # So that an error's column is one of the text as it was typed.
    pieces, copied_to = [], 0
    for token in tokenize(text, old_syntax=True):
        if token.kind == "string":
            pieces += [text[copied_to : token.start], quoted(token.text)]
            copied_to = token.end
    return "".join(pieces) + text[copied_to:]
