"""`squeue`."""

import os
import re
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from gridconsole.client.api import Client
from gridconsole.client.records import JobFilter
from gridconsole.client.shims import slurm_filter
from gridconsole.client.shims import slurm_terms as terms
from gridconsole.client.shims.invocation import Parser, Refusal
from gridconsole.client.shims.queue import EVERY_STATE, UNFINISHED, Entry, Queue, queue_of
from gridconsole.formats.text import one_line

_DEFAULT = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_START = "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"
_ENDED_JOBS_STAY = timedelta(minutes=5)  # Slurm's MinJobAge.


class Field(NamedTuple):
    name: str  # For --Format.
    heading: str
    value: Callable[[Entry], object]
    is_cut: bool = True  # To its column's width.


def _time_left(entry: Entry) -> str:
    limit = entry.job.time_limit_s
    return terms.duration(limit and max(0, limit - entry.run_s))


def _start(entry: Entry) -> str:
    is_expected = entry.state == "queued" and entry.job.started_at is None
    return terms.moment(entry.queue.expected_start(entry.job) if is_expected else entry.started_at)


def _dependency(entry: Entry) -> str:
    return (entry.job.parked and (entry.details.env or {}).get("SLURM_JOB_DEPENDENCY")) or "(null)"


def _end(entry: Entry) -> str:
    began, limit = entry.started_at, entry.job.time_limit_s
    return terms.moment(entry.ended_at or (began + timedelta(seconds=limit) if began and limit else None))


def _nodes_or_reason(entry: Entry) -> str:
    return f"({terms.reason_of(entry)})" if entry.state in ("queued", "held", "failed") else ",".join(entry.nodes)


_FIELDS = {
    "i": Field("jobarrayid", "JOBID", terms.id_of),
    "A": Field("jobid", "JOBID", terms.raw_id_of),
    "F": Field("arrayjobid", "ARRAY_JOB_ID", lambda entry: entry.job.id),
    "K": Field("arraytaskid", "ARRAY_TASK_ID", lambda entry: terms.indices_of(entry) or "N/A"),
    "j": Field("name", "NAME", lambda entry: entry.job.name or "(null)"),
    "u": Field("username", "USER", lambda entry: entry.job.owner),
    "a": Field("account", "ACCOUNT", lambda entry: entry.job.project or "(null)"),
    "P": Field("partition", "PARTITION", lambda entry: queue_of(entry.job)),
    "T": Field("state", "STATE", terms.state_of),
    "t": Field("statecompact", "ST", lambda entry: terms.CODES[terms.state_of(entry)]),
    "r": Field("reason", "REASON", terms.reason_of),
    "R": Field("reasonlist", "NODELIST(REASON)", _nodes_or_reason),
    "N": Field("nodelist", "NODELIST", lambda entry: ",".join(entry.nodes)),
    "B": Field("batchhost", "EXEC_HOST", lambda entry: entry.nodes[0] if entry.nodes else "n/a"),
    "D": Field("numnodes", "NODES", lambda entry: entry.job.nodes),
    "C": Field("numcpus", "CPUS", lambda entry: entry.job.nodes * entry.job.cpus),
    "c": Field("mincpus", "MIN_CPUS", lambda entry: entry.job.cpus),
    "m": Field("minmemory", "MIN_MEMORY", lambda entry: terms.memory(entry.job.memory_mb)),
    "b": Field(
        "tres-per-node", "TRES_PER_NODE", lambda entry: f"gres:gpu:{entry.job.gpus}" if entry.job.gpus else "N/A"
    ),
    "M": Field("timeused", "TIME", lambda entry: terms.duration(entry.run_s), is_cut=False),
    "l": Field("timelimit", "TIME_LIMIT", lambda entry: terms.duration(entry.job.time_limit_s), is_cut=False),
    "L": Field("timeleft", "TIME_LEFT", _time_left, is_cut=False),
    "V": Field("submittime", "SUBMIT_TIME", lambda entry: terms.moment(entry.job.submitted_at)),
    "S": Field("starttime", "START_TIME", _start),
    "e": Field("endtime", "END_TIME", _end),
    "Q": Field("prioritylong", "PRIORITY", lambda entry: entry.job.priority),
    "Z": Field("workdir", "WORK_DIR", lambda entry: entry.details.cwd or "(null)"),
    "E": Field("dependency", "DEPENDENCY", _dependency),
    # Often in people's formats, though there is nothing like them here.
    "k": Field("comment", "COMMENT", lambda entry: "(null)"),
    "q": Field("qos", "QOS", lambda entry: "(null)"),
    "v": Field("reservation", "RESERVATION", lambda entry: "(null)"),
    "Y": Field("schednodes", "SCHEDNODES", lambda entry: "(null)"),
}


