"""Records as the lines of a file, each with its line end."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

from msgspec import structs

from gridconsole.formats.accounting.records import UNFINISHED, Outcome, Record
from gridconsole.formats.accounting.spreadsheet import csv_line
from gridconsole.formats.text import one_line

CSV_COLUMNS = Record.__struct_fields__
MOMENTS = ("submitted", "eligible", "started", "ended")
_MOMENTS_AT = [CSV_COLUMNS.index(name) for name in MOMENTS]
_WORDS_AT = [CSV_COLUMNS.index(name) for name in ("ran", "took_default")]
_OUTCOME_AT = CSV_COLUMNS.index("outcome")
_STATUSES = {Outcome.COMPLETED: 1, Outcome.CANCELLED: 5} | dict.fromkeys((Outcome.UNKNOWN, *UNFINISHED), -1)


def csv_lines(records: Iterable[Record]) -> Iterator[str]:
    """Everything that a record holds, so that reading it back loses nothing."""
    yield csv_line(CSV_COLUMNS)
    for record in records:
        cells = [int(each) if type(each) is float and each.is_integer() else each for each in structs.astuple(record)]
        for at in _MOMENTS_AT:
            if cells[at] is not None:
                cells[at] = datetime.fromtimestamp(cells[at], UTC).isoformat().replace("+00:00", "Z")
        for at in _WORDS_AT:
            if cells[at] is not None:
                cells[at] = "yes" if cells[at] else "no"
        cells[_OUTCOME_AT] = Outcome(record.outcome).word
        yield csv_line(cells)


def swf_lines(
    jobs: Iterable[Record], *, zone: str | None = None, cpus: int | None = None, nodes: int | None = None
) -> Iterator[str]:
    """`jobs` are in order of submission. As the format asks, jobs, users, projects and programs become numbers."""
    jobs = iter(jobs)
    first = next(jobs, None)
    origin = int(_filed(first)) if first else 0
    header = {"Version": "2.2", "Conversion": "gridconsole", "Preemption": "No", "UnixStartTime": origin}
    for label, value in (header | {"TimeZoneString": zone, "MaxNodes": nodes, "MaxProcs": cpus}).items():
        if value is not None:
            yield f"; {label}: {value}\n"
    users, projects, programs, queues, pools = (_Numbering() for _ in range(5))
    for number, job in enumerate(chain([first] if first else [], jobs), 1):
        # They are not known before the jobs have gone by, so each is named where it first occurs.
        for label, known, name in (("Queue", queues, job.queue), ("Partition", pools, job.pool)):
            if name and name not in known:
                yield f"; {label}: {known[name]} {one_line(name).replace(' ', '_')}\n"
        names = users[job.user], projects[job.project], programs[job.name], queues[job.queue], pools[job.pool]
        fields = number, round(_filed(job)) - origin, *_measures(job), _STATUSES.get(job.outcome, 0), *names, -1, -1
        yield " ".join(map(str, fields)) + "\n"


class _Numbering(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self) + 1) if name else -1


def _filed(job: Record) -> float:
    return next((at for at in (job.submitted, job.started, job.ended) if at is not None), 0)


def _measures(job: Record) -> list[int]:
    """Fields 3 to 10. Processor time and memory, in KiB, are for each processor."""
    held, wanted = job.cpus or job.requested_cpus, job.requested_cpus or job.cpus
    values = (
        None if job.started is None or job.submitted is None else max(0, job.started - job.submitted),
        job.run_s,
        job.cpus,
        job.cpu_s / held if held and job.cpu_s is not None else None,
        job.peak_memory_mb * 1024 / held if held and job.peak_memory_mb is not None else None,
        job.requested_cpus,
        job.time_limit_s,
        job.memory_mb * 1024 / wanted if wanted and job.memory_mb is not None else None,
    )
    return [-1 if value is None else round(value) for value in values]
