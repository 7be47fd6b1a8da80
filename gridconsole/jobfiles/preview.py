"""What the page shows of a job file before it is submitted."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gridconsole.accounts.models import User
from gridconsole.accounts.projects import project_of
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import JobFileError, Reading, Remark
from gridconsole.formats.jobfiles.summary import in_words, task_count
from gridconsole.formats.request_words import shortened
from gridconsole.jobfiles.allowance import check_job_file
from gridconsole.jobs.queue_limits import queue_named
from gridconsole.jobs.requests import JobRequest
from gridconsole.policy.current import policy_of
from gridconsole.pools.services import pool_for
from gridconsole.ui.refusals import Refusal

_MOST_STEPS = 100
_MOST_REMARKS = 100
_FIRST_LINES = 150
_LINES_AROUND = 2
_LONGEST_LINE = 400
_OUTERMOST_FIRST = ("workflow", "dagman", "htcondor", "slurm", "pbs", "script")
_COMMENT = re.compile(r"^[ \t]*+#.*", re.MULTILINE)
_NAME = re.compile(r"[\w.+-]+")
_WAYS_ON = {
    "project": "Under “Override the file”, choose another project or none.",
    "queue": "Under “Override the file”, choose another queue or the best that fits.",
    "resources": "Under “Override the file”, you can leave its licences out.",
}


class Note(NamedTuple):
    text: str
    is_refusal: bool
    line: int | None


class SourceLine(NamedTuple):
    number: int
    text: str
    notes: list[Note]
    follows_gap: bool


def job_file_among(fresh: Mapping[str, bytes], present: str, present_name: str) -> tuple[str, str] | None:
    """The name and text of a file just dropped that names the others, or that is a match for the one that is there."""
    texts = {}
    for name, data in fresh.items():
        try:
            check_job_file(data)
            texts[name] = detect.decoded(data)
        except JobFileError:
            if len(fresh) == 1 and not present.strip():
                raise
    if not texts:
        return None
    ranks = {name: _rank(text) for name, text in texts.items()}
    outermost = [name for name in ranks if ranks[name] == min(ranks.values())]
    words = {name: _words_in(texts[name]) for name in outermost}
    named = {name for name in outermost if any(name in words[other] for other in outermost if other != name)}
    best = min(outermost, key=lambda name: (name in named, not texts[name].startswith("#!")))
    if present.strip():
        check_job_file(present.encode())
        is_its_part = ranks[best] == _rank(present) and best != present_name and best in _words_in(present)
        if is_its_part or ranks[best] > _rank(present) or _OUTERMOST_FIRST[ranks[best]] == "script":
            return None
    return best, texts[best]


def _words_in(text: str) -> set[str]:
    """Those that could be a file's name, outside comments."""
    return set(_NAME.findall(_COMMENT.sub("", text)))


def _rank(text: str) -> int:
    kind = detect.format_of(text.replace("\r\n", "\n"))
    return _OUTERMOST_FIRST.index("htcondor" if kind in ("slurm", "pbs") else kind)


def check(user: User, reading: Reading) -> None:
    """Refuses early what a file most often has wrong here. Submitting checks everything."""
    for step in reading.steps[:_MOST_STEPS]:
        job = JobRequest.checked(
            **{name: value for name, value in step.job.items() if name not in ("groups", "inputs")}
        )
        if not job.pools and (problems := dict(_lacking(user, job))):
            raise Refusal(problems)


def _lacking(user: User, job: JobRequest) -> Iterator[tuple[str, str]]:
    try:
        if job.project:
            project_of(user, job.project)
    except Refusal as refusal:
        yield from refusal.problems.items()
    if job.queue or job.resources:
        policy = policy_of((pool := pool_for(job.pool, user)).id)
        if job.queue and not queue_named(policy, job.queue):
            yield "queue", f"pool {pool} has no queue named {job.queue!r}"
        if unknown := job.resources.keys() - {each.name.lower() for each in policy.resources}:
            yield "resources", f"pool {pool} has none named {min(unknown)!r}"


def as_remarks(refusal: Refusal) -> list[Remark]:
    return [
        Remark(f"{field}{field and ': '}{text.removesuffix('.')}. {_WAYS_ON.get(field.rpartition('.')[2], '')}".strip())
        for field, text in refusal.problems.items()
    ]


def preview(text: str, reading: Reading | None, refusals: list[Remark]) -> dict[str, Any]:
    warnings, lines = reading.warnings if reading else [], text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    refused = [_note(each, len(lines), is_refusal=True) for each in refusals]
    warned = [_note(each, len(lines), is_refusal=False) for each in warnings[:_MOST_REMARKS]]
    shown = {
        "refusals": refused,
        "loose_warnings": [note for note in warned if not note.line],
        "warning_count": len(warnings),
        "unshown_warnings": len(warnings) - len(warned),
        "lines": (source := _source(lines, refused + warned)),
        "unshown_lines": len(lines) - source[-1].number,
    }
    if reading is None:
        return shown
    title = detect.TITLES[reading.format]
    return shown | {
        "title": title.partition(" ")[2],
        "name": reading.name,
        "task_count": task_count(reading),
        "step_count": len(reading.steps),
        "steps": list(map(in_words, reading.steps[:_MOST_STEPS])),
        "unshown_steps": max(0, len(reading.steps) - _MOST_STEPS),
    }


def _note(remark: Remark, line_count: int, *, is_refusal: bool) -> Note:
    if remark.line and not remark.file and remark.line <= line_count:
        return Note(shortened(remark.text), is_refusal, remark.line)
    return Note(shortened(str(remark)), is_refusal, None)


def _source(lines: list[str], notes: list[Note]) -> list[SourceLine]:
    """Its start, and the lines around each note."""
    notes_at = defaultdict(list)
    for note in notes:
        notes_at[note.line or 0].append(note)
    wanted = {near for line in notes_at for near in range(line - _LINES_AROUND, line + _LINES_AROUND + 1)}
    wanted |= set(range(_FIRST_LINES + 1))
    return [
        SourceLine(
            number, shortened(lines[number - 1], _LONGEST_LINE), notes_at.get(number, []), number - 1 not in wanted
        )
        for number in sorted(wanted)
        if 1 <= number <= len(lines)
    ]
