"""PBS's ids, states and times, and its exit codes, which are its error numbers cut to a byte."""

import re
from datetime import UTC, datetime

from gridconsole.client.shims.invocation import Refusal
from gridconsole.client.shims.queue import Entry
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.jobfiles.pbs.environment import SERVER

VERSION = "pbs_version = gridconsole"
UNKNOWN_JOB, NOT_AUTHORISED, UNKNOWN_QUEUE, HAS_FINISHED = 153, 159, 170, 35
_ID = re.compile(r"([0-9]{1,18})(?:\[([-0-9,:]*)\])?(?:[.@].*)?")


def read_id(word: str) -> tuple[int, list[range] | None]:
    try:
        if found := _ID.fullmatch(word):
            return int(found[1]), parse_indices(found[2]) if found[2] else None
    except ValueError:
        pass
    raise Refusal(f"illegally formed job identifier: {word}")


def state_of(entry: Entry) -> str:
    job = entry.job
    if entry.state in ("completed", "failed", "cancelled"):
        return "X" if entry.indices and not job.finished_at else "F"
    if entry.state != "held" and entry.indices is None and job.task_count > 1 and job.started_at:
        return "B"
    if entry.state == "queued" and job.start_after and job.start_after > datetime.now(UTC):
        return "W"
    return "R" if entry.state == "running" else "H" if entry.state == "held" or job.parked else "Q"


def clock(seconds: float) -> str:
    return f"{int(seconds) // 3600:02}:{int(seconds) // 60 % 60:02}:{int(seconds) % 60:02}"


def id_of(entry: Entry) -> str:
    index = f"[{entry.index}]" if entry.indices else "[]" if entry.queue.is_array(entry.job) else ""
    return f"{entry.job.id}{index}.{SERVER}"
