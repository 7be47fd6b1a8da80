"""The accounting logs of PBS Professional, OpenPBS and Torque: `time;type;id;name=value ...` for each event."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial

from gridconsole.formats.accounting import values
from gridconsole.formats.accounting.delimited import Row, read_cell
from gridconsole.formats.accounting.lines import Lines
from gridconsole.formats.accounting.records import LAST_MOMENT, BadRow, Log, Outcome, Record, check_run_time

_EVENT = re.compile(r"\s*[0-9][0-9/.-]{5,9} [0-9:]{4,8};([A-Za-z]);([^;]*);(.*)")
_SETTING = re.compile(r"""(?<!\S)([^\s=]+)=(?:"([^"]*)"|'([^']*)'|(\S*))""")
_ID = re.compile(r"([0-9]{1,18})(?:\[([0-9]{0,10})\]|-([0-9]{1,10}))?(?:\.(.+))?")
_MOST_REMEMBERED = 50_000
_TERMINATED = 256 + 15
_LIMITS_OF_TORQUE = {-10: Outcome.OUT_OF_MEMORY, -11: Outcome.TIMEOUT, -12: Outcome.TIMEOUT}
_LIMITS_OF_PBS = {-26: Outcome.OUT_OF_MEMORY, -27: Outcome.OUT_OF_MEMORY, -28: Outcome.TIMEOUT, -29: Outcome.TIMEOUT}


def recognises(line: str) -> bool:
    return bool(_EVENT.match(line))


def read(lines: Lines) -> Log:
    return Log("pbs", _entries(lines))


class _Recent(OrderedDict[str, str]):
    def remember(self, job: str, text: str = "") -> None:
        self[job] = text
        if len(self) > _MOST_REMEMBERED:
            self.popitem(last=False)


def _entries(lines: Lines) -> Iterator[Record | BadRow]:
    waiting, deleted = _Recent(), _Recent()
    for number, line in lines:
        if not (found := _EVENT.match(line)):
            if line.strip(" \t;,"):
                yield BadRow(number, "is not of the form time;type;id;details")
            continue
        event, job, details = found[1].upper(), found[2], found[3]
        queued = waiting.pop(job, "") if event in "SEDA" else ""
        if event == "Q" and "ctime=" in details:
            waiting.remember(job, details)
        elif event == "D" and not queued:
            deleted.remember(job)
        # PBS Professional writes no end for a job that was deleted while it waited. Torque's reruns may say nothing.
        elif event == "E" or (event == "R" and "start=" in details) or (event in "DA" and queued):
            try:
                is_deleted = event in "DA" or (event == "E" and deleted.pop(job, None) is not None)
                if record := _record(job, queued if event in "DA" else details, event, is_deleted):
                    yield record
            except ValueError as error:
                yield BadRow(number, str(error))


def _moment(text: str) -> float | None:
    if not (text.isascii() and text.isdigit() and len(text) < 11 and int(text) < LAST_MOMENT):
        raise values.refusal(text, "not a time in seconds")
    return float(text) or None


def _span_s(text: str) -> float:
    return values.span_s(text, may_omit_hours=True) if ":" in text else values.amount(text)


def _record(job: str, details: str, event: str, is_deleted: bool) -> Record | None:
    if not (identity := _ID.fullmatch(job.strip())):
        raise ValueError(f"{job[:60]!r} is not a job id")
    if identity[2] == "":  # An array as a whole. Each of its tasks has its own records.
        return None
    row = {name.lower(): one or other or bare for name, one, other, bare in _SETTING.findall(details)}
    cell = partial(read_cell, row)
    submitted, started, ended = (
        cell("ctime", _moment) or cell("qtime", _moment),
        cell("start", _moment),
        cell("end", _moment),
    )
    if submitted is None or (event == "E" and ended is None):
        raise ValueError(f"has no {'end' if submitted else 'ctime'}: the line may be cut short")
    project = row.get("account") or row.get("project", "")
    record = Record(
        job=identity[1],
        task=int(task) if (task := identity[2] or identity[3]) else None,
        ran=started is not None,
        submitted=submitted,
        eligible=cell("etime", _moment),
        started=started,
        ended=ended,
        time_limit_s=cell("resource_list.walltime", _span_s) or None,
        pool=identity[4] or "",
        queue=row.get("queue", ""),
        project="" if project == "_pbs_project_default" else project,
        user=row.get("user", ""),
        name=row.get("jobname", ""),
    )
    _add_request(record, row)
    if record.ran:
        _add_usage(record, row)
    record.outcome = Outcome.REQUEUED if event == "R" else _outcome(record, is_deleted, is_torque="owner" in row)
    return record


def _add_request(record: Record, row: Row) -> None:
    cell = partial(read_cell, row)
    cpus, gpus = cell("resource_list.ncpus", values.count), cell("resource_list.ngpus", values.count)
    if "resource_list.select" not in row and (asked := cell("resource_list.nodes", _cores_and_gpus)):
        cpus, gpus = max(asked[0], cpus or 0), gpus or asked[1]
    record.requested_cpus = cell("resource_list.procs", values.count) or cpus
    record.gpus = gpus or cell("resource_list.gpus", values.count) or (0 if record.requested_cpus else None)
    record.nodes = cell("unique_node_count", values.count) or cell("resource_list.nodect", values.count)
    for_each_core = cell("resource_list.pmem", values.size_mb) or 0
    record.memory_mb = cell("resource_list.mem", values.size_mb) or for_each_core * (record.requested_cpus or 0) or None


def _cores_and_gpus(text: str) -> tuple[int, int]:
    """Of Torque's `2:ppn=8:gpus=1+bignode:ppn=4`."""
    cores = gpus = 0
    for part in text.partition("#")[0].split("+"):
        first, *properties = part.split(":")
        nodes = values.count(first) if first.isdigit() else 1
        each = {name: value for name, _, value in (one.partition("=") for one in properties)}
        cores += nodes * values.count(each.get("ppn") or "1")
        gpus += nodes * values.count(each.get("gpus") or "0")
    return cores, gpus


def _add_usage(record: Record, row: Row) -> None:
    cell = partial(read_cell, row)
    record.cpus = cell("total_execution_slots", values.count) or record.requested_cpus
    record.run_s = cell("resources_used.walltime", _span_s)
    if record.run_s is None and record.started and record.ended:
        record.run_s = max(0, record.ended - record.started)
    check_run_time(record.run_s, record.submitted, record.ended)
    record.cpu_s = cell("resources_used.cput", _span_s)
    record.peak_memory_mb = cell("resources_used.mem", values.size_mb) or None
    record.exit_code = cell("exit_status", values.signed)


def _outcome(record: Record, is_deleted: bool, *, is_torque: bool) -> Outcome:
    if not record.ran:
        return Outcome.CANCELLED
    if (status := record.exit_code) is None:
        return Outcome.CANCELLED if is_deleted else Outcome.UNKNOWN
    if status == 0:
        return Outcome.COMPLETED
    if limit := (_LIMITS_OF_TORQUE if is_torque else _LIMITS_OF_PBS).get(status):
        return limit
    # Moab and older servers end a job that is over its time by deleting it.
    if status > 128 and record.time_limit_s and (record.run_s or 0) >= record.time_limit_s:
        return Outcome.TIMEOUT
    return Outcome.CANCELLED if is_deleted or status == _TERMINATED else Outcome.FAILED
