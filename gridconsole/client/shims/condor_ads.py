"""Tasks as HTCondor's job ads, and choosing them as condor_q and condor_rm do."""

import contextlib
import re
import shlex
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from gridconsole.classad import UNDEFINED, Expression, ExpressionError, Value, is_true, parse
from gridconsole.client.records import JobRow
from gridconsole.client.shims.invocation import Refusal
from gridconsole.client.shims.queue import Entry, Queue

STATUSES = {"queued": 1, "running": 2, "cancelled": 3, "completed": 4, "failed": 4, "held": 5}
_ID = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,10})?)?")


def cluster_of(job: JobRow) -> int:
    return job.part_of or job.id


def _stamp(when: datetime | None) -> int | None:
    return int(when.timestamp()) if when else None


_ATTRIBUTES: dict[str, Callable[[Entry], int | str | None]] = {
    "ClusterId": lambda entry: cluster_of(entry.job),
    "ProcId": lambda entry: entry.index,
    "Owner": lambda entry: entry.job.owner,
    "JobStatus": lambda entry: STATUSES[entry.state],
    "JobBatchName": lambda entry: entry.job.name or None,
    "JobPrio": lambda entry: entry.job.priority,
    "JobUniverse": lambda entry: 5,
    "QDate": lambda entry: _stamp(entry.job.submitted_at),
    "JobCurrentStartDate": lambda entry: _stamp(entry.started_at),
    "NumJobStarts": lambda entry: entry.attempt.number if entry.attempt else 0,
    "RemoteHost": lambda entry: f"slot1@{entry.nodes[0]}" if entry.nodes else None,
    "RequestCpus": lambda entry: entry.job.cpus,
    "RequestMemory": lambda entry: entry.job.memory_mb,
    "RequestDisk": lambda entry: entry.job.disk_mb and entry.job.disk_mb * 1024,
    "RequestGPUs": lambda entry: entry.job.gpus or None,
    "AcctGroup": lambda entry: entry.job.project,
    "HoldReason": lambda entry: entry.hold_reason or None,
    "Cmd": lambda entry: next(iter(entry.details.command or ()), None),
    "Args": lambda entry: shlex.join(entry.details.command[1:]) if entry.details.command else None,
    "Iwd": lambda entry: (entry.details.staging or {}).get("results_to") or entry.details.cwd or None,
}
_SPELLINGS = {name.lower(): name for name in _ATTRIBUTES}


def expression(text: str) -> Expression:
    try:
        return parse(text)
    except ExpressionError as error:
        raise Refusal(f"Parse error of: {text}: {error}") from None


class JobAd(Mapping[str, Value | Expression]):
    """By name in lower case. Each value is worked out when it is asked for, since some take a request."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @cached_property
    def _own(self) -> dict[str, tuple[str, str]]:
        return {name.lower(): (name, text) for name, text in (self.entry.details.attributes or {}).items()}

    def __getitem__(self, name: str) -> Value | Expression:
        if name not in _SPELLINGS:
            return expression(self._own[name][1])
        if (value := _ATTRIBUTES[_SPELLINGS[name]](self.entry)) is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return (name for name in sorted({*_SPELLINGS, *self._own}) if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def spelling(self, name: str) -> str:
        return _SPELLINGS.get(name) or self._own[name][0]

    def value_of(self, wanted: Expression) -> Value:
        with contextlib.suppress(Refusal):
            return wanted.evaluate(self, now=time.time())
        return UNDEFINED


def read_id(word: str) -> tuple[int, int | None] | None:
    """None for a word that names an owner."""
    return (int(found[1]), int(found[2]) if found[2] else None) if (found := _ID.fullmatch(word)) else None


def named_by(queue: Queue, jobs: Sequence[JobRow], word: str) -> Iterator[tuple[JobRow, list[range] | None]]:
    """The jobs of a cluster, a cluster.process or an owner, each with the indices meant."""
    cluster, process = read_id(word) or (None, None)
    owner = queue.owner_for(word) if cluster is None else None
    for job in jobs:
        if cluster_of(job) == cluster or job.owner == owner:
            yield job, None if process is None else [range(process, process + 1)]


def satisfying(entries: list[Entry], constraints: Sequence[Expression]) -> list[Entry]:
    if not constraints:
        return entries
    ads = (JobAd(each) for entry in entries for each in entry.one_by_one())
    return [ad.entry for ad in ads if all(is_true(ad.value_of(constraint)) for constraint in constraints)]
