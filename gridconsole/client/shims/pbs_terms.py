"""PBS's ids, and its exit codes, which are its error numbers cut to a byte."""

import re

from gridconsole.client.shims.invocation import Refusal
from gridconsole.client.shims.queue import Entry
from gridconsole.formats.indices import parse_indices
from gridconsole.formats.jobfiles.pbs.environment import SERVER

UNKNOWN_JOB, NOT_AUTHORISED, HAS_FINISHED = 153, 159, 35
_ID = re.compile(r"([0-9]{1,18})(?:\[([-0-9,:]*)\])?(?:[.@].*)?")


def read_id(word: str) -> tuple[int, list[range] | None]:
    try:
        if found := _ID.fullmatch(word):
            return int(found[1]), parse_indices(found[2]) if found[2] else None
    except ValueError:
        pass
    raise Refusal(f"illegally formed job identifier: {word}")


def id_of(entry: Entry) -> str:
    index = f"[{entry.index}]" if entry.indices else "[]" if entry.queue.is_array(entry.job) else ""
    return f"{entry.job.id}{index}.{SERVER}"
