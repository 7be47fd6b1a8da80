from django import forms

from gridconsole.formats.quantities import exact_duration_s
from gridconsole.tuning.adjustments import KINDS, ORDERS
from gridconsole.tuning.models import SelfTuning
from gridconsole.tuning.requests import USUAL_JOBS
from gridconsole.ui.forms import Form, Values, number, text, tick


def _some_of(label: str, choices: dict[str, str]) -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple
    return forms.MultipleChoiceField(label=label, choices=list(choices.items()), required=False, widget=widget)


class SearchForm(Form):
    jobs = number("Latest jobs to study", placeholder=f"{USUAL_JOBS:,}", size=7)


class TuningForm(Form):
    enabled = tick("Let this pool tune itself")
    kinds = _some_of("It may try", {str(kind): words for kind, words in KINDS.items()})
    orders = _some_of("Orders that it may choose", {order: order for order in ORDERS})
    min_time_s = text("Shortest time limit", "For a queue's longest or default time.", required=True)
    min_cpus = number("Fewest cores", "For a queue's most cores.")
    min_cpus_per_gpu = number("Least for a GPU", "Cores kept for each.")
    max_cpus_per_gpu = number("Most for a GPU", "Cores kept for each.")
    may_lend = tick("It may lend reserved cores", "A job that borrows them can be evicted.")
    every_s = text("Search every", "At most one change comes of each.", required=True)
    trial_s = text("Watch a change for", "It is compared with as long before.", required=True)
    tolerance_percent = number("Tolerance, in percent", "It rolls back if the mean wait rises by more.")


def initial_of(tuning: SelfTuning) -> Values:
    bounds = tuning.bounds.model_dump()
    times = {name: exact_duration_s(seconds) for name, seconds in bounds.items() if name.endswith("_s")}
    return bounds | times | {"enabled": tuning.enabled}
