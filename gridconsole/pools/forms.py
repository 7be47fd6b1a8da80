from collections.abc import Iterable, Sequence

from django import forms

from gridconsole.pools.models import Pool
from gridconsole.pools.requests import Visibility
from gridconsole.ui.forms import Form, number, text, tick


def pool_field() -> forms.ChoiceField:
    """It has no choices until `offer_pools`, since they depend on who asks."""
    return forms.ChoiceField(required=False)


def offer_pools(field: forms.Field, pools: Iterable[Pool], wording: str = "{}") -> None:
    assert isinstance(field, forms.ChoiceField)
    field.choices = [*field.widget.choices, *((pool.name, wording.format(pool.name)) for pool in pools)]


def _names(label: str, help_text: str) -> forms.CharField:
    widget = forms.Textarea({"rows": 4, "spellcheck": "false"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class VisibilityForm(Form):
    seen_by = forms.ChoiceField(
        label="Seen by",
        choices=[("everyone", "Everyone"), ("named", "Only the users and projects below")],
        help_text="Its operators and admins always see it. Those who do not see it cannot submit to it.",
    )
    users = _names("Users", "Names, separated by lines, spaces or commas.")
    projects = _names("Projects", "Their members see it, for as long as they are members.")

    def request(self) -> Visibility:
        named = {field: self.cleaned_data[field].replace(",", " ").split() for field in ("users", "projects")}
        return Visibility.checked(restricted=self.cleaned_data["seen_by"] == "named", **named)


class PoolForm(Form):
    name = text("Name", "Letters, digits and . _ -", required=True, autofocus=True)
    kind = forms.ChoiceField(
        label="Scheduler",
        required=False,
        help_text="For HTCondor or Slurm, you then run one line on its front end, and it goes on scheduling.",
        choices=[
            ("native", "gridconsole's own"),
            ("htcondor", "An existing HTCondor pool"),
            ("slurm", "An existing Slurm cluster"),
        ],
    )


class LabelsForm(Form):
    labels = forms.CharField(
        label="Attributes set in the console",
        help_text="One NAME = EXPRESSION on each line, with text in double quotes. Jobs can match on them.",
        required=False,
        widget=forms.Textarea(
            {"rows": 10, "spellcheck": "false", "autofocus": True, "placeholder": 'Rack = "r12"\nHasInfiniband = true'}
        ),
    )


class DrainForm(Form):
    reason = text("Reason", "Running tasks finish, and nothing new starts until the node is resumed.", maxlength=200)


class ReasonForm(Form):
    reason = text("Reason", "Shown to everyone who looks at the nodes.", maxlength=200, autofocus=True)


class EvictForm(Form):
    reason = text("Reason", "Shown to the tasks' owners, and beside the nodes.", maxlength=200, autofocus=True)
    drain = forms.BooleanField(
        label="Drain the nodes too",
        help_text="Otherwise the tasks may start again on the same nodes at once.",
        required=False,
        initial=True,
    )


class RetireForm(Form):
    reason = text("Reason", "Kept in the audit trail.", maxlength=200)


class RelabelForm(Form):
    labels = forms.CharField(
        label="Set",
        help_text="One NAME = EXPRESSION on each line, with text in double quotes.",
        required=False,
        widget=forms.Textarea(
            {"rows": 4, "spellcheck": "false", "autofocus": True, "placeholder": 'Rack = "r12"\nHasInfiniband = true'}
        ),
    )

    def offer(self, present: Sequence[str]) -> None:
        if present:
            self.fields["remove"] = forms.MultipleChoiceField(
                label="Remove",
                choices=[(name, name) for name in present],
                required=False,
                widget=forms.CheckboxSelectMultiple({"class": "choices"}),
            )


class MoveForm(Form):
    evict = tick("Evict running tasks", "They are queued again in the old pool. Otherwise each node waits for its own.")

    def offer(self, pools: Sequence[str]) -> None:
        self.fields["pool"] = forms.ChoiceField(label="To pool", choices=[(name, name) for name in pools])
        self.order_fields(["pool"])


class PowerForm(Form):
    idle_power_w = number("Watts when idle", inputmode="numeric", autofocus=True)
    busy_power_w = number(
        "Watts when fully allocated", "Leave both empty to go by what is measured.", inputmode="numeric"
    )
