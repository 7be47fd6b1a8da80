"""Any accounting log as a stream of records."""

from collections.abc import Sequence
from typing import IO

from gridconsole.formats.accounting import swf
from gridconsole.formats.accounting.lines import numbered_lines
from gridconsole.formats.accounting.records import Log

FORMATS = ("swf",)


def read_log(
    file: IO[bytes], *, zone: str | None, format: str | None = None, columns: Sequence[str] | None = None
) -> Log:
    return swf.read(numbered_lines(file))
