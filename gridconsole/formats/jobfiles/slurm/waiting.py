"""When a job may start, and what is said as it ends."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from gridconsole.formats.jobfiles.batch import EVERY_END, Draft, whole_number
from gridconsole.formats.jobfiles.getopt import Option
from gridconsole.formats.jobfiles.slurm.times import limit_s, moment
from gridconsole.formats.text import shown

Namesakes = Callable[[str], Iterable[int]]  # The ids of the submitter's unfinished jobs that have a name.

# By their numbers on Linux.
SIGNALS = {1: "HUP", 2: "INT", 3: "QUIT", 10: "USR1", 12: "USR2", 14: "ALRM", 15: "TERM", 18: "CONT", 20: "TSTP"} | {
    23: "URG",
    24: "XCPU",
    28: "WINCH",
}
_SIGNAL = re.compile(r"(?:([RB]{1,2}):)?(?:SIG)?(\w{1,10})(?:@([0-9]{1,5}))?", re.ASCII)
_CONDITIONS = {
    "after": "started",
    "afterany": "ended",
    "afterburstbuffer": "ended",
    "aftercorr": "succeeded",
    "afternotok": "failed",
    "afterok": "succeeded",
}
_JOB_ID = re.compile(r"([1-9][0-9]{0,17})(?:_(?:([0-9]{1,9})|\*))?(\+[0-9]+)?")
_MAILED_ENDS = {"NONE": (), "END": EVERY_END, "ALL": EVERY_END, "FAIL": ("failed",), "TIME_LIMIT": ("failed",)}
_UNMAILED = re.compile("BEGIN|REQUEUE|STAGE_OUT|INVALID_DEPEND|ARRAY_TASKS|TIME_LIMIT_[589]0")
_DEFAULT_NICE = "100"


def read_times(draft: Draft) -> None:
    if limit := draft.get("time", limit_s):
        draft.job["time_limit_s"] = limit
    if warning := draft.get("signal", _time_warning):
        draft.job["time_warning"] = warning
    now = draft.now()
    if begin := draft.get("begin", lambda text: moment(text, now)):
        draft.job["start_after"] = begin.isoformat()
    if deadline := draft.get("deadline", lambda text: moment(text, now)):
        # Our deadline only warns. Slurm's removes a job that can no longer finish in time.
        last_start = int(deadline.timestamp()) - (limit or 0)
        if last_start < (begin or now).timestamp():
            raise draft.options["deadline"].refusal("the job could not finish by then")
        draft.job |= {
            "deadline": deadline.isoformat(),
            "periodic_remove": f"JobStatus != 2 && ServerTime > {last_start}",
        }


def read_order(draft: Draft, namesakes: Namesakes | None) -> None:
    if "hold" in draft.options:
        draft.job["hold"] = True
    if "no-requeue" in draft.options:
        draft.job["rerunnable"] = False
    if nice := draft.get("nice", lambda text: whole_number(text or _DEFAULT_NICE, -(2**31))):
        draft.set_priority(-nice)
    cancels = draft.get("kill-on-invalid-dep", _yes_or_no)
    if after := draft.get("dependency", lambda text: _dependencies(text, draft.job["name"], namesakes)):
        draft.job |= {"after": after, "after_any": "?" in draft.text("dependency"), "cancel_if_stranded": bool(cancels)}
        draft.export({"SLURM_JOB_DEPENDENCY": draft.text("dependency")})


def read_mail(draft: Draft, options: Iterable[Option]) -> None:
    """Unlike other options, each adds to the last."""
    for option in options:
        for kind in option.value.upper().split(","):
            if kind in _MAILED_ENDS:
                ends = {*draft.job.get("notify", ()), *_MAILED_ENDS[kind]}
                draft.job["notify"] = [end for end in EVERY_END if end in ends and kind != "NONE"]
            elif _UNMAILED.fullmatch(kind):
                draft.warn(option, f"{kind} is ignored: mail is sent only when the whole job ends")
            else:
                raise option.refusal(f"{shown(kind)} is not NONE, BEGIN, END, FAIL, ALL or another of Slurm's events")


def _time_warning(text: str) -> dict[str, Any]:
    if not (found := _SIGNAL.fullmatch(text.upper())):
        raise ValueError(f"{shown(text)} is not like USR1@90 or B:USR1@90")
    signal = SIGNALS.get(int(found[2])) if found[2].isdigit() else found[2]
    if signal not in SIGNALS.values():
        raise ValueError(f"the signal must be one of {', '.join(SIGNALS.values())}")
    to = "command" if "B" in (found[1] or "") else "children"
    return {"signal": signal, "before_s": max(int(found[3] or 60), 1), "to": to}


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "no"):
        raise ValueError("must be yes or no")
    return text.lower() == "yes"


def _dependencies(text: str, name: str, namesakes: Namesakes | None) -> list[dict[str, Any]]:
    if "?" in text and ("," in text or "singleton" in text.lower()):
        raise ValueError("? cannot be mixed with a comma, or with singleton")
    after: list[dict[str, Any]] = []
    for item in filter(None, re.split("[,?]", text.lower())):
        kind, *ids = (f"afterany:{item}" if item[0].isdigit() else item).split(":")
        if item == "singleton":
            if not namesakes:
                raise ValueError("singleton cannot be used here, where your jobs cannot be listed. Use afterany:ID")
            after += [{"job": job, "when": "ended"} for job in namesakes(name)]
        elif kind in _CONDITIONS and ids:
            after += [_dependency(kind, each) for each in ids]
        else:
            raise ValueError(f"{shown(item)} is not TYPE:ID, with one of {', '.join(_CONDITIONS)}")
    return after


def _dependency(kind: str, job_id: str) -> dict[str, Any]:
    if not (found := _JOB_ID.fullmatch(job_id)):
        raise ValueError(f"{shown(job_id)} is not a job's id")
    if found[3] and found[3].strip("+0"):
        raise ValueError("a delay after another job is not supported. Use --begin, or sleep in the script")
    which = {"task": int(found[2])} if found[2] else {"by_task": True} if kind == "aftercorr" else {}
    return {"job": int(found[1]), "when": _CONDITIONS[kind], **which}
