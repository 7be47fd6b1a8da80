"""Builds the syntax tree, by precedence climbing."""

from gridconsole.classad import tree
from gridconsole.classad.advice import advice
from gridconsole.classad.lexer import CONSTANTS, SCOPES, ExpressionError, Token, tokenize
from gridconsole.classad.limits import MAX_NESTING
from gridconsole.classad.tree import Node
from gridconsole.classad.values import MAX_INTEGER, MIN_INTEGER

_LOOSEST_FIRST = ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, row in enumerate(_LOOSEST_FIRST, start=1) for operator in row.split()}
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_TOO_DEEP = f"an expression can be nested at most {MAX_NESTING} deep"


def parse_tree(text: str, old_syntax: bool = False) -> Node:
    return _Parser(text, tokenize(text, old_syntax)).whole()


class _Parser:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self.text = text
        self.tokens = tokens
        self.position = 0
        self.next = tokens[0]
        self.nesting = 0

    def whole(self) -> Node:
        if self.next.kind == "end":
            raise ExpressionError("the expression is empty", 1)
        root = self.expression()
        self.take_if(";")
        if self.next.kind in _CLOSING.values():
            raise ExpressionError(f"this {self.next.kind} closes nothing", self.next.start + 1)
        if self.next.kind != "end":
            raise self.unexpected(f"expected an operator such as && before {self.shown(self.next)}")
        if root.height > MAX_NESTING:
            deepest = root
            for _ in range(MAX_NESTING):
                deepest = max(deepest.children, key=lambda child: child.height)
            raise ExpressionError(_TOO_DEEP, deepest.start + 1)
        return root

    def expression(self) -> Node:
        condition = self.chain(1)
        if self.next.kind != "?":
            return condition
        question = self.take()
        self.descend()
        then = self.expression()
        if not self.take_if(":"):
            raise self.unexpected(f"expected : to go with the ? at column {question.start + 1}")
        otherwise = self.expression()
        self.nesting -= 1
        return tree.Conditional(condition.start, otherwise.end, (condition, then, otherwise))

    def chain(self, loosest: int) -> Node:
        self.descend()
        left = self.operand()
        while (level := _PRECEDENCE.get(self.next.kind, 0)) >= loosest:
            operands, operators = [left], []
            while _PRECEDENCE.get(self.next.kind) == level:
                operators.append(self.take().kind)
                operands.append(self.chain(level + 1))
            left = tree.Chain(left.start, operands[-1].end, tuple(operands), tuple(operators))
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        if self.next.kind in ("-", "+", "!", "~") and not self.at_negative_number():
            sign = self.take()
            inner = self.inner_operand()
            return tree.Unary(sign.start, inner.end, (inner,), sign.kind)
        node = self.primary()
        while self.next.kind in (".", "["):
            node = self.selection(node) if self.next.kind == "." else self.subscript(node)
        # Unlike C's, HTCondor's ?: binds more tightly than any other operator.
        if self.take_if("?:"):
            fallback = self.inner_operand()
            return tree.Fallback(node.start, fallback.end, (node, fallback))
        return node

    def inner_operand(self) -> Node:
        self.descend()
        node = self.operand()
        self.nesting -= 1
        return node

    def at_negative_number(self) -> bool:
        if self.next.kind != "-":
            return False
        after = self.tokens[self.position + 1]
        return after.kind in ("integer", "real") and after.start == self.next.end

    def primary(self) -> Node:
        token = self.next
        match token.kind:
            case "name" | "quoted":
                return self.named()
            case "integer" | "real" | "-":
                return self.number()
            case "string":
                return self.string()
            case "constant":
                return tree.Literal(token.start, token.end, CONSTANTS[self.take().text.lower()])
            case "(":
                self.take()
                inner = self.expression()
                return tree.Parentheses(token.start, self.close(token), (inner,))
            case "{":
                items, end = self.sequence(",")
                return tree.ListOf(token.start, end, items)
            case "[":
                return self.record()
        where = "at the end" if token.kind == "end" else f"before {self.shown(token)}"
        raise self.unexpected(f"expected a value {where}")

    def named(self) -> Node:
        token = self.take()
        if self.next.kind == "(":
            arguments, end = self.sequence(",", ";")
            return tree.Call(token.start, end, arguments, token.text)
        if scope := SCOPES.get(token.text.lower()):
            return tree.WholeAd(token.start, token.end, scope)
        return tree.Attribute(token.start, token.end, token.text, None)

    def number(self) -> Node:
        start = self.next.start
        sign = -1 if self.take_if("-") else 1
        token = self.take()
        if self.next.kind == "." and self.next.start == token.end:
            raise ExpressionError("expected a digit after the decimal point", token.end + 1)
        if token.kind == "real":
            return tree.Literal(start, token.end, sign * float(token.text))
        if token.text.startswith("0") and token.text != "0":
            raise ExpressionError("an integer cannot start with 0", start + 1)
        if len(token.text) > 19 or not MIN_INTEGER <= sign * int(token.text) <= MAX_INTEGER:
            raise ExpressionError("this integer does not fit in 64 bits; write it as a real, like 1e20", start + 1)
        return tree.Literal(start, token.end, sign * int(token.text))

    def string(self) -> Node:
        parts = [self.take()]
        while self.next.kind == "string":
            parts.append(self.take())
        return tree.Literal(parts[0].start, parts[-1].end, "".join(part.text for part in parts))

    def record(self) -> Node:
        opening = self.take()
        names: list[str] = []
        values = []
        while self.next.kind not in ("]", "end"):
            if names and self.take_if(";"):
                continue
            if self.next.kind not in ("name", "quoted") or self.tokens[self.position + 1].kind != "=":
                message = "expected name = value in this record; a list goes in braces, like {1, 2}"
                raise ExpressionError(message, self.next.start + 1)
            names.append(self.take().text)
            self.take()
            values.append(self.expression())
            if self.next.kind != ";":
                break
        return tree.RecordOf(opening.start, self.close(opening, ";"), tuple(values), tuple(names))

    def selection(self, record: Node) -> Node:
        self.take()
        if self.next.kind not in ("name", "quoted"):
            raise self.unexpected("expected an attribute's name after the .")
        name = self.take()
        if not isinstance(record, tree.WholeAd):
            return tree.Selection(record.start, name.end, (record,), name.text)
        if scope := SCOPES.get(name.text.lower()):
            return tree.WholeAd(record.start, name.end, "my" if scope == record.scope else "target")
        return tree.Attribute(record.start, name.end, name.text, record.scope)

    def subscript(self, container: Node) -> Node:
        opening = self.take()
        key = self.expression()
        return tree.Subscript(container.start, self.close(opening), (container, key))

    def sequence(self, *separators: str) -> tuple[tuple[Node, ...], int]:
        opening = self.take()
        items = []
        if self.next.kind != _CLOSING[opening.kind]:
            items.append(self.expression())
            while self.next.kind in separators:
                self.take()
                items.append(self.expression())
        return tuple(items), self.close(opening, separators[0])

    def close(self, opening: Token, separator: str = "") -> int:
        closing = _CLOSING[opening.kind]
        if self.next.kind != closing:
            expected = f"{separator} or {closing}" if separator and self.next.kind != "end" else closing
            raise self.unexpected(f"expected {expected} to close the {opening.kind} at column {opening.start + 1}")
        return self.take().end

    def take(self) -> Token:
        token = self.next
        self.position += 1
        self.next = self.tokens[self.position]
        return token

    def take_if(self, kind: str) -> bool:
        return self.next.kind == kind and bool(self.take())

    def descend(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise ExpressionError(_TOO_DEEP, self.next.start + 1)

    def shown(self, token: Token) -> str:
        typed = self.text[token.start : token.end]
        return typed if len(typed) <= 30 else f"{typed[:27]}..."

    def unexpected(self, message: str) -> ExpressionError:
        previous = self.tokens[self.position - 1] if self.position else None
        message, offset = advice(self.text, previous, self.next) or (message, self.next.start)
        return ExpressionError(message, offset + 1)
