"""Calling Slurm's commands, and cutting what they print into rows.

Only fields that are asked for by name are read, since the manual keeps those from release to release. `--json` is not
used: its layout changes, and it has reported success for a job that failed.
"""

import os
import re
import secrets
import time
from collections.abc import Sequence

from gridagent.bridges import programs
from gridagent.bridges.programs import Failed
from gridagent.runner.identity import Identity
from gridconsole.formats.accounting import values

Row = dict[str, str]  # By the field's name in lower case. One that Slurm has no value for is empty.

_PLAIN_OUTPUT = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC"}
_BLANKS = {"(null)", "N/A", "n/a", "NONE", "Unknown", "UNLIMITED", "NOT_SET", "INVALID", "None assigned"}
_FREE_TEXT = {"name", "jobname"}


class Commands:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s

    def run(self, *command: str, account: Identity | None = None) -> str:
        return os.fsdecode(programs.run(command, self.timeout_s, account=account, env=_PLAIN_OUTPUT).stdout)

    def listed(self, command: Sequence[str], fields: Sequence[str]) -> list[Row]:
        """From squeue or sinfo."""
        mark = _mark()
        return self._rows(
            [*command, "--noheader", "--Format", ",".join(f"{each}:{mark}" for each in fields)], fields, mark
        )

    def accounted(self, options: Sequence[str], fields: Sequence[str]) -> list[Row]:
        mark = _mark()
        command = ["sacct", *options, "--noheader", "--parsable", f"--delimiter={mark}", f"--format={','.join(fields)}"]
        return self._rows(command, fields, mark)

    def _rows(self, command: Sequence[str], fields: Sequence[str], mark: str) -> list[Row]:
        done = programs.run(command, self.timeout_s, env=_PLAIN_OUTPUT)
        if b"error" in done.stderr.lower():  # They may say that they lost the connection, and yet exit with 0.
            raise Failed(programs.complaint(done.stderr))
        return rows_in(os.fsdecode(done.stdout), fields, mark)

    def shown(self, what: str) -> list[Row]:
        """For what scontrol alone shows. Only an administrator can put text in these."""
        lines = self.run("scontrol", "--oneliner", "--all", "show", what).splitlines()
        rows = [{key.lower(): _value(key, text) for key, text in re.findall(r"(\w+)=(\S*)", line)} for line in lines]
        return [row for row in rows if row]

    def configuration(self) -> Row:
        found = re.findall(r"^(\w+) *= (.*)$", self.run("scontrol", "show", "config"), re.MULTILINE)
        return {key.lower(): _value(key, text.strip()) for key, text in found}


def _mark() -> str:
    """A job's name may hold any separator that could be known beforehand."""
    return f"~{secrets.token_hex(5)}~"


def _value(name: str, text: str) -> str:
    return "" if text in _BLANKS and name not in _FREE_TEXT else text


def rows_in(output: str, fields: Sequence[str], mark: str) -> list[Row]:
    *cells, rest = output.split(mark)
    width, names = len(fields), [each.lower() for each in fields]
    if rest.strip() or len(cells) % width or not all(first.startswith("\n") for first in cells[width::width]):
        raise Failed("Slurm's answer was cut short, or is not laid out as was asked.")
    cells[::width] = [first.strip() for first in cells[::width]]
    return [
        {name: _value(name, text) for name, text in zip(names, cells[at : at + width], strict=True)}
        for at in range(0, len(cells), width)
    ]


def whole(text: str) -> int:
    """The number that it starts with, as in `2-4` nodes or `4096+` MiB, else 0."""
    found = re.match(r" *([0-9]{1,12})([KM](?![A-Za-z]))?", text)
    return int(found[1]) * {"K": 1024, "M": 1024**2}.get(found[2], 1) if found else 0


def timestamp(seconds: float) -> str:
    """In UTC, which is the zone that the commands are run in."""
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def span_s(text: str) -> int | None:
    return int(values.span_s(text, may_omit_hours=True)) or None if text[:1].isdigit() else None
