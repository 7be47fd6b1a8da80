"""The form that writes a template."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from django import forms
from django.http import QueryDict

from gridconsole.accounts.models import User
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.variables import format_variables, parse_variables
from gridconsole.jobtemplates.filling import as_line, from_line
from gridconsole.jobtemplates.parameters import Kind
from gridconsole.ui.forms import Form, Values, number, text, tick
from gridconsole.ui.refusals import Refusal

_PLAIN = ("task_count", "cpus", "memory_mb", "gpus", "time_limit_s")
_SPELLINGS = {"memory_mb": exact_size_mb, "time_limit_s": exact_duration_s}
_OWN_FIELDS = {*_PLAIN, "command", "script", "env", "packages"}
_COLUMNS = ("name", "type", "default", "choices", "help")
_EMPTY = '""'  # A blank default means that there is none.


def _code(label: str, help_text: str, rows: int, **attributes: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=help_text, required=False, strip=False, widget=widget)


class TemplateForm(Form):
    kinds = get_args(Kind)
    shown_on = {f"job.{name}": name for name in _OWN_FIELDS} | {"job.command": "runs", "job.script": "runs"}

    name = text("Name", placeholder="train-model")
    description = text("Description")
    project = forms.CharField(label="Who may run it", required=False, widget=forms.Select)
    runs_as = forms.ChoiceField(
        label="It runs",
        choices=[("script", "A script, by bash or its #! line"), ("command", "A command, without a shell")],
    )
    runs = _code(
        "Command or script",
        'A script reads the parameter rate as "$PARAM_RATE". In a command, or in any field below, write {{rate}}.',
        rows=7,
    )
    task_count = number("Tasks", placeholder="1")
    cpus = number("Cores", placeholder="1")
    memory_mb = text("Memory", placeholder="the cores' share")
    gpus = number("GPUs", placeholder="none")
    time_limit_s = text("Time limit", placeholder="none")
    packages = text("Packages", "NAME for the newest version at each run, or NAME@VERSION.", placeholder="none")
    env = _code("Environment", "NAME=VALUE, one on each line. Whoever may run the template can read these.", rows=3)
    other = _code("Other fields", 'Any that POST /jobs takes, as JSON: {"retries": 2, "outputs": ["*.csv"]}.', rows=6)
    share_env = tick("These variables are not secret, and the project may read them")

    def __init__(
        self, data: QueryDict | None, user: User, job: Mapping[str, Any], parameters: Sequence[Any], **initial: Any
    ) -> None:
        super().__init__(data, initial=_as_typed(job) | initial)
        projects = user.projects.values_list("name", flat=True)
        self.fields["project"].widget.choices = [("", "Only you"), *((name, f"Project {name}") for name in projects)]
        if job.get("dialect") in ("slurm", "pbs"):
            self.fields["runs"].help_text += " Its directives were read once. To change one, edit its field below."
        self._stored = [(_row_of(each), each) for each in parameters]
        self.rows = [row for row, _ in self._stored]
        if data is not None:
            typed = zip(*(data.getlist(f"parameter_{column}") for column in _COLUMNS), strict=False)
            rows = [dict(zip(_COLUMNS, cells, strict=True)) for cells in typed]
            self.rows = [row for row in rows if any(row[column].strip() for column in _COLUMNS if column != "type")]

    def request_fields(self, kept_variables: Mapping[str, str]) -> Values:
        values = self.cleaned_data
        job = self._read("other", _object) | {name: values[name] for name in _PLAIN if values[name] not in (None, "")}
        if values["runs_as"] == "script":
            job["script"] = values["runs"].replace("\r\n", "\n")
        else:
            job["command"] = self._read("runs", from_line)
        if env := {**kept_variables, **self._read("env", parse_variables)}:
            job["env"] = env
        if packages := values["packages"].replace(",", " ").split():
            job["packages"] = packages
        fields = {name: values[name] for name in ("description", "project", "share_env")}
        return fields | {"job": job, "parameters": [self._parameter(row) for row in self.rows]}

    def _read(self, name: str, reader: Any) -> Any:
        try:
            return reader(self.cleaned_data[name].replace("\r\n", "\n"))
        except (ValueError, RecursionError) as error:
            raise Refusal({name: str(error)}) from None

    def _parameter(self, row: Mapping[str, str]) -> Any:
        for shown, stored in self._stored:  # One that was not retyped keeps any commas in its choices.
            if shown == row:
                return stored
        default = "" if row["default"] == _EMPTY else row["default"] or None
        choices = [each.strip() for each in row["choices"].split(",") if each.strip()]
        return {**row, "name": row["name"].strip(), "default": default, "choices": choices}


def _object(typed: str) -> Values:
    if not isinstance(fields := json.loads(typed.strip() or "{}"), dict):
        raise ValueError("must be a JSON object")
    return fields


def _row_of(parameter: Mapping[str, Any]) -> dict[str, str]:
    default = _EMPTY if parameter["default"] == "" else parameter["default"] or ""
    return {**parameter, "default": default, "choices": ", ".join(parameter["choices"])}


def _as_typed(job: Mapping[str, Any]) -> Values:
    other = {name: value for name, value in job.items() if name not in _OWN_FIELDS}
    plain = {name: job.get(name) for name in _PLAIN}
    plain |= {name: spell(job[name]) for name, spell in _SPELLINGS.items() if isinstance(job.get(name), int)}
    return plain | {
        "runs_as": "command" if job.get("command") else "script",
        "runs": job.get("script") or as_line(job.get("command", ())),
        "packages": ", ".join(map(str, job.get("packages", ()))),
        "env": format_variables({name: str(value) for name, value in job.get("env", {}).items()}),
        "other": json.dumps(other, indent=2, ensure_ascii=False) if other else "",
    }
