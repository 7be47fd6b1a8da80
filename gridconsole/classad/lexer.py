"""Cuts an expression's text into tokens."""

import re
from typing import NamedTuple

from gridconsole.classad.limits import MAX_LENGTH, MAX_TOKENS
from gridconsole.classad.values import ERROR, UNDEFINED, Special, decoded, encoded

CONSTANTS: dict[str, bool | Special] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
SCOPES = {"my": "my", "self": "my", "target": "target", "other": "target"}
_WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
RESERVED = frozenset({*CONSTANTS, *_WORD_OPERATORS})

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STRING = r'"(?:[^"\\]|\\.)*+"'
# The old syntax has one escape, \", and not even that at the very end, so that "C:\" can be written.
_OLD_STRING = r'"(?:\\"(?!\s*+\Z)|[^"])*+"'
_TOKEN = rf"""
    (?P<space>\s+|//[^\n]*|/\*.*?\*/)
  | (?P<word>{NAME.pattern})
  | (?P<real>(?:\d*+\.\d+(?:[eE][-+]?\d+)?|\d++[eE][-+]?\d+))
  | (?P<integer>\d+)
  | (?P<string>STRING)
  | (?P<quoted>'(?:[^'\\]|\\.)*+')
  | (?P<symbol>=\?=|=!=|>>>|[=!<>]=|<<|>>|&&|\|\||\?\s*+:|/(?!\*)|[-+*%<>&|^~!?:.,;=(){{}}\[\]])
  | (?P<stray>.)
"""
_TOKENS = {
    old_syntax: re.compile(_TOKEN.replace("STRING", string), re.VERBOSE | re.DOTALL | re.ASCII)
    for old_syntax, string in ((False, _STRING), (True, _OLD_STRING))
}
_ESCAPE = re.compile(rb"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)
_ESCAPED = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_SURROGATE_OR_NUL = re.compile("[\0\ud800-\udfff]")

_STRAY_ADVICE = {
    '"': 'this string has no closing "',
    "'": "this ' is not closed; strings go in double quotes",
    "/": "this comment has no closing */",
    "$": "macros such as $(NAME) are not expanded here; write the value or the attribute's name",
    "#": "a comment starts with // or goes between /* and */",
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019`", 'strings go in straight double quotes, like "LINUX"'),
    **dict.fromkeys("\u2013\u2014\u2212", "write a minus as -"),
    "\u00a0": "this is a non-breaking space; type an ordinary one",
    "\u2264": "write \u2264 as <=",
    "\u2265": "write \u2265 as >=",
    "\u2260": "write \u2260 as !=",
}


class ExpressionError(ValueError):
    def __init__(self, message: str, column: int) -> None:
        super().__init__(message, column)
        self.message = message
        self.column = column

    def __str__(self) -> str:
        return f"column {self.column}: {self.message}"


class Token(NamedTuple):
    kind: str  # A symbol's kind is the symbol itself.
    text: str  # Strings and quoted names are unescaped.
    start: int
    end: int


def is_attribute_name(text: str) -> bool:
    """Whether an expression can refer to an attribute of this name without quoting it."""
    return bool(NAME.fullmatch(text)) and text.lower() not in RESERVED and text.lower() not in SCOPES


def tokenize(text: str, old_syntax: bool = False) -> list[Token]:
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"an expression can have at most {MAX_LENGTH:,} characters", MAX_LENGTH + 1)
    if unstorable := _SURROGATE_OR_NUL.search(text):
        raise ExpressionError(f"the character {unstorable[0]!r} is not allowed", unstorable.end())
    tokens: list[Token] = []
    for match in _TOKENS[old_syntax].finditer(text):
        if match.lastgroup == "space":
            continue
        if len(tokens) == MAX_TOKENS:
            message = f"an expression can have at most {MAX_TOKENS:,} names, values and operators"
            raise ExpressionError(message, match.start() + 1)
        tokens.append(_token(match, old_syntax))
    return [*tokens, Token("end", "", len(text), len(text))]


def _token(match: re.Match[str], old_syntax: bool) -> Token:
    kind, text, (start, end) = str(match.lastgroup), match[0], match.span()
    if kind == "symbol":
        kind = "?:" if text[-1] == ":" and text[0] == "?" else text
    elif kind == "word":
        kind = "constant" if text.lower() in CONSTANTS else _WORD_OPERATORS.get(text.lower(), "name")
    elif kind == "string" and old_syntax:
        text = text[1:-1].replace('\\"', '"')
    elif kind in ("string", "quoted"):
        text = _unescaped(text[1:-1], start)
    elif kind == "stray":
        raise ExpressionError(_STRAY_ADVICE.get(text, f"unexpected {text!r}"), start + 1)
    return Token(kind, text, start, end)


def _unescaped(text: str, start: int) -> str:
    if "\\" not in text:
        return text
    data = _ESCAPE.sub(_escaped_byte, encoded(text))
    if b"\0" in data:
        raise ExpressionError("a string cannot hold \\0; write a backslash as \\\\", start + 1)
    return decoded(data)


def _escaped_byte(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes([int(code, 8)]) if code[0] in b"01234567" else _ESCAPED.get(code, code)
