"""Going through a submit file from top to bottom: its settings, conditions and includes, up to each queue statement."""

import operator
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gridconsole.formats.jobfiles.htcondor import expressions, late
from gridconsole.formats.jobfiles.htcondor.budget import MAX_INCLUDE_DEPTH
from gridconsole.formats.jobfiles.htcondor.items import Queue, is_queue, read_queue
from gridconsole.formats.jobfiles.htcondor.lines import Line, block, lines_of, text_of
from gridconsole.formats.jobfiles.htcondor.macros import Macros
from gridconsole.formats.jobfiles.reading import Files, JobFileError, Remark
from gridconsole.formats.text import shown

VERSION = (25, 7, 2)  # Of the HTCondor whose answers this reader is tested against.
SETTING = re.compile(r"(\+?[\w.$()]+)\s*(@?=)\s*(.*)", re.DOTALL)
_CONDITIONAL = re.compile(r"(if|elif|else|endif)(?:\s+(?![\s=])(.*))?", re.IGNORECASE)
_META = re.compile(r"(include|error|warning|use)\b([\w\s]*):\s*(.*)", re.IGNORECASE)
_VERSION_TEST = re.compile(r"version\s*([<>=!]=|[<>])\s*([0-9]{1,4}(?:\.[0-9]{1,4}){1,2})", re.IGNORECASE)
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass
class _If:
    line: Line
    is_on: bool
    is_decided: bool  # No later branch can be taken.
    has_else: bool = False


class Statements:
    def __init__(self, macros: Macros, files: Files, warnings: dict[Remark, None], appended: Sequence[Line]) -> None:
        self._macros, self._files, self._warnings, self._appended = macros, files, warnings, appended

    def queues(self, lines: Iterable[Line], depth: int = 0) -> Iterator[Queue]:
        """When it yields one, the macros are as that statement finds them."""
        rest, ifs = iter(lines), list[_If]()
        for line in rest:
            try:
                self._macros.budget.spend(1, len(line.text))
                if found := _CONDITIONAL.fullmatch(line.text):
                    self._branch(ifs, found[1].lower(), found[2] or "", line)
                elif not ifs or ifs[-1].is_on:
                    yield from self._follow(line, rest, depth)
            except JobFileError:
                raise
            except ValueError as error:
                raise line.refusal(f"queue: {error}" if is_queue(line.text) else str(error)) from None
        if ifs:
            raise ifs[-1].line.refusal("this if has no endif")

    def _follow(self, line: Line, rest: Iterator[Line], depth: int) -> Iterator[Queue]:
        if is_queue(line.text):
            for each in self._appended:
                self.assign(each, iter(()))
            yield read_queue(line, rest, self._macros, self._files)
        elif not (found := _META.fullmatch(line.text)):
            self.assign(line, rest)
        elif (word := found[1].lower()) == "include":
            yield from self.queues(self._included(found[2].lower().split(), found[3], line, depth), depth + 1)
        elif word == "warning":
            self._warnings[line.remark(self._now(found[3]))] = None
        elif word == "error":
            raise ValueError(self._now(found[3]) or "the file stops itself here")
        else:
            raise ValueError("use: templates are a part of HTCondor's configuration. Write their commands in the file")

    def assign(self, line: Line, rest: Iterator[Line]) -> None:
        if not (found := SETTING.fullmatch(line.text)):
            raise line.refusal(f"{shown(line.text)} is neither NAME = VALUE nor a queue statement")
        name, sign, value = found.groups()
        if sign == "@=":
            value = "\n".join(each.text for each in block(rest, f"@{value}", line))
        self._macros.set(self._now(name), value, line)

    def _now(self, text: str) -> str:
        return late.known_now(self._macros.expand(text)).strip()

    def _included(self, options: list[str], text: str, line: Line, depth: int) -> Iterable[Line]:
        path = self._now(text)
        if path.endswith("|") or "command" in options:
            command = shown(path.removesuffix("|").strip())
            raise ValueError(f"include: no command is run to read a file. Save what {command} prints, and include that")
        if options not in ([], ["ifexist"]):
            raise ValueError(f"include: {shown(' '.join(options))} is not one of its options")
        if depth >= MAX_INCLUDE_DEPTH:
            raise ValueError(f"includes may be nested at most {MAX_INCLUDE_DEPTH} deep")
        if options and not self._files.kind_of(path):
            return ()
        included = text_of(self._files, path, line)
        self._macros.budget.spend(100 + included.count("\n"), len(included))
        return lines_of(included, posixpath.normpath(path))

    def _branch(self, ifs: list[_If], word: str, condition: str, line: Line) -> None:
        if word == "if":
            ifs.append(_If(line, is_on=False, is_decided=bool(ifs) and not ifs[-1].is_on))
        elif not ifs:
            raise ValueError(f"this {word} has no if")
        if word in ("else", "endif") and condition and not condition.startswith("#"):
            raise ValueError(f"nothing may follow {word}" + (". Use elif" if word == "else" else ""))
        if word == "endif":
            ifs.pop()
            return
        if (this := ifs[-1]).has_else:
            raise ValueError(f"this {word} comes after an else")
        this.has_else = word == "else"
        this.is_on = not this.is_decided and (this.has_else or self._holds(condition))
        this.is_decided |= this.is_on

    def _holds(self, condition: str) -> bool:
        text = self._now(condition)
        is_negated = text.startswith("!")
        word, _, name = " ".join((plain := text.removeprefix("!").strip()).split()).partition(" ")
        if word.lower() == "defined":
            is_name = re.fullmatch(r"[A-Za-z_][\w.]*", name)
            return bool(self._macros.value_of(name.lower()) if is_name else name) != is_negated
        if found := _VERSION_TEST.fullmatch(plain):
            version = tuple(map(int, found[2].split(".")))
            return bool(_COMPARISONS[found[1]](VERSION[: len(version)], version)) != is_negated
        return (bool(plain) and expressions.boolean(plain)) != is_negated
