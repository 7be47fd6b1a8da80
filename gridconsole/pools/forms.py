from django import forms

from gridconsole.pools.models import Pool
from gridconsole.ui.forms import Form, text


def pool_field() -> forms.ChoiceField:
    return forms.ChoiceField(choices=lambda: [(pool.name, pool.name) for pool in Pool.objects.all()], required=False)


class PoolForm(Form):
    name = text("Name", "Letters, digits and . _ -", required=True, autofocus=True)


class JoinForm(Form):
    pool = pool_field()
    expires_in_s = text("Valid for", "Nodes that have joined stay joined.", placeholder="1d")
    node_name = text("Only for the name", "Then it works once, even if the name is taken.", placeholder="any new name")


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
