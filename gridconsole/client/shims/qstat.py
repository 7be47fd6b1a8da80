"""`qstat`, as PBS Pro has it."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from gridconsole.client.api import Client
from gridconsole.client.records import JobRow
from gridconsole.client.shims import pbs_terms, qstat_queues
from gridconsole.client.shims.invocation import Parser, Refusal, complain
from gridconsole.client.shims.pbs_terms import clock, state_of
from gridconsole.client.shims.queue import EVERY_STATE, Entry, Queue, queue_of
from gridconsole.formats.text import one_line

_HISTORY = timedelta(weeks=2)  # PBS's job_history_duration.
_SHORT = {"Job id": 17, "Name": 16, "User": 17, "Time Use": 8, "S": 1, "Queue": 5}
_ALTERNATIVE = {"Job ID": 15, "Username": 8, "Queue": 8, "Jobname": 10, "SessID": 6, "NDS": 3, "TSK": 3, "Memory": 6}
_ALTERNATIVE |= {"Time": 5, "S": 1, "Time ": 5}


def _hosts(entry: Entry) -> str:
    return "+".join(f"{name}/0" + f"*{entry.job.cpus}" * (entry.job.cpus > 1) for name in entry.nodes)


def _comment(entry: Entry) -> str | None:
    return entry.attempt.reason if entry.attempt else entry.job.why


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value not in (None, "", {})}


def _attributes(entry: Entry) -> dict[str, Any]:
    job, attempt = entry.job, entry.attempt
    used = {
        "cput": clock(attempt.cpu_s) if attempt and attempt.cpu_s is not None else None,
        "mem": f"{attempt.peak_memory_mb * 1024}kb" if attempt and attempt.peak_memory_mb else None,
        "walltime": clock(entry.run_s) if entry.started_at else None,
    }
    asked = {
        "mem": job.memory_mb and f"{job.memory_mb * job.nodes}mb",
        "ncpus": job.cpus * job.nodes,
        "ngpus": job.gpus * job.nodes or None,
        "nodect": job.nodes,
        "walltime": job.time_limit_s and clock(job.time_limit_s),
    }
    times = {
        "ctime": job.submitted_at,
        "qtime": job.submitted_at,
        "stime": entry.started_at,
        "obittime": entry.ended_at,
    }
    return _known(
        {
            "Job_Name": job.name,
            "Job_Owner": f"{job.owner}@{pbs_terms.SERVER}",
            "resources_used": _known(used),
            "job_state": state_of(entry),
            "queue": queue_of(job),
            "server": pbs_terms.SERVER,
            "Account_Name": job.project,
            "exec_host": _hosts(entry),
            "Priority": job.priority,
            "Rerunable": str(job.rerunnable),
            "Resource_List": _known(asked),
            **{name: when and when.astimezone().ctime() for name, when in times.items()},
            "comment": _comment(entry),
            "Exit_status": entry.exit_code,
            "array_index": entry.index if entry.indices else None,
        }
    )


def _show_in_full(entry: Entry) -> None:
    print(f"Job Id: {pbs_terms.id_of(entry)}")
    for name, value in _attributes(entry).items():
        parts = {f"{name}.{part}": each for part, each in value.items()} if isinstance(value, dict) else {name: value}
        for whole_name, each in parts.items():
            print(f"    {whole_name} = {one_line(str(each))}")
    print()


def _short_row(entry: Entry) -> Sequence[object]:
    job, used = entry.job, clock(entry.run_s) if entry.started_at else "0"
    return pbs_terms.id_of(entry), job.name or "--", job.owner, used.rjust(8), state_of(entry), queue_of(job)


def _alternative_row(entry: Entry) -> Sequence[object]:
    job = entry.job
    return (
        *(pbs_terms.id_of(entry), job.owner, queue_of(job), job.name or "--", "--", job.nodes),
        job.nodes * job.cpus,
        f"{job.memory_mb * job.nodes}mb" if job.memory_mb else "--",
        clock(job.time_limit_s)[:-3] if job.time_limit_s else "--",
        state_of(entry),
        clock(entry.run_s)[:-3] if entry.started_at else "--",
    )


def _show_table(entries: list[Entry], options: Namespace) -> None:
    """Nothing is cut short, and a name's spaces become underscores, since scripts split these lines into words."""
    is_alternative = options.a or options.users or options.i or options.r or options.n or options.s or options.H
    columns, row_of = (_ALTERNATIVE, _alternative_row) if is_alternative else (_SHORT, _short_row)

    def line(cells: Sequence[object]) -> str:
        return " ".join(str(cell).ljust(width) for cell, width in zip(cells, columns.values(), strict=True)).rstrip()

    if is_alternative:
        print(f"\n{pbs_terms.SERVER}:\n" + line([""] * 7 + ["Req'd", "Req'd", "", "Elap"]))
    print(line(list(columns)), line(["-" * width for width in columns.values()]), sep="\n")
    for entry in entries:
        hosts = (" " if options.one_line else "\n   ") + (_hosts(entry) or "--") if options.n else ""
        print(line([one_line(str(cell)).replace(" ", "_") for cell in row_of(entry)]) + hosts)
        if options.s:
            print(f"   {one_line(_comment(entry) or '--')}")


