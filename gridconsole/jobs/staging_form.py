"""The fields of the Submit form for files, checkpoints and waits."""

from collections.abc import Callable, Mapping
from datetime import tzinfo
from typing import Any

from django import forms
from django.utils import timezone

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.formats.waits import format_waits, parse_waits
from gridconsole.jobs.models import Job
from gridconsole.policy.booking_forms import as_local_time
from gridconsole.ui.forms import Form, Values, number, text, tick

_CHECKPOINT = "checkpoint_"
_NOTICES = {
    "": "As I have set",
    "none": "Never",
    "failed": "When it fails",
    "completed failed": "When it completes or fails",
    "completed failed cancelled": "However it ends",
}


def code(label: str, help_text: str, rows: int, **attributes: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=help_text, required=False, strip=False, widget=widget)


class SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class StagingFields(Form):
    indices = text("Indices", "In place of Tasks, such as 1-100 or 0-50:5.", placeholder="from 0")
    after = text("Wait for jobs", "Such as 12, 12:failed, 12:ended, or 12.each to go task by task.", placeholder="none")
    after_any = tick("Any one of those is enough")
    start_after = as_local_time("Start after", required=False)
    hold = tick("Hold it until it is released")
    notify = forms.CharField(label="Mail me", required=False, widget=forms.Select(choices=list(_NOTICES.items())))
    periodic_hold = text("Hold a task when", "A ClassAd expression.", placeholder="never")
    periodic_release = text("Release it when", placeholder="never")
    periodic_remove = text("Cancel it when", placeholder="never")

    inputs = forms.Field(
        label="Files to send",
        help_text="They are put in each task's scratch folder. For folders, or over 4 MiB, use grid submit --input.",
        required=False,
        widget=SeveralFiles,
    )
    packages = text("Packages", "Each NAME or NAME@VERSION.", placeholder="none")
    outputs = code("Files to keep", "Files, folders or patterns, one on each line.", rows=2)
    stdin = text("Input from", "A file.", placeholder="nothing")
    stdout = text("Output also to", "Such as out.%{job}.%{task}", placeholder="no file")
    stderr = text("Errors also to", placeholder="no file")
    checkpoint_files = code("Checkpoint files", "Saved before a move, to resume from. One on each line.", rows=2)
    checkpoint_signal = text("Checkpoint signal", "Tells it to write them.", placeholder="TERM")
    checkpoint_grace_s = text("Grace period", "To write them and exit.", placeholder="60s")
    checkpoint_exit_code = number("Checkpoint exit code", "Saves them, and starts it again.", placeholder="none")
    drop_unshown = tick("Leave those out")


def _lines(typed: str) -> list[str]:
    return [line.strip() for line in typed.splitlines() if line.strip()]


READERS: dict[str, Callable[[str], object]] = {
    "after": parse_waits,
    "notify": lambda typed: [] if typed == "none" else typed.split() or None,
    "packages": lambda typed: typed.replace(",", " ").split(),
    "outputs": _lines,
    "checkpoint_files": _lines,
}


def with_checkpoint(fields: Values) -> Values:
    """The form has a field for each part of it."""
    parts = {name.removeprefix(_CHECKPOINT): fields[name] for name in fields if name.startswith(_CHECKPOINT)}
    rest = {name: value for name, value in fields.items() if not name.startswith(_CHECKPOINT)}
    given = {name: value for name, value in parts.items() if value not in (None, "", [])}
    return rest | {"checkpoint": {"files": [], **given}} if given else rest


def as_typed(job: Job, asked: Mapping[str, Any], zone: tzinfo) -> Values:
    """`asked` is the job's request, as `repeating.staged_request` gives it."""
    checkpoint, is_to_come = asked.get("checkpoint") or {}, job.start_after and job.start_after > timezone.now()
    return {name: asked.get(name, "") for name in ("stdin", "stdout", "stderr")} | {
        "task_count": None if job.indices else job.tasks_in_a_copy,
        "after": format_waits(asked["after"]),
        "start_after": f"{job.start_after.astimezone(zone):%Y-%m-%dT%H:%M}" if job.start_after and is_to_come else "",
        "notify": "" if job.notify is None else " ".join(job.notify) or "none",
        "packages": ", ".join(asked["packages"]),
        "outputs": "\n".join(each["path"] for each in asked.get("outputs", ())),
        "checkpoint_files": "\n".join(checkpoint.get("files", ())),
        "checkpoint_signal": checkpoint.get("signal", ""),
        "checkpoint_grace_s": exact_duration_s(checkpoint["grace_s"]) if checkpoint else "",
        "checkpoint_exit_code": checkpoint.get("exit_code"),
    }
