"""The form that runs a template, and what it shows of the job to come."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import QueryDict

from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.formats.variables import format_variables
from gridconsole.jobtemplates.filling import as_line
from gridconsole.jobtemplates.models import Template
from gridconsole.jobtemplates.parameters import Parameter
from gridconsole.jobtemplates.requests import TemplateRun
from gridconsole.ui.forms import Form

_LABELS = {
    "task_count": "Tasks",
    "cpus": "Cores",
    "gpus": "GPUs",
    "gpu_model": "GPU model",
    "gpu_memory_mb": "GPU memory",
    "gpus_optional": "GPUs are optional",
    "cwd": "Folder",
    "cwd_fallback": "Or else scratch",
    "dialect": "Written for",
    "placeholders": "Fills in %{task}",
    "stdout": "Output to",
    "stderr": "Errors to",
    "outputs": "Files to keep",
}
_HINTS = {"integer": "a whole number", "number": "a number"}


def _field(parameter: Parameter) -> forms.CharField:
    choices = parameter.choices or (["true", "false"] if parameter.type == "boolean" else [])
    blank = [("", "Choose…")] if parameter.default is None else []
    widget = (
        forms.Select(choices=[*blank, *((each, each) for each in choices)])
        if choices
        else forms.TextInput({"autocomplete": "off", "placeholder": _HINTS.get(parameter.type, "")})
    )
    options: dict[str, Any] = {"label": parameter.name, "help_text": parameter.help, "initial": parameter.default}
    return forms.CharField(required=False, strip=False, widget=widget, **options)


class RunForm(Form):
    def __init__(self, data: QueryDict | None, template: Template) -> None:
        super().__init__(data)
        self._parameters = {f"values.{each.name}": each for each in template.declared}
        self.fields = {name: _field(each) for name, each in self._parameters.items()}

    def run(self, revision: int | None = None) -> TemplateRun:
        """A blank is no value, except in place of a default that is text."""
        values = {
            each.name: typed
            for name, each in self._parameters.items()
            if (typed := self[name].value() or "") or (each.is_free_text and each.default is not None)
        }
        return TemplateRun.checked(values=values, revision=revision)


def described(job: Mapping[str, Any]) -> dict[str, Any]:
    """Every field that is set, so that nothing about the job is hidden from whoever runs it."""
    fields = {"cpus": 1, **job}
    return {
        "runs": job.get("script") or as_line(job.get("command") or ()),
        "variables": format_variables(job.get("env", {})),
        "facts": [_fact(name, value) for name, value in fields.items() if name not in ("script", "command", "env")],
    }


def _fact(name: str, value: Any) -> tuple[str, str]:
    label = _LABELS.get(name, name.removesuffix("_mb").removesuffix("_s").replace("_", " ").capitalize())
    if name.endswith(("_mb", "_s")) and isinstance(value, int):
        return label, (exact_size_mb if name.endswith("_mb") else exact_duration_s)(value)
    if name in ("packages", "pools", "notify"):
        return label, ", ".join(map(str, value))
    if isinstance(value, bool):
        return label, "yes" if value else "no"
    return label, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
