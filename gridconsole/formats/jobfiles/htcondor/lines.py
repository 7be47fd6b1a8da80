"""The lines of a submit file or a DAG file, each knowing where it came from."""

from collections.abc import Iterator
from typing import NamedTuple

from gridconsole.formats.jobfiles.detect import decoded
from gridconsole.formats.jobfiles.reading import Files, JobFileError, Remark
from gridconsole.formats.text import shown


class Line(NamedTuple):
    text: str
    number: int | None = None  # None on a command line.
    file: str = ""

    def remark(self, text: str) -> Remark:
        return Remark(text, self.number, self.file)

    def refusal(self, text: str) -> JobFileError:
        return JobFileError(text, self.number, self.file)


def lines_of(text: str, file: str = "") -> Iterator[Line]:
    """Trimmed, without comments and blank lines, and joined where one ends in a backslash."""
    pieces: list[str] = []
    first = 0
    for number, line in enumerate([*text.removeprefix("\ufeff").split("\n"), ""], start=1):
        line = line.strip()
        if line.startswith("#"):
            continue
        first = first if pieces else number
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).strip():
                yield Line(whole, first, file)
            pieces = []


def text_of(files: Files, path: str, named_at: Line) -> str:
    try:
        return decoded(files.read(path))
    except OSError as error:
        raise named_at.refusal(f"cannot read {shown(path)}: {error.strerror or error}") from None
    except JobFileError as error:
        raise JobFileError(error.remark.text, error.remark.line, path) from None


def block(lines: Iterator[Line], end: str, opened_at: Line) -> list[Line]:
    """Takes the lines up to one that is just `end`."""
    inside: list[Line] = []
    for line in lines:
        if line.text == end:
            return inside
        inside.append(line)
    raise opened_at.refusal(f"what starts here is never closed. End it with a line that has only {end}")
