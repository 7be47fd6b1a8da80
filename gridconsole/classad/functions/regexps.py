"""Matching and replacing with regular expressions."""

import re
from typing import Any

from gridconsole.classad.functions.arguments import Function, Refusal, require, require_ordinary
from gridconsole.classad.functions.string_lists import DELIMITERS, items_of
from gridconsole.classad.pattern import Pattern
from gridconsole.classad.scope import Scope
from gridconsole.classad.values import UNDEFINED, decoded, encoded

_GROUP_REFERENCE = re.compile(rb"\\([0-9])")


def _regexp(scope: Scope, pattern: Any, text: Any, options: Any = "") -> bool:
    if not type(pattern) is type(text) is type(options) is str:
        require_ordinary(pattern, text, options)
        raise Refusal
    return Pattern(scope.evaluation, pattern, options).occurs_in(text)


def _regexp_member(scope: Scope, pattern: Any, items: Any, options: Any = "") -> Any:
    require_ordinary(pattern, items, options)
    require(str, pattern, options)
    require(tuple, items)
    compiled = Pattern(scope.evaluation, pattern, options)
    for item in items:
        if item is not UNDEFINED:
            require(str, item)
            if compiled.occurs_in(item):
                return True
    return UNDEFINED if UNDEFINED in items else False


def _string_list_member(scope: Scope, pattern: Any, text: Any, delimiters: Any = DELIMITERS, options: Any = "") -> Any:
    require(str, pattern, options)
    items = tuple(items_of(scope, text, delimiters))
    return _regexp_member(scope, pattern, items, options) if items else UNDEFINED


def _substitution(implied_options: str) -> Function:
    def substitute(scope: Scope, pattern: Any, text: Any, template: Any, options: Any = "") -> str:
        require_ordinary(pattern, text, template, options)
        require(str, pattern, text, template, options)
        options = options.lower() + implied_options
        subject, keep_the_rest = encoded(text), "f" in options
        scope.evaluation.spend(len(template) // 4)
        parts = _GROUP_REFERENCE.split(encoded(template))
        pieces, copied_to = [], 0
        for match in Pattern(scope.evaluation, pattern, options).matches(subject, only_first="g" not in options):
            pieces += [subject[copied_to : match.start()] if keep_the_rest else b"", _expanded(scope, parts, match)]
            copied_to = match.end()
        return decoded(b"".join(pieces) + (subject[copied_to:] if keep_the_rest else b""))

    return substitute


def _expanded(scope: Scope, parts: list[bytes], match: Any) -> bytes:
    """The parts alternate between plain text and the number of a group."""
    pieces = []
    for index, part in enumerate(parts):
        if index % 2 and int(part) > match.re.groups:
            raise Refusal
        pieces.append(match[int(part)] or b"" if index % 2 else part)
        scope.evaluation.spend(2)
        scope.evaluation.spend_on_text(len(pieces[-1]))
    return b"".join(pieces)


FUNCTIONS: dict[str, Function] = {
    "regexp": _regexp,
    "regexpMember": _regexp_member,
    "stringList_regexpMember": _string_list_member,
    "regexps": _substitution(""),
    "replace": _substitution("f"),
    "replaceAll": _substitution("fg"),
}
