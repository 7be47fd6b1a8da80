"""What one row of sacct's output says of a job, or of a step."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product

from gridconsole.formats.accounting import tres, values
from gridconsole.formats.accounting.clock import Clock
from gridconsole.formats.accounting.delimited import Row, T, read_cell
from gridconsole.formats.accounting.records import UNFINISHED, Outcome, Record, check_run_time

_BLANKS = {"", "unknown", "none", "n/a", "na", "null", "nan", "-", "invalid", "unlimited", "partition_limit"}
_STATES = {
    word: outcome
    for outcome, words in {
        Outcome.COMPLETED: "completed cd completing cg",
        Outcome.FAILED: "failed f special_exit se",
        Outcome.CANCELLED: "cancelled canceled ca revoked rv",
        Outcome.TIMEOUT: "timeout to deadline dl",
        Outcome.OUT_OF_MEMORY: "out_of_memory out_of_me oom",
        Outcome.NODE_FAIL: "node_fail nf boot_fail bf",
        Outcome.PREEMPTED: "preempted pr",
        Outcome.REQUEUED: "requeued rq resizing rs requeue_hold requeue_fed",
        Outcome.RUNNING: "running r suspended s configuring cf",
        Outcome.PENDING: "pending pd",
    }.items()
    for word in words.split()
}
_NO_RESOURCES = tres.Resources()
_cpu_time_s = partial(values.span_s, may_omit_hours=True)


def _first(row: Row, parse: Callable[[str], T | None], *names: str) -> T | None:
    for name in names:
        if row.get(name) and (value := read_cell(row, name, parse, _BLANKS)) is not None:
            return value
    return None


def _known(one: T | None, other: T | None) -> T | None:
    return other if one is None else one


@lru_cache(1024)
def _outcome(text: str) -> Outcome:
    word = re.sub(r" by .*|\+$", "", text.lower()).replace(" ", "_")
    if word not in _STATES:
        raise values.refusal(text, "which is not one of Slurm's states")
    return _STATES[word]


@lru_cache(1024)
def _exit_code(text: str) -> int | None:
    """`3:0`, which a spreadsheet takes for three o'clock. As in a shell, a signal is 128 plus its number."""
    if not (found := re.fullmatch(r"([0-9]{1,3})(?::([0-9]{1,3})(?::00)?)?", text)):
        return None
    return int(found[1]) or (128 + int(found[2]) if int(found[2] or 0) else 0)


def job_record(row: Row, clock: Clock) -> Record:
    """Without its id."""
    record = Record(
        job="",
        outcome=_first(row, _outcome, "state") or Outcome.UNKNOWN,
        time_limit_s=_first(row, values.span_s, "timelimit")
        or 60 * (_first(row, _minutes, "timelimitraw") or 0)
        or None,
        took_default=row.get("timelimit", row.get("timelimitraw", "")).strip().lower().startswith("partition") or None,
        pool=row.get("cluster", "").strip(),
        queue=row.get("partition", "").strip(),
        project=row.get("account", "").strip(),
        user=(row.get("user") or row.get("uid", "")).strip(),
        name=row.get("jobname", "").strip(),
    )
    _add_times(record, row, clock)
    _add_resources(record, row)
    if record.ran and record.outcome not in UNFINISHED:
        record.exit_code = _first(row, _exit_code, "exitcode")
        record.cpu_s = _first(row, _cpu_time_s, "totalcpu") or None  # It is 0 whenever steps were not asked for.
    return record


def _minutes(text: str) -> int | None:
    return None if text.lower().startswith("partition") else values.count(text)


