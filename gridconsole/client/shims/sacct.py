"""`sacct`, which tools ask how a job ended. It has a line for each job or task, and none for steps."""

import re
from argparse import Namespace
from collections.abc import Callable
from datetime import datetime, timedelta

from gridconsole.client.api import Client
from gridconsole.client.shims import slurm_filter
from gridconsole.client.shims import slurm_terms as terms
from gridconsole.client.shims.invocation import Parser, Refusal
from gridconsole.client.shims.queue import EVERY_STATE, Entry, Queue, queue_of
from gridconsole.formats.text import one_line

_DEFAULT = ["JobID", "JobName", "Partition", "Account", "AllocCPUS", "State", "ExitCode"]
_UNITS_S = {"sec": 1, "min": 60, "hou": 3600, "day": 86400, "wee": 604800}


def _exit_code(entry: Entry) -> str:
    code = entry.exit_code or 0
    was_signalled = code > 128 and entry.attempt and not entry.attempt.reason.startswith("Exited")
    return f"0:{code - 128}" if was_signalled else f"{code}:0"


def _peak_memory(entry: Entry) -> str:
    return f"{entry.attempt.peak_memory_mb * 1024}K" if entry.attempt and entry.attempt.peak_memory_mb else ""


def _cpu_time(entry: Entry) -> str:
    return terms.duration(int((entry.attempt and entry.attempt.cpu_s) or 0), is_padded=True)


# With each its width, which is negative if it is set to the left.
_FIELDS: dict[str, tuple[int, Callable[[Entry], object]]] = {
    "JobID": (-12, terms.id_of),
    "JobIDRaw": (-12, terms.raw_id_of),
    "JobName": (10, lambda entry: entry.job.name),
    "User": (9, lambda entry: entry.job.owner),
    "Partition": (10, lambda entry: queue_of(entry.job)),
    "Account": (10, lambda entry: entry.job.project or ""),
    "AllocCPUS": (10, lambda entry: entry.job.cpus * entry.job.nodes),
    "NCPUS": (10, lambda entry: entry.job.cpus * entry.job.nodes),
    "NNodes": (8, lambda entry: entry.job.nodes),
    "NodeList": (15, lambda entry: ",".join(entry.nodes) or "None assigned"),
    "State": (10, terms.state_of),
    "Reason": (22, terms.reason_of),
    "ExitCode": (8, _exit_code),
    "Submit": (19, lambda entry: terms.moment(entry.job.submitted_at)),
    "Start": (19, lambda entry: terms.moment(entry.started_at, "Unknown")),
    "End": (19, lambda entry: terms.moment(entry.ended_at, "Unknown")),
    "Elapsed": (10, lambda entry: terms.duration(entry.run_s, is_padded=True)),
    "ElapsedRaw": (10, lambda entry: entry.run_s),
    "Timelimit": (10, lambda entry: terms.duration(entry.job.time_limit_s, is_padded=True)),
    "TotalCPU": (10, _cpu_time),
    "ReqMem": (10, lambda entry: terms.memory((entry.job.memory_mb or 0) * entry.job.nodes)),
    "MaxRSS": (10, _peak_memory),
    "WorkDir": (20, lambda entry: entry.details.cwd or ""),
}


def _column(spec: str) -> tuple[str, int]:
    found = re.fullmatch(r"(\w+)(?:%(-?[0-9]{1,4}))?", spec.strip())
    if not found or not (name := {each.lower(): each for each in _FIELDS}.get(found[1].lower())):
        raise Refusal(f'Invalid field requested: "{spec}". These are supported: {", ".join(_FIELDS)}')
    return name, int(found[2] or 0) or _FIELDS[name][0]


def _time(text: str) -> datetime:
    now = datetime.now().astimezone()
    if text in ("today", "midnight"):
        return now.replace(hour=0, minute=0, second=0, microsecond=0)
    if found := re.fullmatch(rf"now(?:([-+][0-9]{{1,5}})(?:({'|'.join(_UNITS_S)})[a-z]*)?)?", text):
        return now + timedelta(seconds=int(found[1] or 0) * _UNITS_S[found[2] or "sec"])
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise Refusal(f"Invalid time specification: {text}. Write it as 2030-01-31T14:00 or now-2days") from None


def _options(arguments: list[str]) -> Namespace:
    parser = Parser("sacct", terms.VERSION)
    slurm_filter.add_options(parser, name=("--name",), partition="-r", state=("-s", "--state"))
    parser.add_argument("-j", "--jobs", action="append", default=[])
    parser.list_of("-o", "--format", "--fields", dest="fields")
    parser.add_argument("-S", "--starttime", default="today")
    parser.add_argument("-E", "--endtime")
    parser.add_argument("--delimiter", default="|")
    parser.flag("-a", "--allusers")
    parser.flag("-b", "--brief")
    parser.flag("-n", "--noheader")
    parser.flag("-p", "--parsable")
    parser.flag("-P", "--parsable2")
    parser.flag("-X", "--allocations", help="there are no lines for steps anyway")
    parser.flag("--array", help="a line for each waiting task")
    return parser.read(arguments)


def _line(cells: list[str], widths: list[int], options: Namespace) -> str:
    if options.parsable or options.parsable2:
        return str(options.delimiter.join(cells + [""] * (not options.parsable2)))
    cut = [
        cell if len(cell) <= abs(width) else cell[: abs(width) - 1] + "+"
        for cell, width in zip(cells, widths, strict=True)
    ]
    return "".join(f"{cell.ljust(-width).rjust(width)} " for cell, width in zip(cut, widths, strict=True))


def run(arguments: list[str]) -> int:
    options = _options(arguments)
    columns = [
        _column(spec) for spec in options.fields or (["JobID", "State", "ExitCode"] if options.brief else _DEFAULT)
    ]
    names, widths = [name for name, _ in columns], [width for _, width in columns]
    states = terms.read_states(options.states or ["all"])
    since, until = _time(options.starttime), _time(options.endtime) if options.endtime else None
    with Client() as client:
        queue = Queue(client)
        ids = terms.read_ids(queue, options.jobs)
        options.me = options.me or not (ids or options.users or options.allusers)
        jobs = list(slurm_filter.chosen_jobs(queue, options, ids, since=since, until=until))
        if not options.noheader:
            print(_line(names, widths, options))
            if not (options.parsable or options.parsable2):
                print(_line(["-" * abs(width) for width in widths], widths, options))
        for entry in (each for job in jobs for each in queue.entries(job, EVERY_STATE, ids.get(job.id))):
            if terms.state_of(entry) in states:
                for shown in entry.one_by_one() if options.array else [entry]:
                    print(_line([one_line(str(_FIELDS[name][1](shown))) for name in names], widths, options))
    return 0
