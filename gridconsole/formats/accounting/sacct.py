"""What Slurm's sacct prints: jobs, each followed by its steps."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import structs

from gridconsole.formats.accounting import delimited, values
from gridconsole.formats.accounting.clock import Clock
from gridconsole.formats.accounting.delimited import Layout, Row
from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import BadRow, Log, Record, UnreadableLog
from gridconsole.formats.accounting.sacct_row import add_step, job_record
from gridconsole.formats.indices import count_of, parse_indices

FIELDS = (
    "JobID,JobName,Cluster,User,Account,Partition,State,ExitCode,Submit,Eligible,Start,End,Elapsed,Suspended,"
    "Timelimit,NNodes,NCPUS,NTasks,NodeList,ReqTRES,AllocTRES,TotalCPU,MaxRSS,TRESUsageInTot"
)
MAX_TASKS = 4_000_001  # The most that Slurm allows in an array.
_IDS, _TIMES = ("jobid", "jobidraw"), ("submit", "start", "end")
_FREE_TEXT = ("jobname", "submitline", "comment", "constraints", "workdir", "admincomment", "systemcomment", "extra")
_ESSENTIAL = (*_IDS, *_TIMES, "state", "elapsed", "ncpus", "alloccpus")
_EVERY_JOB_HAS = ("partition", "timelimit")  # A job whose account is gone may have no user.
_ONLY_JOBS_HAVE = ("user", *_EVERY_JOB_HAS)
_ID = re.compile(r"([0-9]{1,12}(?:\+[0-9]{1,6})?)(?:_([0-9]{1,10})|_\[([-0-9,:]+)(?:%[0-9]+)?\])?([.,][\w+.-]+)?")


class _Id(NamedTuple):
    job: str
    task: str | None
    tasks: str | None
    step: str | None


def _check(names: Sequence[str]) -> None:
    for wanted, what in (_IDS, "JobID"), (_TIMES, "Submit, Start or End"):
        if not any(name in names for name in wanted):
            command = f"sacct --allusers --duplicates --parsable2 --starttime 2000-01-01 --format {FIELDS}"
            raise UnreadableLog(f"The table has no {what} column. Ask for these fields: {command}")


def is_header(names: Sequence[str]) -> bool:
    return any(name in names for name in _IDS) and len({*names} & {*FIELDS.lower().split(",")}) > 1


KIND = delimited.Kind(re.compile("job[ _-]?id"), is_header, _check, _ESSENTIAL, _FREE_TEXT)


def read(lines: Lines, clock: Clock, layout: Layout | None, head: Lines) -> Log:
    """`head` is a copy of the first lines."""

    def makes_sense(row: Row) -> bool:
        with suppress(ValueError):
            return bool(_identity(row) and job_record(row, clock))
        return False

    first_rows = [entry[1] for entry in delimited.Table(head, KIND, layout) if not isinstance(entry, BadRow)]
    filled = [name for name in _EVERY_JOB_HAS if any(row.get(name) for row in first_rows)]
    return Log("sacct", _entries(delimited.Table(lines, KIND, layout, makes_sense), clock, filled))


def _entries(table: delimited.Table, clock: Clock, filled: Sequence[str]) -> Iterator[Record | BadRow]:
    """A job is held back until its steps have gone by."""
    held: tuple[_Id, Row, Record] | None = None
    for entry in table:
        if isinstance(entry, BadRow):
            yield entry
            continue
        number, row = entry
        try:
            identity = _identity(row)
            is_of_held = held is not None and identity[:3] == held[0][:3]
            if identity.step or _is_stray_step(row, filled) or (held and is_of_held and _is_step_zero(row, held[1])):
                if held and is_of_held and held[2].ran:
                    add_step(held[2], row)
                continue
            record = job_record(row, clock)
            record.job, record.task = identity.job, int(identity.task) if identity.task else None
            tasks = _tasks(identity.tasks) if identity.tasks else None
        except UnreadableLog:
            raise
        except ValueError as error:
            yield BadRow(number, str(error))
            continue
        if held:
            yield held[2]
        held = None if tasks else (identity, row, record)
        yield from (structs.replace(record, task=task) for run in tasks or () for task in run)
    if held:
        yield held[2]


def _identity(row: Row) -> _Id:
    text = (row.get("jobid") or row.get("jobidraw", "")).strip()
    if not text.isdigit() and (row.get("user") or row.get("partition")):
        text = values.ungrouped(
            text.removesuffix(".0")
        )  # A spreadsheet's spelling of a number, since no step has those.
    if re.fullmatch(r"[0-9][.,][0-9]+e\+?[0-9]+", text, re.IGNORECASE):
        raise ValueError(f"the job id {text!r} was rounded by a spreadsheet. Keep the column as text")
    if found := _ID.fullmatch(text):
        return _Id(found[1], found[2], found[3], found[4])
    if text.endswith(("+", "...]", "...")):
        raise ValueError(f"the job id {text[:80]!r} is cut short. Use --parsable2, with SLURM_BITSTR_LEN=0 set")
    raise ValueError(f"{text[:60]!r} is not a job id")


def _is_stray_step(row: Row, filled: Sequence[str]) -> bool:
    """One that has lost both its `.0` and its place. `filled` are the columns that this file's jobs fill."""
    return not any(map(row.get, _ONLY_JOBS_HAVE)) and any(name in row for name in filled)


def _is_step_zero(row: Row, job: Row) -> bool:
    """A spreadsheet turns `9.0` into `9`."""
    if telling := [name for name in _ONLY_JOBS_HAVE if job.get(name)]:
        return not any(row.get(name) for name in telling)
    return not job.get("state", "").lower().startswith(("req", "res", "pre", "node")) and (
        row.get("start", "")[:10] in (job.get("start", "")[:10], job.get("end", "")[:10])
    )


def _tasks(text: str) -> list[range]:
    try:
        runs = parse_indices(text)
    except ValueError as error:
        raise ValueError(f"the array's range: {error}") from None
    if count_of(runs) > MAX_TASKS:
        raise ValueError(f"the array has over {MAX_TASKS:,} tasks")
    return runs
