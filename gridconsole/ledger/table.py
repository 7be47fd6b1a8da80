"""Records as columns, which is what lets a report go through a million of them in a second."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gridconsole.formats.accounting.records import Outcome, Record

Numbers = NDArray[Any]
Rows = NDArray[Any] | slice

TIMES = ("submitted", "eligible", "started", "ended")
COUNTS = ("cpus", "requested_cpus", "nodes")
AMOUNTS = ("run_s", "time_limit_s", "gpus", "memory_mb", "cpu_s", "peak_memory_mb", "gpu_busy", "units")
# In these NaN is unknown.
MEASURES: dict[str, type] = {
    **dict.fromkeys((*TIMES, "task", "exit_code", "run_s"), np.float64),
    **dict.fromkeys((*COUNTS, *AMOUNTS[1:], "took_default"), np.float32),
}
NUMBERS: dict[str, type] = {"key": np.int64, "outcome": np.int8, "ran": np.bool_, "attempts": np.int32, **MEASURES}
GROUPINGS = ("pool", "queue", "project", "user")
DETAILS = ("job", "name")  # Nearly every row has its own, so they are read only when asked for.
LABELS = (*GROUPINGS, *DETAILS)


class Labels(NamedTuple):
    """A column of text, as places in a list of different names. The empty name is unknown."""

    codes: Numbers
    names: Sequence[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Labels":
        places: dict[str, int] = {}
        codes = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
        return cls(codes, list(places))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        every = cls.of(name for part in parts for name in part.names)
        recodings = np.split(every.codes, np.cumsum([len(part.names) for part in parts])[:-1])
        return cls(np.concatenate([new[part.codes] for new, part in zip(recodings, parts, strict=True)]), every.names)

    def equal_to(self, name: str) -> Numbers:
        return self.codes == (self.names.index(name) if name in self.names else -1)

    def take(self, rows: Rows) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def pruned(self) -> "Labels":
        """Without the names that no row has."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return Labels(codes.astype(np.int32), [self.names[code] for code in used.tolist()])

    def texts(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


def key_of(record: Record, home: str = "") -> int:
    """Stands for the id. An array's tasks have consecutive keys, so that they are stored together.

    A job of the pool `home` has the same key whether or not its log names the pool.
    """
    pool = "" if record.pool == home else record.pool
    digest = hashlib.blake2b(f"{pool}\n{record.job}".encode(errors="replace"), digest_size=8).digest()
    return (int.from_bytes(digest) >> 2) + (0 if record.task is None else record.task % 2**53 + 1)


@dataclass(frozen=True, eq=False)
class Table:
    """Each column is the field of `Record` with its name. Add up 32-bit columns with `dtype=float`."""

    key: Numbers
    task: Numbers
    outcome: Numbers
    ran: Numbers
    submitted: Numbers
    eligible: Numbers
    started: Numbers
    ended: Numbers
    run_s: Numbers
    time_limit_s: Numbers
    took_default: Numbers
    cpus: Numbers
    requested_cpus: Numbers
    nodes: Numbers
    gpus: Numbers
    memory_mb: Numbers
    cpu_s: Numbers
    peak_memory_mb: Numbers
    gpu_busy: Numbers
    units: Numbers
    exit_code: Numbers
    attempts: Numbers
    pool: Labels
    queue: Labels
    project: Labels
    user: Labels
    job: Labels
    name: Labels

    @classmethod
    def of(cls, records: Sequence[Record], home: str = "") -> Self:
        columns: dict[str, Any] = {name: Labels.of(map(attrgetter(name), records)) for name in LABELS}
        for name, kind in NUMBERS.items():
            values = map(key_of, records, repeat(home)) if name == "key" else map(attrgetter(name), records)
            columns[name] = np.array(list(values), kind)
        return cls(**columns)

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        if len(parts) < 2:
            return parts[0] if parts else cls.of([])
        columns: dict[str, Any] = {name: Labels.joined([getattr(part, name) for part in parts]) for name in LABELS}
        columns |= {name: np.concatenate([getattr(part, name) for part in parts]) for name in NUMBERS}
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.key)

    def take(self, rows: Rows) -> "Table":
        """Those at these indices, or where this mask is true."""
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        columns = ((each.name, getattr(self, each.name)) for each in fields(self))
        return Table(**{name: column.take(rows) if name in LABELS else column[rows] for name, column in columns})

    def apart(self) -> "Table":
        """A few rows that were taken from a table, without all of its names."""
        return replace(self, **{name: getattr(self, name).pruned() for name in LABELS})

    def places(self) -> list[tuple[float, int]]:
        """What the rows are stored in order of. Attempts that were submitted together share a place."""
        return list(zip(self.filed.tolist(), self.key.tolist(), strict=True))

    @property
    def wait_s(self) -> Numbers:
        """Two machines' clocks may put a start just before its submission."""
        return np.maximum(self.started - self.submitted, 0)

    @property
    def asked_cpus(self) -> Numbers:
        """Where the log does not say what a job asked for, it is what the job had."""
        return np.where(self.requested_cpus > 0, self.requested_cpus, self.cpus)

    @property
    def filed(self) -> Numbers:
        """When each was submitted or, failing that, first heard of. Zero if it has no time at all."""
        known = self.submitted
        for later in (self.started, self.ended, 0.0):
            known = np.where(np.isnan(known), later, known)
        return known

    def records(self) -> Iterator[Record]:
        columns: dict[str, list[Any]] = {name: getattr(self, name).texts() for name in LABELS}
        columns |= {"ran": self.ran.tolist(), "attempts": self.attempts.tolist()}
        columns["outcome"] = list(map(Outcome, self.outcome.tolist()))
        for name in MEASURES:
            kind = int if name in (*COUNTS, "task", "exit_code") else bool if name == "took_default" else float
            columns[name] = [kind(value) if value == value else None for value in _as_written(getattr(self, name))]
        return map(Record, *(columns[name] for name in Record.__struct_fields__))


def _as_written(values: Numbers) -> list[float]:
    """Widening 32 bits would make 0.3 into 0.30000001192092896."""
    wide, is_fraction = values.astype(float), values > np.floor(values)
    if values.dtype == np.float32:
        wide[is_fraction] = values[is_fraction].astype(str).astype(float)
    return list(wide.tolist())
