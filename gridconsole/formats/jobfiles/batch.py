"""What `#SBATCH` and `#PBS` scripts share: the job that is drafted from their options, and readers of values."""

import contextlib
import difflib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar
from zoneinfo import ZoneInfo

from gridconsole import classad
from gridconsole.formats.indices import count_of, format_indices, parse_indices
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.reading import Reading, Remark, Step, Surroundings
from gridconsole.formats.placeholders import escaped
from gridconsole.formats.text import one_line, shown

MAX_WARNINGS = 100
MAX_NAME_LENGTH = 200
MAX_PATH_LENGTH = 4096
MAX_PRIORITY = 1000
EVERY_END = ("completed", "failed", "cancelled")
CORES_OF_A_SMALL_NODE = 16
# As patterns, with what a web page or a word processor puts in their place.
BLANK = r"(?:[^\S\n]|[\u200b-\u200f\u2060\ufeff])"
DASH = r"[-\u2010-\u2015\u2212]"
_SHAPED_AS_A_DIRECTIVE = re.compile(rf"{BLANK}*#!?([A-Za-z]{{3,8}}):?{BLANK}*{DASH}")
_CURLY_QUOTE = re.compile("(?:^|=)[\u2018\u201c\u201d\u201e]")

T = TypeVar("T")


@dataclass
class Draft:
    """A job, as its options are read one kind after another."""

    surroundings: Surroundings
    options: dict[str, Option] = field(default_factory=dict)  # The last of each name.
    job: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)  # With placeholders.
    requirements: list[str] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    runs: list[range] = field(default_factory=list)  # Empty unless it is an array.

    def get(self, name: str, parse: Callable[[str], T]) -> T | None:
        return self.options[name].parsed(parse) if name in self.options else None

    def text(self, name: str) -> str:
        return self.options[name].value if name in self.options else ""

    def warn(self, option: Option, text: str) -> None:
        self.warnings.append(Remark(f"{option.label}: {text}", option.line))

    def ignore(self, option: Option, reason: str) -> None:
        self.warnings.append(Remark(f"{option.label} is ignored: {reason}", option.line))

    def screen(self, options: Iterable[Option], ignored: Mapping[str, str], refused: Mapping[str, str]) -> None:
        for option in options:
            if option.name in refused:
                raise option.refusal(refused[option.name])
            if option.name in ignored:
                self.ignore(option, ignored[option.name])
            elif option.line and _CURLY_QUOTE.search(option.value):
                self.warn(option, "its curly quotes become part of the value. Type them again")

    def export(self, variables: Mapping[str, object]) -> None:
        """Values that are to arrive as they are."""
        self.env |= {name: escaped(str(value)) for name, value in variables.items()}

    def require(self, option: Option, expression: str) -> None:
        self.requirements.append(expression)
        if sum(len(each) + len(" && ") for each in self.requirements) > classad.MAX_LENGTH:
            raise option.refusal(f"names too much: requirements may have {classad.MAX_LENGTH:,} characters")

    def set_name(self, name: str) -> None:
        self.job["name"] = one_line(name)[:MAX_NAME_LENGTH]

    def set_priority(self, priority: int) -> None:
        self.job["priority"] = max(-MAX_PRIORITY, min(priority, MAX_PRIORITY))

    def set_array(self, option: Option) -> None:
        self.runs, most = option.parsed(_array)
        self.job["indices"] = format_indices(self.runs)
        if most:
            self.job["max_running"] = min(most, count_of(self.runs))

    def warn_if_unexpanded(self, option: Option, advice: str = "Write the path out") -> None:
        if re.search(r"^~|\$", option.value):
            self.warn(option, f"~ and variables are not expanded here. {advice}")

    def absolute(self, option: Option) -> str:
        self.warn_if_unexpanded(option)
        if not option.value.startswith("/") and not self.surroundings.folder:
            raise option.refusal("must be an absolute path, since the job is not submitted from a folder")
        return posixpath.normpath(posixpath.join(self.surroundings.folder, option.value))

    def run_in_submit_folder(self) -> None:
        if self.surroundings.folder:
            self.job |= {"cwd": escaped(self.surroundings.folder), "cwd_fallback": True}
        else:
            self.job["keep_changed"] = True  # It runs in scratch, where what it makes would be lost.

    def now(self) -> datetime:
        """In the submitter's zone. Without one it is naive, which `astimezone` takes for this machine's time."""
        with contextlib.suppress(KeyError, ValueError, OSError):
            return datetime.now(ZoneInfo(self.surroundings.env["TZ"].removeprefix(":"))).replace(microsecond=0)
        return datetime.now().replace(microsecond=0)

    def reading(self, dialect: Literal["slurm", "pbs"]) -> Reading:
        job = self.job | {"dialect": dialect, "placeholders": True, "env": self.env}
        if self.requirements:
            job["requirements"] = " && ".join(self.requirements)
        warnings = sorted(dict.fromkeys(self.warnings), key=lambda each: each.line or 0)
        if len(warnings) > MAX_WARNINGS:
            more = len(warnings) - MAX_WARNINGS
            warnings[MAX_WARNINGS:] = [Remark(f"{more:,} more warnings from here on", warnings[MAX_WARNINGS].line)]
        return Reading(dialect, [Step(self.job["name"], job)], warnings)


def is_command(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def is_nearly(mark: str, line: str) -> bool:
    """Whether it was meant as a directive, though the scheduler would take it for a comment."""
    if not (found := _SHAPED_AS_A_DIRECTIVE.match(line)):
        return False
    typed, word = found[1].upper(), mark.removeprefix("#").upper()
    return sorted(typed) == sorted(word) or difflib.SequenceMatcher(None, typed, word).ratio() > 0.8


def too_late(mark: str, line: int, first_command: int) -> Remark:
    return Remark(f"this {mark} line is ignored, since it comes after the first command, on line {first_command}", line)


def grouped(reasons: Mapping[str, str]) -> dict[str, str]:
    """From names with spaces between, to each name."""
    return {name: reason for names, reason in reasons.items() for name in names.split()}


def whole_number(text: str, least: int = 0) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,10}", text):
        advice = ". Variables are not expanded in a directive" if "$" in text else ""
        raise ValueError(f"{shown(text)} is not a whole number{advice}")
    if int(text) < least:
        raise ValueError(f"must be at least {least}")
    return int(text)


def positive(text: str) -> int:
    return whole_number(text, 1)


def short_path(text: str) -> str:
    if len(text) > MAX_PATH_LENGTH:
        raise ValueError(f"a path may have at most {MAX_PATH_LENGTH:,} characters")
    return text


def shared_out(amount: int, parts: int) -> int:
    """Rounded up, since every node of a task is given the same."""
    return -(-amount // parts)


def split_outside_quotes(text: str) -> list[str]:
    """At commas. The quotes stay."""
    return re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text)


def has_feature(name: str) -> str:
    return f"stringListIMember({classad.literal(name)}, TARGET.Features) =?= true"


def is_one_of(nodes: Iterable[str]) -> str:
    return f"stringListIMember(TARGET.Machine, {classad.literal(','.join(nodes))})"


def _array(text: str) -> tuple[list[range], int]:
    indices, has_limit, most = text.partition("%")
    return parse_indices(indices.strip("[],")), whole_number(most) if has_limit else 0
