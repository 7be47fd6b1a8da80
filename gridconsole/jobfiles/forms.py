import shlex
from collections.abc import Iterable

from django import forms
from django.http import QueryDict

from gridconsole.accounts.models import User
from gridconsole.formats.jobfiles.detect import TITLES
from gridconsole.formats.variables import parse_variables
from gridconsole.jobfiles.requests import JobFileRequest
from gridconsole.policy.current import policy_of
from gridconsole.pools.models import Pool
from gridconsole.ui import forms as fields
from gridconsole.ui.refusals import Refusal

_LEFT_OUT = "(none)"  # No project or queue can be so named.
_AS_IT_SAYS = "as the file says"
_EXAMPLE = "#!/bin/bash\n#SBATCH --array=1-10\n#SBATCH --time=30:00\n./simulate $SLURM_ARRAY_TASK_ID"
_FOLDED = ("name", "project", "queue", "cpus", "memory_mb", "gpus", "time_limit_s", "arguments", "env", "format")
_FOLDED_TICKS = ("hold", "no_resources")


def _choice(label: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, widget=forms.Select)


def _lines(label: str, rows: int, placeholder: str, **attributes: object) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "spellcheck": "false", "placeholder": placeholder, **attributes})
    return forms.CharField(label=label, required=False, strip=False, widget=widget)


class JobFileForm(fields.Form):
    """Its fields are named as the form for a command names them, so that what was typed there carries over."""

    shown_on = {"text": "command", "folder": "cwd"}

    command = _lines("Job file", 14, _EXAMPLE, wrap="off", autofocus=True)
    file_name = forms.CharField(required=False, widget=forms.HiddenInput)
    cwd = fields.text(
        "Folder to run in", "Where you would submit it from, as the nodes see it.", placeholder="none: run in scratch"
    )
    pool = _choice("Pool")
    project = _choice("Project")
    queue = _choice("Queue")
    name = fields.text("Name", placeholder=_AS_IT_SAYS)
    cpus = fields.number("Cores", placeholder=_AS_IT_SAYS)
    memory_mb = fields.text("Memory", placeholder=_AS_IT_SAYS)
    gpus = fields.number("GPUs", placeholder=_AS_IT_SAYS)
    time_limit_s = fields.text("Time limit", placeholder=_AS_IT_SAYS)
    arguments = fields.text("Arguments", "For a script, or NAME=VALUE for HTCondor.")
    env = _lines("Environment", 2, "NAME=VALUE, one on each line")
    format = _choice("Read it as")
    no_resources = fields.tick("Leave out the licences that it asks for")
    hold = fields.tick("Hold it until it is released")

    def __init__(self, data: QueryDict | None, owner: User, pools: Iterable[Pool], pool: str) -> None:
        super().__init__(data, initial={"pool": pool})
        queues = dict.fromkeys(queue.name for each in pools for queue in policy_of(each.id).queues if queue.open)
        projects, unchanged = owner.projects.values_list("name", flat=True), ("", _AS_IT_SAYS.capitalize())
        for name, choices in {
            "pool": [("", "The default"), *((each.name, each.name) for each in pools)],
            "project": [unchanged, (_LEFT_OUT, "None"), *zip(projects, projects, strict=True)],
            "queue": [unchanged, (_LEFT_OUT, "The best that fits"), *zip(queues, queues, strict=True)],
            "format": [
                ("", "Its content says"),
                *((kind, title[0].upper() + title[1:]) for kind, title in TITLES.items()),
            ],
        }.items():
            self.fields[name].widget.choices = choices

    @property
    def is_unfolded(self) -> bool:
        return any(self[name].value() for name in (*_FOLDED, *_FOLDED_TICKS))

    def request(self) -> JobFileRequest:
        given = {
            name: value for name, value in self.cleaned_data.items() if value not in ("", None) and value is not False
        }
        given |= {name: "" for name in ("project", "queue") if given.get(name) == _LEFT_OUT}
        for name, parse in (("arguments", shlex.split), ("env", parse_variables)):
            try:
                given[name] = parse(given.get(name, ""))
            except ValueError as error:
                raise Refusal({name: str(error)}) from None
        return JobFileRequest.checked(text=given.pop("command", ""), folder=given.pop("cwd", ""), **given)