class Column(NamedTuple):
    field: Field | None
    width: int = 0
    is_right: bool = False
    suffix: str = ""

    def heading(self) -> str:
        return self._padded(self.field.heading[: self.width or None] if self.field else "")

    def cell(self, entry: Entry) -> str:
        if not self.field:
            return self.suffix
        text = one_line(str(self.field.value(entry)))
        return self._padded(text[: self.width] if self.width and self.field.is_cut else text)

    def _padded(self, text: str) -> str:
        return (text.rjust(self.width) if self.is_right else text.ljust(self.width)) + self.suffix


def _field(letter: str) -> Field:
    if letter not in _FIELDS:
        raise Refusal(f"The field %{letter} is not supported. These are: {' '.join(sorted(_FIELDS))}")
    return _FIELDS[letter]


def _columns(form: str) -> list[Column]:
    if "%all" in form:
        raise Refusal("%all is not supported. Name the fields")
    front, *parts = re.split(r"%(\.?)([0-9]{0,4})(.?)", form)
    specs = (parts[start : start + 4] for start in range(0, len(parts), 4))
    return [
        Column(None, suffix=front),
        *(Column(_field(letter), int(width or 0), bool(dot), suffix) for dot, width, letter, suffix in specs),
    ]


def _named_column(spec: str) -> Column:
    found = re.fullmatch(r"([^:]*)(:(\.?)([0-9]{0,4})(.*))?", spec, re.DOTALL)
    assert found
    fields = {field.name: field for field in _FIELDS.values()}
    if found[1].lower() not in fields:
        raise Refusal(f"The field {found[1]} is not supported. These are: {', '.join(sorted(fields))}")
    return Column(fields[found[1].lower()], int(found[4] or 0) if found[2] else 20, bool(found[3]), found[5] or "")


def _options(arguments: list[str]) -> Namespace:
    parser = Parser("squeue", terms.VERSION)
    slurm_filter.add_options(parser, name=("-n", "--name"), partition="-p", state=("-t", "--states"))
    parser.add_argument("-j", "--jobs", action="append", nargs="?", const="", default=[])
    parser.list_of("-w", "--nodelist", dest="nodes")
    parser.add_argument("-o", "--format")
    parser.list_of("-O", "--Format", dest="fields")
    parser.list_of("-S", "--sort")
    parser.flag("-h", "--noheader")
    parser.flag("-l", "--long")
    parser.flag("--start", help="when waiting jobs are expected to start")
    parser.flag("-r", "--array", help="a line for each waiting task")
    parser.flag("-a", "--all", help="no partition is hidden anyway")
    return parser.read(arguments)


def _entries(queue: Queue, options: Namespace) -> Iterator[Entry]:
    ids = terms.read_ids(queue, options.jobs)
    states = terms.read_states(options.states or (["PD"] if options.start else ["PD", "R"]))
    if len(ids) == 1 and not queue.find(*ids):
        raise Refusal("slurm_load_jobs error: Invalid job id specified")
    has_ended = bool(states - {"PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "SUSPENDED"})
    wanted: JobFilter = {"since": datetime.now(UTC) - _ENDED_JOBS_STAY} if has_ended else {"state": "unfinished"}
    for job in slurm_filter.chosen_jobs(queue, options, ids, **wanted):
        for entry in queue.entries(job, EVERY_STATE if has_ended else UNFINISHED, ids.get(job.id)):
            if terms.state_of(entry) in states and (not options.nodes or {*options.nodes} & {*entry.nodes}):
                yield from entry.one_by_one() if options.array else [entry]


def _sort_key(field: Field, entry: Entry) -> str:
    """Numbers within the text count by their size."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), str(field.value(entry)))


def _sorted(entries: list[Entry], keys: list[str]) -> list[Entry]:
    for key in reversed(keys):
        entries.sort(key=partial(_sort_key, _field(key.lstrip("+-"))), reverse=key[0] == "-")
    return entries


def run(arguments: list[str]) -> int:
    options = _options(arguments)
    usual = _START if options.start else _LONG if options.long else _DEFAULT
    form = options.format or os.environ.get("SQUEUE_FORMAT") or usual
    columns = [_named_column(spec) for spec in options.fields] or _columns(form)
    with Client() as client:
        entries = _sorted(list(_entries(Queue(client), options)), options.sort or ["P", "t"])
        if not options.noheader:
            if options.long:
                print(time.strftime("%a %b %d %H:%M:%S %Y"))
            print("".join(column.heading() for column in columns))
        for entry in entries:
            print("".join(column.cell(entry) for column in columns))
    return 0