def _options(arguments: list[str]) -> Namespace:
    parser = Parser("qstat", pbs_terms.VERSION)
    parser.add_argument("ids", nargs="*", help="jobs, or queues")
    parser.list_of("-u", dest="users")
    parser.add_argument("-F", choices=["json"], type=str.lower, help="with -f")
    for flag, meaning in {
        "-f": "in full",
        "-a": "more columns",
        "-n": "nodes",
        "-t": "tasks of arrays",
        "-w": "it is always wide",
        "-x": "finished jobs too",
        "-H": "only finished jobs",
        "-r": "only running jobs",
        "-i": "only waiting jobs",
        "-s": "why each job waits, or how it ended",
        "-Q": "queues, and their jobs by state",
        "-q": "queues, and their limits",
        "-B": "the server",
    }.items():
        parser.flag(flag, help=meaning)
    parser.flag("-1", dest="one_line", help="nodes on their job's line")
    return parser.read(arguments)


def _entries_of(queue: Queue, job: JobRow, only: list[range] | None, options: Namespace) -> Iterator[Entry]:
    if only is None:
        yield queue.whole(job)
    if only or (options.t and queue.is_array(job)):
        tasks = (
            each for entry in queue.entries(job, EVERY_STATE, only) if entry.indices for each in entry.one_by_one()
        )
        yield from sorted(tasks, key=lambda entry: entry.index)


def _named(queue: Queue, word: str, options: Namespace) -> list[Entry]:
    """A word that does not start with a digit is a queue, and an empty one is all of them."""
    has_history = options.x or options.H
    if not word[:1].isdigit():
        since = datetime.now(UTC) - _HISTORY
        jobs = queue.jobs(options.users, since=since) if has_history else queue.jobs(options.users, state="unfinished")
        name = word.partition("@")[0]
        chosen = (job for job in jobs if name in ("", queue_of(job)))
        return [entry for job in chosen for entry in _entries_of(queue, job, None, options)]
    job_id, only = pbs_terms.read_id(word)
    if not (job := queue.find(job_id)) or not (entries := list(_entries_of(queue, job, only, options))):
        raise Refusal(f"Unknown Job Id {word}", pbs_terms.UNKNOWN_JOB)
    if job.finished_at and not has_history:
        advice = "Job has finished, use -x or -H to obtain historical job information"
        raise Refusal(f"{word} {advice}", pbs_terms.HAS_FINISHED)
    return entries


def _show_jobs(queue: Queue, options: Namespace) -> int:
    code, entries = 0, []
    states = "RB" * options.r + "QHW" * options.i + "FX" * options.H
    for word in options.ids or [""]:
        try:
            entries += [entry for entry in _named(queue, word, options) if not states or state_of(entry) in states]
        except Refusal as refusal:
            complain("qstat", str(refusal))
            code = refusal.code
    if options.F:
        jobs = {pbs_terms.id_of(entry): _attributes(entry) for entry in entries}
        print(json.dumps({"timestamp": int(time.time()), "pbs_server": pbs_terms.SERVER, "Jobs": jobs}, indent=4))
    elif options.f:
        for entry in entries:
            _show_in_full(entry)
    elif entries:
        _show_table(entries, options)
    return code


def run(arguments: list[str]) -> int:
    options = _options(arguments)
    if (options.Q or options.q or options.B) and (options.f or options.F):
        raise Refusal("-f is only for jobs. `grid queues` shows queues in full", 2)
    with Client() as client:
        queue = Queue(client)
        if options.B:
            qstat_queues.show_server(queue)
        elif options.Q or options.q:
            (qstat_queues.show_status if options.Q else qstat_queues.show_limits)(queue, options.ids)
        else:
            return _show_jobs(queue, options)
    return 0
