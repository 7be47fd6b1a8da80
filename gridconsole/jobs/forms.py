from typing import Any

from django import forms
from django.http import QueryDict

from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.variables import format_variables, parse_variables
from gridconsole.jobs.models import Job
from gridconsole.jobs.requests import JobRequest
from gridconsole.pools.forms import pool_field
from gridconsole.ui.forms import Form, Values, number, text, tick
from gridconsole.ui.refusals import Refusal

_FOLDED = ("max_running", "retries", "priority", "cwd", "cwd_fallback", "env", "rerunnable")


def _code(label: str, help_text: str, rows: int, **attributes: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=help_text, required=False, strip=False, widget=widget)


class JobForm(Form):
    """For a new job, or with `like`, for running one again or editing it."""

    shown_on = {"script": "command"}

    command = _code(
        "Command or script",
        "Run by bash, unless its first line is a #! line. Each task finds its number in $GRID_TASK_INDEX.",
        rows=7,
        placeholder='echo "Hello from $GRID_NODE"',
        autofocus=True,
    )
    name = text("Name", "Everyone can see it.")
    pool = pool_field()
    task_count = number("Tasks", "More than 1 is an array.", placeholder="1")
    cpus = number("Cores", "For each task.", placeholder="1")
    memory_mb = text("Memory", "Such as 512M or 4G.", placeholder="the cores' share")
    time_limit_s = text("Time limit", "Such as 90m or 1-12:00:00.", placeholder="none")
    max_running = number("Most tasks at once", placeholder="no limit")
    retries = number("Retries", "Extra attempts after a failure.", placeholder="0")
    priority = number("Priority", "Among your jobs; higher is first.", placeholder="0")
    cwd = text("Working folder", placeholder="a scratch folder, deleted afterwards")
    cwd_fallback = tick("Use scratch on a node that cannot enter that folder")
    env = _code("Environment", "NAME=VALUE, one on each line. Nothing is expanded.", rows=4)
    rerunnable = tick("Safe to run again if its node is lost")

    def __init__(self, data: QueryDict | None, like: Job | None = None, pool: str = "") -> None:
        self._like = like
        initial = _as_typed(like) if like else {"pool": pool, "rerunnable": True}
        super().__init__(data, initial=initial)

    @property
    def is_unfolded(self) -> bool:
        return any(name in self.errors for name in _FOLDED)

    def request_fields(self) -> Values:
        """What is blank gets its default. What was not retyped keeps its exact value."""
        fields: Values = {"umask": self._like.umask} if self._like and "pool" in self.fields else {}
        for name, value in self.cleaned_data.items():
            if name == "command":
                fields |= self._what_to_run(value)
            elif name == "env":
                fields[name] = self._like.env if self._like and self._is_untouched(name) else _variables(value)
            else:
                fields[name] = JobRequest.model_fields[name].get_default() if value in ("", None) else value
        return fields

    def _what_to_run(self, typed: str) -> Values:
        if self._like and self._is_untouched("command"):
            return {"command": self._like.command} if self._like.command else {"script": self._like.script}
        return {"script": typed}

    def _is_untouched(self, name: str) -> bool:
        return bool(self.cleaned_data[name].splitlines() == self.initial[name].splitlines())


def _variables(typed: str) -> dict[str, str]:
    try:
        return parse_variables(typed)
    except ValueError as error:
        raise Refusal({"env": str(error)}) from None


def _as_typed(job: Job) -> Values:
    return {name: getattr(job, name) for name in JobForm.base_fields} | {
        "command": job.as_typed,
        "pool": job.pool.name,
        "memory_mb": job.memory_mb and exact_size_mb(job.memory_mb),
        "time_limit_s": job.time_limit_s and exact_duration_s(job.time_limit_s),
        "env": format_variables(job.env),
    }
