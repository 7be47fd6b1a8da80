from typing import Any

from django import forms

from gridconsole.accounts.models import User
from gridconsole.elastic import provisioners
from gridconsole.elastic.models import Group
from gridconsole.formats.quantities import exact_duration_s, exact_size_mb
from gridconsole.jobs.attribute_lines import format_attribute_lines, parse_attribute_lines
from gridconsole.ui.forms import Form, Values, number, text
from gridconsole.ui.refusals import Refusal


class BudgetForm(Form):
    budget_w = number(
        "Budget in watts", "While the pool draws this much, nothing new starts. Empty for none.", inputmode="numeric"
    )


class GroupForm(Form):
    name = text("Name", "Letters, digits and . _ -", required=True, autofocus=True, placeholder="cloud")
    provisioner = forms.ChoiceField(
        help_text="Commands from the server's configuration file, or jobs in a bridged pool."
    )
    nodes = text(
        "Nodes",
        "A host range. Nodes that have joined are taken over as they are; other names become new, stopped nodes.",
        required=True,
        placeholder="cloud[01-16]",
    )
    least = number("Least running", "Kept on with nothing to do.", placeholder="0")
    most = number("Most running", "Never more at once.", placeholder="all of them")
    idle_s = text("Stop after", "Time without a task.", placeholder="10m")
    cooldown_s = text("Cooldown", "Between rounds of changes.", placeholder="30s")
    cpus = number("Cores")
    memory_mb = text("Memory", "What jobs can have of it.")
    gpus = number("GPUs", placeholder="0")
    gpu_model = text("GPU model", placeholder="NVIDIA A100")
    gpu_memory_mb = text("Memory of each GPU")
    gpu_capability = text("Compute capability")
    disk_mb = text("Scratch disk")
    architecture = text("Architecture", placeholder="x86_64")
    labels = forms.CharField(
        help_text="One NAME = EXPRESSION on each line. Every node of the group gets them, and jobs can match on them.",
        required=False,
        widget=forms.Textarea({"rows": 3, "spellcheck": "false", "placeholder": 'Site = "cloud"'}),
    )

    def __init__(self, *arguments: Any, viewer: User | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        names = {*provisioners.offered(viewer).entries, self.initial.get("provisioner", "")} - {""}
        self.fields["provisioner"].choices = [(name, name) for name in sorted(names)]  # type: ignore[attr-defined]
        if self.initial:
            del self.fields["name"]


def as_typed(group: Group, host_range: str) -> Values:
    sizes = {name: getattr(group, name) for name in ("memory_mb", "gpu_memory_mb", "disk_mb")}
    return {
        **{name: getattr(group, name, None) for name in GroupForm.base_fields},
        **{name: exact_size_mb(size) for name, size in sizes.items() if size},
        "nodes": host_range,
        "idle_s": exact_duration_s(group.idle_s),
        "cooldown_s": exact_duration_s(group.cooldown_s),
        "labels": format_attribute_lines(group.labels),
    }


def as_requested(values: Values) -> Values:
    """Without the fields that were left empty."""
    try:
        labels = parse_attribute_lines(values["labels"])
    except ValueError as error:
        raise Refusal({"labels": str(error)}) from None
    return {name: value for name, value in values.items() if value not in ("", None)} | {"labels": labels}
