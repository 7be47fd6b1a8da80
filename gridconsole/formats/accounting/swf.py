"""The Standard Workload Format: eighteen numbers a job, of which -1 is unknown."""

import functools
import re
from collections.abc import Iterator
from itertools import chain
from zoneinfo import available_timezones

from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import LAST_MOMENT, BadRow, Log, Outcome, Record
from gridconsole.formats.accounting.values import LARGEST

_FIELDS = 18
_MOST_REMEMBERED = 100_000
_COMMENT = re.compile(r";\s*(\w+)\s*:\s*(\S+)\s*(.{0,100})")
_NUMBERS = re.compile(rf"\s*(?:-?[0-9.]+[\s,]+){{{_FIELDS - 1}}}-?[0-9.]+[\s,]*")
_TO_BE_CONTINUED, _PARTS = 2, (2, 3, 4)
_OUTCOMES: dict[float, Outcome] = {
    0: Outcome.FAILED,
    1: Outcome.COMPLETED,
    2: Outcome.PREEMPTED,
    3: Outcome.COMPLETED,
    4: Outcome.FAILED,
    5: Outcome.CANCELLED,
}
_known_zones = functools.cache(available_timezones)  # It reads every zone's file.


def recognises(line: str) -> bool:
    return bool(re.match(r";\s*(Version|UnixStartTime|MaxProcs|Computer)\s*:", line) or _NUMBERS.fullmatch(line))


def read(lines: Lines) -> Log:
    trace = _Trace()
    for number, line in lines:
        if line.lstrip().startswith(";"):
            trace.note(line)
        elif line.strip():
            lines = chain([(number, line)], lines)
            break
    return Log("swf", trace.entries(lines), trace.zone(), trace.size("maxprocs"), trace.size("maxnodes"))


class _Trace:
    def __init__(self) -> None:
        self._header: dict[str, str] = {}
        self._names: dict[str, dict[str, str]] = {"queue": {}, "partition": {}}
        self._interrupted: dict[str, Record] = {}
        self._last_whole = ""

    def note(self, comment: str) -> None:
        if not (found := _COMMENT.match(comment.strip())):
            return
        label, value, name = found[1].lower(), found[2], found[3]
        if label in self._names and name and len(self._names[label]) < _MOST_REMEMBERED:
            self._names[label][value] = name
        elif label in ("unixstarttime", "timezone", "timezonestring", "maxprocs", "maxnodes", "preemption"):
            self._header[label] = value

    def size(self, label: str) -> int | None:
        text = self._header.get(label, "")
        return int(text) if re.fullmatch("[1-9][0-9]{0,7}", text) else None

    def zone(self) -> str | None:
        names, offset = [self._header.get("timezonestring")], self._header.get("timezone", "")
        if re.fullmatch("[-+]?[0-9]{1,5}", offset) and int(offset) % 3600 == 0:
            names.append(f"Etc/GMT{-int(offset) // 3600:+}")  # These names have the opposite sign.
        return next((name for name in names if name in _known_zones()), None)

    def entries(self, lines: Lines) -> Iterator[Record | BadRow]:
        for number, line in lines:
            if line.lstrip().startswith(";"):
                self.note(line)
            elif cells := line.replace(",", " ").split():
                try:
                    if record := self._attempt(cells):
                        yield record
                except ValueError as error:
                    yield BadRow(number, str(error))

    def _attempt(self, cells: list[str]) -> Record | None:
        values, job = _numbers(cells), cells[0]
        submit, wait, status = values[1], values[2], values[10]
        if status not in _PARTS:
            self._last_whole = job
        elif job == self._last_whole or self._header.get("preemption", "").lower() == "double":
            return None  # Another line sums up its parts.
        record = self._record(cells, values)
        before = self._interrupted.pop(job, None)
        if submit >= 0:
            record.submitted = waiting_since = float(self._header.get("unixstarttime", 0)) + submit
        elif before and before.ended is not None:
            record.submitted, waiting_since = before.submitted, before.ended
        else:
            raise ValueError("has no submit time")
        if not 0 <= waiting_since + max(wait, 0) + (record.run_s or 0) < LAST_MOMENT:
            raise ValueError("has a time that is out of range")
        if wait >= 0 and record.ran:
            record.started = waiting_since + wait
            record.ended = None if record.run_s is None else record.started + record.run_s
        elif wait >= 0:
            record.ended = waiting_since + wait
        if status == _TO_BE_CONTINUED and len(self._interrupted) < _MOST_REMEMBERED:
            self._interrupted[job] = record
        return record

    def _record(self, cells: list[str], values: list[float]) -> Record:
        wait, run, cpus, cpu_each, used_kb, requested, limit, requested_kb, status, user, group, program = values[2:14]
        outcome = _OUTCOMES.get(status, Outcome.UNKNOWN)
        ran = run >= 0 or outcome is Outcome.COMPLETED or (wait >= 0 and outcome is not Outcome.CANCELLED)
        held, wanted = cpus if cpus > 0 else requested, requested if requested > 0 else cpus
        has_usage = ran and held > 0
        return Record(
            job=cells[0],
            outcome=outcome,
            ran=ran,
            run_s=run if run >= 0 else None,
            time_limit_s=limit if limit > 0 else None,
            cpus=int(cpus) if cpus >= 0 and ran else None,
            requested_cpus=int(requested) if requested >= 0 else None,
            memory_mb=requested_kb * wanted / 1024 if requested_kb > 0 and wanted > 0 else None,
            cpu_s=cpu_each * held if cpu_each >= 0 and has_usage else None,
            peak_memory_mb=used_kb * held / 1024 if used_kb >= 0 and has_usage else None,
            user=cells[11] if user >= 0 else "",
            project=cells[12] if group >= 0 else "",
            name=cells[13] if program >= 0 else "",
            queue=self._names["queue"].get(cells[14], cells[14]) if values[14] >= 0 else "",
            pool=self._names["partition"].get(cells[15], cells[15]) if values[15] >= 0 else "",
        )


def _numbers(cells: list[str]) -> list[float]:
    if len(cells) != _FIELDS:
        raise ValueError(f"has {len(cells)} fields, and a job has {_FIELDS}")
    values = []
    for place, cell in enumerate(cells, 1):
        try:
            values.append(float(cell))
        except ValueError:
            raise ValueError(f"field {place} is {cell[:40]!r}, which is not a number") from None
    if not sum(map(abs, values)) < LARGEST:
        raise ValueError("has a number that is out of range")
    return values