def _add_times(record: Record, row: Row, clock: Clock) -> None:
    submits, eligibles, starts, ends = (
        _first(row, clock.readings, name) or (None,) for name in ("submit", "eligible", "start", "end")
    )
    elapsed = _known(_first(row, values.count, "elapsedraw"), _first(row, values.span_s, "elapsed"))
    suspended = _first(row, values.span_s, "suspended") or 0
    # The submit time identifies the job, so it is read in one way whatever else the row knows.
    submitted, started, ended = submits[0], starts[0], ends[0]
    if len(starts) + len(ends) > 2:
        started, ended = min(product(starts, ends), key=partial(_misfit, submitted, elapsed, suspended))
    if submitted is None and started is None and ended is None:
        raise ValueError("has no submit, start or end time")
    record.submitted, record.eligible, record.ended = submitted, eligibles[0], ended
    if record.outcome is Outcome.UNKNOWN and row.get("end", "").strip().lower() == "unknown":
        is_waiting = started is None and not elapsed
        record.outcome = Outcome.PENDING if is_waiting else Outcome.RUNNING
    if record.outcome in UNFINISHED:
        record.ended = None
    record.ran = _ran(record.outcome, row, started, ended, elapsed)
    if not record.ran:
        return
    if started is not None and ended is not None:
        if ended < started:
            raise ValueError("ends before it starts")
        elapsed = max(0, ended - started - suspended) if elapsed is None else elapsed
    check_run_time(elapsed, started or submitted, ended)
    # With --truncate, or after a requeue, sacct may print a start that is before the submission.
    record.started, record.run_s = started if started is None else max(started, submitted or 0), elapsed


def _misfit(
    submitted: float | None, elapsed: float | None, suspended: float, run: tuple[float | None, float | None]
) -> tuple[bool, float]:
    started, ended = run
    times = [each for each in (submitted, started, ended) if each is not None]
    gap = 0 if started is None or ended is None or elapsed is None else abs(ended - started - elapsed - suspended)
    return times != sorted(times), gap


def _ran(outcome: Outcome, row: Row, started: float | None, ended: float | None, elapsed: float | None) -> bool:
    if outcome is Outcome.PENDING or elapsed:
        return outcome is not Outcome.PENDING
    nodes = row.get("nodelist", "").strip().lower()
    if nodes.startswith("none ass") or (started is None and "start" in row and outcome is not Outcome.COMPLETED):
        return False
    # Slurm before 22.05 gives a job that was cancelled while it waited a start that equals its end.
    took_no_time = elapsed == 0 if started is None or ended is None else started == ended
    was_refused = outcome is Outcome.FAILED and row.get("alloctres") == ""
    return bool(nodes) or not (took_no_time and (was_refused or outcome in (Outcome.CANCELLED, Outcome.TIMEOUT)))


def _add_resources(record: Record, row: Row) -> None:
    held, wanted = (_first(row, tres.resources, name) or _NO_RESOURCES for name in ("alloctres", "reqtres"))
    cpus = _first(row, values.count, "alloccpus", "ncpus") or held.cpus
    record.requested_cpus = _first(row, values.count, "reqcpus") or wanted.cpus or (None if record.ran else cpus)
    record.cpus = cpus if record.ran else None
    record.nodes = held.nodes or _first(row, _fewest, "nnodes", "allocnodes", "reqnodes") or wanted.nodes
    record.gpus = _first(row, tres.gpus_in_gres, "allocgres") or _known(held.gpus, wanted.gpus)
    if not record.gpus and (on_each_node := _first(row, tres.gpus_in_gres, "reqgres")):
        record.gpus = on_each_node * (record.nodes or 1)
    memory = partial(_memory_mb, cpus=record.requested_cpus or cpus, nodes=record.nodes)
    record.memory_mb = wanted.memory_mb or _first(row, memory, "reqmem") or held.memory_mb
    if held.billing is not None and record.run_s is not None:
        record.units = held.billing * record.run_s / 3600


def _fewest(text: str) -> int:
    return values.count(text.partition("-")[0])


def _memory_mb(text: str, cpus: int | None, nodes: int | None) -> float | None:
    """Before 21.08, it ends in a letter that says whether it is for each core or each node."""
    times = {"c": cpus, "n": nodes}.get(text[-1].lower(), 1)
    return values.size_mb(text.lower().rstrip("cn?"), "m") * times if times else None


def add_step(job: Record, row: Row) -> None:
    """Only steps know what memory and GPU time were used."""
    memory, busy = _first(row, tres.usage, "tresusageintot") or (None, None)
    if memory is None and (largest := _first(row, values.size_mb, "maxrss")) is not None:
        memory = largest * (_first(row, values.count, "ntasks", "nnodes") or 1)
    if memory is not None:
        job.peak_memory_mb = max(memory, job.peak_memory_mb or 0)
    if busy is not None and job.gpus:
        job.gpu_busy = max(min(1, busy / job.gpus), job.gpu_busy or 0)
