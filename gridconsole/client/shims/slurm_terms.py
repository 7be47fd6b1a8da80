"""Slurm's words for ids, states and times."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from gridconsole.client.shims.invocation import Refusal
from gridconsole.client.shims.queue import Entry, Queue
from gridconsole.formats.indices import format_indices, merged, parse_indices
from gridconsole.formats.jobfiles.slurm.environment import LEAST_INDEX_DIGITS, index_digits

VERSION = "slurm 22.05.8 (gridconsole)"  # Tools read the number to choose their options. It is the one imitated.
CODES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "COMPLETED": "CD",
    "FAILED": "F",
    "CANCELLED": "CA",
    "TIMEOUT": "TO",
    "OUT_OF_MEMORY": "OOM",
    "SUSPENDED": "S",
    "COMPLETING": "CG",
    "CONFIGURING": "CF",
    "PREEMPTED": "PR",
    "NODE_FAIL": "NF",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "REQUEUED": "RQ",
    "STOPPED": "ST",
    "REVOKED": "RV",
}
_ID = re.compile(r"([0-9]{1,18})(?:_([0-9]+)|_\[([-0-9,:]+)(?:%[0-9]+)?\])?")
_ITEM = re.compile(r"(?:[^,\s\[]|\[[^\]]*\]?)+")


def job_or_element(queue: Queue, number: int) -> tuple[int, list[range] | None]:
    """An array's element has an id of its own, which its script knows as SLURM_JOB_ID."""
    if number >= 10**LEAST_INDEX_DIGITS and not queue.find(number):
        for digits in range(LEAST_INDEX_DIGITS, len(str(number))):
            job_id, index = divmod(number, 10**digits)
            if (job := queue.find(job_id)) and queue.is_array(job):
                runs = parse_indices(job.indices)
                if index_digits(runs) == digits and any(index in run for run in runs):
                    return job_id, [range(index, index + 1)]
    return number, None


def read_ids(queue: Queue, words: Iterable[str]) -> dict[int, list[range] | None]:
    """For each job, the indices that were named, or None for all of it."""
    chosen: dict[int, list[range] | None] = {}
    for item in _ITEM.findall(",".join(words)):
        try:
            if not (found := _ID.fullmatch(item)):
                raise ValueError
            runs = parse_indices(indices) if (indices := found[2] or found[3]) else None
        except ValueError:
            raise Refusal(f"Invalid job id: {item}") from None
        job_id, runs = (int(found[1]), runs) if runs else job_or_element(queue, int(found[1]))
        before = chosen.get(job_id, [])
        chosen[job_id] = None if runs is None or before is None else merged(before + runs)
    return chosen


def read_states(words: Iterable[str]) -> set[str]:
    names = {code: name for name, code in CODES.items()}
    states = {names.get(word.upper(), word.upper()) for word in words}
    if unknown := states - {*CODES, "ALL"}:
        raise Refusal(f"Invalid job state specified: {min(unknown)}")
    return set(CODES) if "ALL" in states else states


def id_of(entry: Entry) -> str:
    if entry.indices is None:
        return str(entry.job.id)
    if entry.count == 1:
        return f"{entry.job.id}_{entry.index}"
    return f"{entry.job.id}_[{indices_of(entry)}]"


def raw_id_of(entry: Entry) -> str:
    """A plain number. As in Slurm, tasks that are listed together have their job's."""
    if entry.indices is None or entry.count > 1:
        return str(entry.job.id)
    return f"{entry.job.id}{entry.index:0{index_digits(parse_indices(entry.details.indices))}}"


def indices_of(entry: Entry) -> str:
    # A stride is written out, since few of the tools that read these know `1-9:2`.
    runs = ",".join(format_indices([run]) for run in entry.indices or ())
    return runs + (f"%{entry.job.max_running}" if entry.job.max_running and entry.count > 1 else "")


def state_of(entry: Entry) -> str:
    if entry.state == "failed" and entry.attempt:
        if "its time limit" in entry.attempt.reason:
            return "TIMEOUT"
        if "its memory limit" in entry.attempt.reason:
            return "OUT_OF_MEMORY"
    return "PENDING" if entry.state in ("queued", "held") else entry.state.upper()


def reason_of(entry: Entry) -> str:
    job = entry.job
    if entry.state != "queued":
        return {"held": "JobHeldUser", "failed": "NonZeroExitCode"}.get(entry.state, "None")
    if job.is_stranded:
        return "DependencyNeverSatisfied"
    if job.start_after and job.start_after > datetime.now(UTC):
        return "BeginTime"
    if job.parked:
        return "Dependency"
    return "JobArrayTaskLimit" if job.max_running and job.counts["running"] >= job.max_running else "Resources"


def duration(seconds: int | None, *, is_padded: bool = False) -> str:
    if seconds is None:
        return "UNLIMITED"
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    if days or is_padded:
        return f"{f'{days}-' if days else ''}{hours:02}:{minutes:02}:{seconds % 60:02}"
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


def moment(when: datetime | None, otherwise: str = "N/A") -> str:
    return when.astimezone().strftime("%Y-%m-%dT%H:%M:%S") if when else otherwise


def memory(size_mb: int | None) -> str:
    return "0" if not size_mb else f"{size_mb}M" if size_mb % 1024 else f"{size_mb // 1024}G"
