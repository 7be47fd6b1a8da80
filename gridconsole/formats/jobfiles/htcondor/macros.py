"""The settings of a submit file, and `$(name)` in their values."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gridconsole.formats.jobfiles.htcondor import functions, late
from gridconsole.formats.jobfiles.htcondor.budget import MAX_MACRO_DEPTH, Budget, check_length
from gridconsole.formats.jobfiles.htcondor.lines import Line
from gridconsole.formats.jobfiles.reading import Surroundings

_OPENING = re.compile(rf"\$(\$|{functions.NAMES})?\(")
_PARENTHESIS = re.compile(r"[()]")
_REFERENCE = re.compile(r"([\w./]*)(?::(.*))?", re.DOTALL)
_NAMED = re.compile(r"\(([\w.]+)")
_CACHED_LENGTH = 2000


@dataclass(eq=False)
class Setting:
    name: str  # As it was typed.
    value: str
    line: Line
    is_used: bool = False


class _Call(NamedTuple):
    function: str  # Empty for `$(name)`.
    body: str


def key_of(name: str) -> str:
    return f"my.{name[1:].lower()}" if name.startswith("+") else name.lower()


class Macros:
    """Expansion is lazy, as in HTCondor: a value may name a macro that is set further down. Raises `ValueError`."""

    def __init__(self, surroundings: Surroundings, budget: Budget, built_in: Mapping[str, str]) -> None:
        self.surroundings, self.budget = surroundings, budget
        self.settings: dict[str, Setting] = {}
        self.has_read_task = False  # Whether anything expanded since this was last cleared belongs to one task.
        self.unset_variables: set[str] = set()  # That `$ENV()` asked for, since this was last cleared.
        self.unset_names: set[str] = set()  # That were asked for, and are at most built in.
        self._built_in = built_in
        self._of_task: Mapping[str, str | None] = {}
        self._expanded: dict[str, tuple[str, bool]] = {}
        self._open: list[str] = []

    def set(self, name: str, value: str, line: Line) -> Setting:
        key = key_of(name)
        if "$(" in value:
            value = "".join(self._with_earlier_value(key, value))
        check_length(len(value))
        self.budget.spend(1, len(value))
        self._expanded.clear()
        self.settings[key] = Setting(name, value, line)
        return self.settings[key]

    def _with_earlier_value(self, key: str, value: str) -> Iterator[str]:
        """`a = $(a) more` adds to what `a` was."""
        length = 0
        for part in _parts(value):
            if isinstance(part, _Call):
                name, _, default = part.body.partition(":")
                if part.function or name.lower() != key:
                    part = f"${part.function}({part.body})"
                elif earlier := self.settings.get(key):
                    part, earlier.is_used = earlier.value or default, True
                else:
                    part = self._built_in.get(key, default)
            check_length(length := length + len(part))
            yield part

    def setting_of(self, name: str) -> Setting | None:
        return self.settings.get(key_of(name))

    def mark_used(self, key: str) -> None:
        """With the macros that it names, for a setting that is accounted for without being expanded."""
        keys = [key]
        while keys:
            if (setting := self.settings.get(keys.pop())) and not setting.is_used:
                setting.is_used = True
                keys += _NAMED.findall(setting.value.lower())

    def enter_task(self, variables: Mapping[str, str | None]) -> None:
        """A variable is None if the tasks that are being read together differ in it."""
        self._of_task = variables
        self._expanded.clear()

    def need_own_task(self) -> None:
        self.has_read_task = True
        if self._of_task.get("process") == late.PROCESS:
            raise late.DiffersByTask

    def value_of(self, key: str) -> str | None:
        if key in self._of_task:
            self.has_read_task = True
            if (value := self._of_task[key]) is None:
                raise late.DiffersByTask
            return self._expand_once(key, value)
        if setting := self.settings.get(key):
            setting.is_used = True
            return self._expand_once(key, setting.value)
        self.unset_names.add(key)
        return self._built_in.get(key)

    def _expand_once(self, key: str, value: str) -> str:
        if "$" not in value:
            return value
        if key not in self._expanded:
            if key in self._open:
                cycle = [*self._open[self._open.index(key) :], key]
                raise ValueError(f"these macros need each other: {' → '.join(filter(None, cycle))}")
            before, self.has_read_task = self.has_read_task, False
            self._expanded[key] = self.expand(value, key), self.has_read_task
            self.has_read_task = before
        text, is_of_task = self._expanded[key]
        self.has_read_task |= is_of_task
        return text

    def expand(self, text: str, key: str = "") -> str:
        if "$" not in text:
            return text
        if len(self._open) >= MAX_MACRO_DEPTH:
            raise ValueError(f"macros may be nested at most {MAX_MACRO_DEPTH} deep")
        self._open.append(key)
        try:
            pieces, length = [], 0
            for part in _parts(text):
                pieces.append(part if isinstance(part, str) else self._call(part))
                check_length(length := length + len(pieces[-1]))
        finally:
            self._open.pop()
        self.budget.spend(len(pieces), length + len(text))
        return "".join(pieces)

    def _call(self, call: _Call) -> str:
        if call.function:
            return functions.call(self, call.function, self.expand(call.body))
        name, has_default, default = call.body.partition(":")
        if "$" in name:
            name, has_default, default = (body := self.expand(call.body)).partition(":")
            late.need_index(name)
            if not _REFERENCE.fullmatch(body):
                return f"$({body})"
        elif not _REFERENCE.fullmatch(call.body):
            return f"$({self.expand(call.body)})"  # Such as a shell's $(date +%s).
        return self.value_of(name.lower()) or (self.expand(default) if has_default else "")


def _parts(text: str) -> tuple[str | _Call, ...]:
    return _cached_split(text) if len(text) <= _CACHED_LENGTH else _split(text)


def _split(text: str) -> tuple[str | _Call, ...]:
    closings, unclosed = {}, []
    for found in _PARENTHESIS.finditer(text):
        if found[0] == "(":
            unclosed.append(found.end())
        elif unclosed:
            closings[unclosed.pop()] = found.start()
    parts: list[str | _Call] = []
    position = 0
    for found in _OPENING.finditer(text):
        if found.start() >= position and (closing := closings.get(found.end())) is not None:
            parts += [text[position : found.start()], _Call(found[1] or "", text[found.end() : closing])]
            position = closing + 1
    return tuple(filter(None, [*parts, text[position:]]))


_cached_split = functools.lru_cache(maxsize=1024)(_split)
