from django import forms

from gridconsole.ui.forms import Form, number, text


class RolloutForm(Form):
    nodes = text("Nodes", "Names, or a range such as gpu[01-16].", placeholder="all that are outdated")
    in_pool = forms.ChoiceField(label="In pool", choices=[("", "Any pool")], required=False)
    at_a_time = number("At a time", "The next begins when one is done.", placeholder="5")
    timeout_s = text("Time for each", "Halt if a node takes longer.", placeholder="10m")

    shown_on = {"pool": "in_pool"}
