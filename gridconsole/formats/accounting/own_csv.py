"""The CSV that `writing` exports."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from gridconsole.formats.accounting import delimited, values
from gridconsole.formats.accounting.clock import Clock
from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import BadRow, Log, Outcome, Record, UnreadableLog, check_run_time
from gridconsole.formats.accounting.spreadsheet import unguarded
from gridconsole.formats.accounting.writing import CSV_COLUMNS, MOMENTS

_TEXTS = ("job", "pool", "queue", "project", "user", "name")
_WORDS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_ESSENTIAL = ("job", "outcome", "submitted")
KIND = delimited.Kind(
    re.compile("outcome"),
    lambda names: all(name in names for name in _ESSENTIAL),
    essential=_ESSENTIAL,
    spelling=lambda heading: "_".join(re.findall("[a-z]+", heading.lower())),  # `cpu_s` is not `cpus`.
)


def _one_of(choices: dict[str, Any]) -> Callable[[str], Any]:
    def chosen(text: str) -> Any:
        if text.lower() not in choices:
            raise values.refusal(text, f"not one of {', '.join(choices)}")
        return choices[text.lower()]

    return chosen


def read(lines: Lines, clock: Clock) -> Log:
    parsers: dict[str, Callable[[str], Any]] = {
        **{name: values.amount for name in CSV_COLUMNS if name not in _TEXTS},
        **dict.fromkeys(("task", "cpus", "requested_cpus", "nodes", "attempts"), values.count),
        **dict.fromkeys(MOMENTS, lambda text: clock.readings(text)[0]),
        **dict.fromkeys(("ran", "took_default"), _one_of(_WORDS)),
        "outcome": _one_of({each.word: each for each in Outcome}),
        "exit_code": values.signed,
    }

    def record_of(row: delimited.Row) -> Record:
        if not row["job"].strip():
            raise ValueError("has no job id")
        found = {name: delimited.read_cell(row, name, parse) for name, parse in parsers.items()}
        found |= {name: unguarded(row.get(name, "")) for name in _TEXTS}
        known: dict[str, Any] = {name: value for name, value in found.items() if value is not None}
        if known.keys().isdisjoint(MOMENTS):
            raise ValueError("has no submit, start or end time")
        # Not against its end, since a log that was exported may have had a start before its submission.
        check_run_time(known.get("run_s"), known.get("started") or known.get("submitted"), None)
        known.setdefault("ran", "started" in known or "run_s" in known)
        return Record(**known)

    def entries() -> Iterator[Record | BadRow]:
        for entry in delimited.Table(lines, KIND):
            try:
                yield entry if isinstance(entry, BadRow) else record_of(entry[1])
            except UnreadableLog:
                raise
            except ValueError as error:
                yield BadRow(entry[0], str(error))

    return Log("csv", entries())
