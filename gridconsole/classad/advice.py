"""Recognises the usual slips behind a syntax error, and says what to write instead."""

import re

from gridconsole.classad.lexer import Token

_MEANT = {
    "===": "=?=",
    "!==": "=!=",
    "<>": "!=",
    "=>": ">=",
    "=<": "<=",
    "=?": "=?=",
    "=!": "!= or =!=",
    "= =": "==",
    "> =": ">=",
    "< =": "<=",
    "! =": "!=",
    "& &": "&&",
    "| |": "||",
    "**": "pow(base, exponent)",
}
_MEANT_BY_WORD = {"and": "&&", "or": "||", "not": "!", "in": "member(value, {...})"}
_SIZE_UNIT = re.compile(r"([kmgt])(?:i?b|i)?", re.IGNORECASE)
_SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86400}


def advice(text: str, previous: Token | None, token: Token) -> tuple[str, int] | None:
    """What to say about an unexpected token, and at which offset."""
    suspects = [previous, token] if previous else [token]
    for suspect in suspects:
        if suspect.kind == "name" and (meant := _MEANT_BY_WORD.get(suspect.text.lower())):
            return f"write {meant} instead of {suspect.text}", suspect.start
        for slip, meant in _MEANT.items():
            if suspect.kind not in ("=?=", "=!=") and text.startswith(slip, suspect.start):
                return f"write {meant} instead of {slip}", suspect.start
    if token.kind == "=":
        return "write == to compare; a single = only names a record's field", token.start
    if previous and previous.kind in ("integer", "real") and (message := _after_number(previous, token)):
        return message, previous.start
    return None


def _after_number(number: Token, token: Token) -> str | None:
    touching = number.end == token.start
    if touching and token.kind == "real":
        return 'a number has one decimal point; write a version as a string, like "1.2.3"'
    if touching and token.kind == ",":
        return "write a number without commas, and with . as its decimal point"
    if token.kind != "name" or len(number.text) > 20:
        return None
    if unit := _SIZE_UNIT.fullmatch(token.text):
        in_mib = {"k": " / 1024", "m": "", "g": " * 1024", "t": " * 1024 * 1024"}[unit[1].lower()]
        return f"numbers have no units; memory is in MiB, so write {number.text}{token.text} as {number.text}{in_mib}"
    if seconds := _SECONDS_PER_UNIT.get(token.text.lower()):
        in_seconds = f"{number.text} * {seconds}".removesuffix(" * 1")
        return f"numbers have no units; times are in seconds, so write {number.text}{token.text} as {in_seconds}"
    return "numbers are decimal and have no units, and a name cannot start with a digit" if touching else None
