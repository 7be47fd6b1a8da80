from django import forms

from gridconsole.ui.forms import Form, text
from gridconsole.ui.refusals import Refusal


class FilterForm(Form):
    """The page draws those fields that are choices itself, since the history decides what they offer."""

    dataset = text("Dataset")
    pool = text("Pool")
    since = text("From", size=12)
    until = text("Up to", size=12, title="This day or time is not included")
    queue = text("Queue", list="queues", placeholder="all", size=10)
    project = text("Project", list="projects", placeholder="all", size=10)
    user = text("User", list="users", placeholder="all", size=10)
    step = text("Step")
    zone = text("Time zone", list="zones", size=14)
    version = text("Policy version")
    split = text("Either side of", placeholder="a day or a time", size=14)
    other_since = text("Or with the period from", placeholder="a day or a time", size=14)
    other_until = text("Up to", placeholder="a day or a time", size=14)


def _rate(label: str, help_text: str = "") -> forms.FloatField:
    return forms.FloatField(label=label, help_text=help_text, required=False, widget=forms.TextInput)


class TermsForm(Form):
    fields_of_study = forms.CharField(
        label="Fields of study",
        help_text="A line for each project. Left empty, it has that of the console's project with its name.",
        required=False,
        widget=forms.Textarea({"rows": 14, "spellcheck": "false", "placeholder": "lattice = Physics"}),
    )
    units_per_core_hour = _rate("Service units for a core-hour", "For jobs whose charge the log does not give.")
    units_per_gpu_hour = _rate("Service units for a GPU-hour")


def fields_in(lines: str) -> dict[str, str]:
    fields = {}
    for number, line in enumerate(lines.splitlines(), 1):
        project, equals, field = line.rpartition("=")
        if equals and project.strip():
            fields[project.strip()] = field.strip()
        elif line.strip():
            raise Refusal({"fields_of_study": f"line {number} must be like `lattice = Physics`"})
    return fields
