"""HTCondor's ads, read by our own evaluator."""

import contextlib
import sys
from collections.abc import Iterator, Mapping

import regex

from gridconsole import classad
from gridconsole.classad import Expression, Value
from gridconsole.formats.attributes import parsed_or_error

_QUOTED = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_ATTRIBUTE = regex.compile(
    rf"""(\w+|{_QUOTED}) = ((?:[^"';\[]++|{_QUOTED}|(\[(?:[^"'\[\]]++|{_QUOTED}|(?3))*+\]))++)""", regex.DOTALL
)


def parsed(text: str) -> Value | Expression:
    if text.isdigit():
        return int(text)
    if text[0] == '"' and text.find('"', 1) == len(text) - 1 and "\\" not in text:
        return text[1:-1]
    return parsed_or_error(text)


class RealAd(Mapping[str, Value | Expression]):
    """Each attribute is parsed only when it is read, since a queue may have a million in all."""

    __slots__ = ("source", "texts")

    def __init__(self, source: str, texts: dict[str, str] | None = None) -> None:
        self.source = source
        found = () if texts else _ATTRIBUTE.findall(source[1:-1].strip())
        self.texts = texts or {sys.intern(name.lower()): sys.intern(text) for name, text, _ in found}

    def __getitem__(self, name: str) -> Value | Expression:
        return parsed(self.texts[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def value(self, name: str) -> Value:
        found = parsed(self.texts[name]) if name in self.texts else classad.UNDEFINED
        return found.evaluate(self) if isinstance(found, Expression) else found

    def number(self, *names: str) -> float:
        """The first that it has, else 0."""
        values = (self.value(name) for name in names)
        return next((each for each in values if isinstance(each, int | float) and 0 <= each < 2**62), 0)

    def whole(self, *names: str) -> int:
        return int(self.number(*names))

    def text(self, *names: str) -> str:
        return next((each for each in map(self.value, names) if isinstance(each, str) and each), "")

    def holds(self, name: str) -> bool:
        return self.value(name) is True

    def expression(self, name: str) -> Expression | None:
        with contextlib.suppress(KeyError, classad.ExpressionError):
            return classad.parse(self.texts[name])
        return None

    def reads(self, name: str) -> frozenset[str]:
        return found.reads if name in self.texts and isinstance(found := self[name], Expression) else frozenset()

    def reachable(self, *names: str) -> set[str]:
        found, fresh = set[str](), set(names)
        while fresh:
            found |= fresh
            fresh = {read for name in fresh for read in self.reads(name)} - found
        return found
