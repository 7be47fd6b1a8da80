"""When a job may start, and what is said as it ends."""

import re
from typing import Any

from gridconsole.formats.jobfiles.batch import EVERY_END, Draft, whole_number
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.pbs.values import is_true, moment
from gridconsole.formats.text import shown

_CONDITIONS = {"after": "started", "afterok": "succeeded", "afternotok": "failed", "afterany": "ended"}
_OF_ARRAYS = {"afterstartarray": "after"} | {f"{kind}array": kind for kind in ("afterok", "afternotok", "afterany")}
_JOB_ID = re.compile(r"([1-9][0-9]{0,17})(?:\[([0-9]{0,9})\](\[[0-9]+\])?)?(?:[.@][\w.@-]+)?", re.ASCII)


def read_order(draft: Draft, depend: Option | None) -> None:
    if "h" in draft.options:
        draft.job["hold"] = True
    if draft.get("r", is_true) is False:
        draft.job["rerunnable"] = False
    if priority := draft.get("p", lambda text: whole_number(text, -1024)):
        draft.set_priority(priority)
    if begin := draft.get("a", lambda text: moment(text, draft.now())):
        draft.job["start_after"] = begin.isoformat()
    if depend and (after := depend.parsed(_dependencies)):
        draft.job |= {"after": after, "cancel_if_stranded": True}  # PBS deletes a job whose wait cannot end.


def read_mail(draft: Draft) -> None:
    if not (option := draft.options.get("m")):
        return
    events = set(option.value.replace(",", ""))
    if not events or not (events <= set("abefj") or events in ({"n"}, {"p"})):
        raise option.refusal("must be n, or any of a, b and e")
    draft.job["notify"] = list(EVERY_END) if "e" in events else ["failed", "cancelled"] if events & set("af") else []
    for event in sorted(events & set("bj")):
        draft.warn(option, f"{event} is ignored: mail is sent only when the whole job ends")


def _dependencies(text: str) -> list[dict[str, Any]]:
    after = []
    for item in filter(None, text.split(",")):
        kind, *ids = item.split(":")
        if not (when := _CONDITIONS.get(_OF_ARRAYS.get(kind.lower(), kind.lower()))):
            raise ValueError(f"{shown(kind)} is not supported. Use {', '.join(_CONDITIONS)}, on the job that waits")
        for job_id in ids or [""]:
            if not (found := _JOB_ID.fullmatch(job_id)):
                raise ValueError(f"{shown(job_id)} is not a job's id")
            if found[3]:
                raise ValueError("waiting for some number of an array's tasks is not supported")
            after.append({"job": int(found[1]), "when": when} | ({"task": int(found[2])} if found[2] else {}))
    return after
