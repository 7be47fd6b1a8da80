from collections.abc import Sequence

from django import forms

from gridconsole.pools.models import Pool
from gridconsole.ui.forms import Form, number, text, tick


def pool_field() -> forms.ChoiceField:
    return forms.ChoiceField(choices=lambda: [(pool.name, pool.name) for pool in Pool.objects.all()], required=False)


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
        label="Set in the console",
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
