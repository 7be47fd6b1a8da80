"""Jobs, from squeue and sacct."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from gridagent.bridges.adapter import History, Listing, alike, clean, quoted_path
from gridagent.bridges.slurm import reasons
from gridagent.bridges.slurm.commands import Row, span_s, whole
from gridagent.bridges.slurm.gres import gpu_count, gpus_in
from gridconsole.bridge_protocol import JobFacts, JobNews, Place, Run, Tasks, TaskState
from gridconsole.formats.accounting import tres
from gridconsole.formats.accounting.clock import Clock
from gridconsole.formats.accounting.records import UNFINISHED, Record
from gridconsole.formats.accounting.sacct_row import add_step, job_record
from gridconsole.formats.hostlists import parse_hosts
from gridconsole.formats.indices import parse_indices

QUEUE_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "Reason", "UserName", "Partition", "NumNodes", "NumCPUs"),
    *("NumTasks", "tres-alloc", "tres-per-node", "tres-per-job", "tres-per-task", "TimeLimit", "SubmitTime"),
    *("StartTime", "EndTime", "NodeList", "exit_code", "Comment", "WorkDir", "STDOUT", "STDERR", "Command", "Name"),
)
HISTORY_FIELDS = (
    *("JobID", "JobIDRaw", "State", "ExitCode", "User", "Account", "Partition", "Submit", "Eligible", "Start", "End"),
    *("Elapsed", "Suspended", "Timelimit", "NNodes", "NCPUS", "NTasks", "NodeList", "ReqTRES", "AllocTRES", "TotalCPU"),
    *("MaxRSS", "TRESUsageInTot", "WorkDir", "SubmitLine", "JobName"),
)
_ENDS: dict[str, tuple[TaskState, str]] = {
    "COMPLETED": ("completed", ""),
    "FAILED": ("failed", ""),
    "CANCELLED": ("cancelled", "Cancelled."),
    "REVOKED": ("cancelled", "It runs on another cluster of the federation."),
    "TIMEOUT": ("failed", "Slurm ended it at its time limit."),
    "DEADLINE": ("failed", "Slurm ended it, since it could not meet its deadline."),
    "OUT_OF_MEMORY": ("failed", "It ran out of memory."),
    "NODE_FAIL": ("failed", "One of its nodes failed."),
    "BOOT_FAIL": ("failed", "One of its nodes failed to boot."),
    "PREEMPTED": ("failed", "Slurm ended it to make room for another job."),
}
_ENDING = ("COMPLETING", "STAGE_OUT")  # Slurm lists only the nodes that have yet to finish with it.
_HELD_STATES = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_WAITING_STATES = ("PENDING", "REQUEUED", "REQUEUE_FED", *_HELD_STATES)
_NO_OUTPUT_FILE = ("53", "4021", "0:53")  # Its error 4021, which it takes for a signal.
_MOST_NODES = 20_000
_MOST_RECORDS_OF_A_RANGE = 100_000
_HISTORY_ID = re.compile(r"([0-9]+)(\+[0-9]+)?(?:_\[?([-0-9,:]+)(?:%[0-9]+)?\]?)?(\..*)?")
_TAG = re.compile(r"--comment=(gridconsole-[0-9a-f]+)")
_FILE_PATTERN = re.compile(r"%([0-9]{0,2})([%AabJjNnstux])")

Patterns = tuple[str, str]  # Of a job's two output files.


class _Shape(NamedTuple):
    """What a task has on all of its nodes together."""

    nodes: int
    cpus: int
    memory_mb: int
    gpus: int

    def each(self) -> tuple[int, int, int]:
        return -(-self.cpus // self.nodes), self.memory_mb // self.nodes, -(-self.gpus // self.nodes)

    def on(self, node_list: str) -> tuple[Place, ...]:
        """Evenly, since squeue does not say how much of each node it has."""
        names = parse_hosts(node_list, _MOST_NODES)

        def share(amount: int, at: int) -> int:
            return amount // len(names) + (at < amount % len(names))

        return tuple(
            Place(name, share(self.cpus, at), share(self.memory_mb, at), share(self.gpus, at))
            for at, name in enumerate(names)
        )


def exit_code_in(text: str) -> int | None:
    """squeue gives what `wait` does, and sacct the code and the signal."""
    if not (found := re.fullmatch("([0-9]{1,10})(?::([0-9]{1,3}))?", text)):
        return None
    code, signal = (int(found[1]), int(found[2])) if found[2] else (int(found[1]) >> 8 & 0xFF, int(found[1]) & 0x7F)
    return code or (128 + signal if signal else 0)


def _end(state: str, status: str) -> tuple[TaskState, str, int | None]:
    """A job that Slurm ended has an exit code of 0 all the same."""
    (ended, reason), exit_code = _ENDS[state], exit_code_in(status)
    if state == "FAILED" and status in _NO_OUTPUT_FILE:
        return ended, "Slurm could not open its input or output file, so it never began.", None
    if state == "FAILED":
        reason = f"Exited with code {exit_code}." if exit_code else "Slurm says that it failed."
    return ended, reason, exit_code or (0 if ended == "completed" else None)


def _files(patterns: Patterns, facts: JobFacts, key: str, own_id: str, index: str, node: str) -> tuple[str, str]:
    known = {"A": key, "a": index or "4294967294", "J": own_id, "j": own_id, "N": node, "n": "0", "t": "0"}
    known |= {"%": "%", "s": "batch", "u": facts.account, "x": facts.name, "b": (index or "4")[-1]}

    def value(found: re.Match[str]) -> str:
        return text.zfill(min(int(found[1] or 0), 10)) if (text := known[found[2]]).isdigit() else text

    out, err = (each.replace("\\", "") if "\\" in each else _FILE_PATTERN.sub(value, each) for each in patterns)
    return quoted_path(out), quoted_path(err) if err != out else ""


def _usual_patterns(folder: str, is_array: bool) -> Patterns:
    path = posixpath.join(folder.replace("%", "%%"), "slurm-%A_%a.out" if is_array else "slurm-%j.out")
    return path, path


def _patterns(row: Row) -> Patterns:
    """For an array's task that names no file, squeue gives the name that a plain job's would have."""
    if row["stdout"] == posixpath.join(row["workdir"], f"slurm-{row['jobid']}.out"):
        usual = _usual_patterns(row["workdir"], bool(row["arraytaskid"]))
        return usual if row["stderr"] in ("", row["stdout"]) else (usual[0], _within(row, row["stderr"]))
    return _within(row, row["stdout"]), _within(row, row["stderr"] or row["stdout"])


def _within(row: Row, path: str) -> str:
    return path and posixpath.join(row["workdir"], path)


def _shape(row: Row) -> _Shape:
    held, nodes = (
        tres.resources(row["tres-alloc"]) if row["tres-alloc"] else tres.Resources(),
        whole(row["numnodes"]) or 1,
    )
    asked = (
        gpu_count(row["tres-per-node"]) * nodes,
        gpu_count(row["tres-per-job"]),
        gpu_count(row["tres-per-task"]) * (whole(row["numtasks"]) or 1),
    )
    return _Shape(nodes, whole(row["numcpus"]) or 1, int(held.memory_mb or 0), held.gpus or max(asked))


def _facts(row: Row, why: str) -> JobFacts:
    shape, limit = _shape(row), row["arraytaskid"].partition("%")[2]
    cpus, memory_mb, gpus = shape.each()
    models = [model for name in ("node", "job", "task") for model, _ in gpus_in(row[f"tres-per-{name}"]) if model]
    return JobFacts(
        account=clean(row["username"], 100),
        submitted_at=whole(row["submittime"]),
        name=clean(row["name"]),
        queue=clean(row["partition"], 100),
        tag=clean(row["comment"], 100) if row["comment"].startswith("gridconsole-") else "",
        nodes=shape.nodes,
        cpus=cpus,
        memory_mb=memory_mb or None,
        gpus=gpus,
        gpu_model=clean(models[0]) if models else "",
        time_limit_s=span_s(row["timelimit"]),
        max_running=whole(limit) or None,
        command=clean(row["command"], 1000),
        cwd=clean(row["workdir"], 1000),
        why=why,
    )


def _waiting_state(row: Row) -> TaskState | None:
    if row["state"] in _ENDS or row["state"] in _ENDING or (row["state"] not in _WAITING_STATES and row["nodelist"]):
        return None
    code = reasons.code_of(row["reason"])
    is_held = code in reasons.HELD or row["state"] in _HELD_STATES
    return "held" if is_held else "blocked" if code in reasons.BLOCKED else "queued"


def _tasks(row: Row, facts: JobFacts, key: str) -> Iterable[Tasks]:
    indices = row["arraytaskid"].partition("%")[0]
    runs = parse_indices(indices or "0")
    if waiting := _waiting_state(row):
        return alike(runs, waiting, reasons.diagnose(row["reason"]).summary if waiting == "held" else "")
    if row["state"] in _ENDING:
        return alike(runs, "running")
    is_over = row["state"] in _ENDS
    state, reason, code = _end(row["state"], row["exit_code"]) if is_over else ("running", "", None)
    if not row["nodelist"] or runs[1:] or len(runs[0]) > 1:
        return alike(runs, state, reason) if is_over else ()
    places = _shape(row).on(row["nodelist"])
    output = _files(_patterns(row), facts, key, row["jobid"], indices, places[0].node)
    run = Run(whole(row["starttime"]), places, whole(row["endtime"]) if is_over else None, code, output=output)
    return [Tasks(indices or "0", state, reason or ("Suspended." if row["state"] == "SUSPENDED" else ""), run)]


def listing_of(rows: Iterable[Row], patterns: dict[str, Patterns]) -> Listing:
    """It adds to `patterns`, which history lacks."""
    by_key, listing, unread = defaultdict(list), Listing(), []
    for row in rows:
        by_key[row["arrayjobid"] if row["arraytaskid"] else row["jobid"]].append(row)
    for key, own in by_key.items():
        # A waiting row speaks for the job, and the one in line before one that is held.
        first = min(own, key=lambda row: {"queued": 0, "blocked": 1, "held": 2}.get(_waiting_state(row) or "", 3))
        try:
            facts = _facts(first, listing.note(reasons.diagnose(first["reason"])) if _waiting_state(first) else "")
            listing.jobs[key] = JobNews(key, facts, tuple(each for row in own for each in _tasks(row, facts, key)))
            patterns[key] = _patterns(first)
        except ValueError as error:
            unread.append(f"{key} ({error})")
    if unread:
        listing.problem = f"{len(unread):,} of squeue's jobs cannot be read, such as {unread[0]}."
    return listing


def history_of(rows: Iterable[Row], patterns: Mapping[str, Patterns]) -> History:
    """A row that makes no sense is passed over, or it would hold up all that follows it."""
    clock, history = Clock("UTC"), History(has_every_start=True)
    ended: list[tuple[Row, re.Match[str], Record]] = []
    for row in rows:
        try:
            if not (identity := _HISTORY_ID.fullmatch(row["jobid"])):
                continue
            if not (identity[4] or row["partition"]):
                continue  # For some seconds after a short job ends, sacct has a blank row for it, outside its array.
            if not identity[4]:
                ended.append((row, identity, job_record(row, clock)))
            elif ended and ended[-1][1].groups()[:3] == identity.groups()[:3] and ended[-1][2].ran:
                add_step(ended[-1][2], row)
        except ValueError:
            continue
    tasks, facts = defaultdict[str, list[Tasks]](list), dict[str, JobFacts]()
    for row, identity, record in ended:
        if record.outcome in UNFINISHED:
            continue
        key = row["jobidraw"] if identity[2] else identity[1]
        try:
            history.records += _records(record, key, identity[3])
            if row["state"].partition(" ")[0] in _ENDS:
                facts.setdefault(key, _recalled_facts(row, record))
                tasks[key] += _recalled_tasks(row, record, facts[key], key, identity[3] or "", patterns.get(key))
        except ValueError:
            continue
    history.jobs = {key: JobNews(key, facts[key], tuple(own)) for key, own in tasks.items()}
    return history


def _records(record: Record, key: str, indices: str | None) -> list[Record]:
    record.job, record.name = key, clean(record.name)
    if not indices:
        return [record]
    runs = parse_indices(indices)
    return [replace(record, task=index) for run in runs for index in run[:_MOST_RECORDS_OF_A_RANGE]]


def _recalled_shape(record: Record) -> _Shape:
    cpus = record.cpus or record.requested_cpus or 1
    return _Shape(record.nodes or 1, cpus, int(record.memory_mb or 0), int(record.gpus or 0))


def _recalled_facts(row: Row, record: Record) -> JobFacts:
    shape, tag = _recalled_shape(record), _TAG.search(row["submitline"])
    cpus, memory_mb, gpus = shape.each()
    return JobFacts(
        account=clean(record.user, 100),
        submitted_at=record.submitted or 0,
        name=record.name,
        queue=clean(record.queue, 100),
        tag=tag[1][:100] if tag else "",
        nodes=shape.nodes,
        cpus=cpus,
        memory_mb=memory_mb or None,
        gpus=gpus,
        time_limit_s=int(record.time_limit_s or 0) or None,
        command=clean(row["submitline"], 1000),
        cwd=clean(row["workdir"], 1000),
        is_recalled=True,
    )


def _recalled_tasks(
    row: Row, record: Record, facts: JobFacts, key: str, indices: str, patterns: Patterns | None
) -> Iterable[Tasks]:
    state, reason, code = _end(row["state"].partition(" ")[0], row["exitcode"])
    if not (record.ran and row["nodelist"] and (indices or "0").isdigit()):
        return alike(parse_indices(indices or "0"), state, reason)
    places = _recalled_shape(record).on(row["nodelist"])
    known = patterns or _usual_patterns(row["workdir"], bool(indices))
    output = _files(known, facts, key, row["jobidraw"], indices, places[0].node)
    peak_mb = int(record.peak_memory_mb or 0) or None
    run = Run(whole(row["start"]), places, record.ended, code, record.cpu_s, peak_mb, output, not patterns)
    return [Tasks(indices or "0", state, reason, run)]
