"""The form that starts a replay, to and from a request."""

from collections.abc import Iterator, Sequence
from typing import Any

from django import forms

from gridconsole.formats.limits import ORDERS
from gridconsole.formats.quantities import exact_size_mb
from gridconsole.formats.text import counted
from gridconsole.jobs.attribute_lines import format_attribute_lines, parse_attribute_lines
from gridconsole.ledger.models import Source
from gridconsole.policy import files
from gridconsole.policy.document import PolicyDocument
from gridconsole.ui.forms import Form, Values, number, text, tick
from gridconsole.ui.refusals import Refusal
from gridconsole.whatif.requests import MAX_GROUPS, NewReplay

_BASES = {"current": "The current policy", "default": "A new pool's policy", "file": "A policy as edited below"}
_HARDWARE = {
    "same": "As it is",
    "cpus": "A number of cores",
    "add_nodes": "With more nodes",
    "nodes": "Other nodes in its place",
}
_PARTS = ("count", "cpus", "memory_mb", "gpus", "attributes")
_SPARE_GROUPS = 2


def _choice(label: str, choices: dict[str, str], help_text: str = "") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=list(choices.items()), required=False, help_text=help_text)


def key_of(source: Source) -> str:
    return f"pool={source.pool.name}" if source.pool else f"dataset={source.dataset}"


def as_text(policy: PolicyDocument) -> str:
    return files.as_file(policy, "", 0).partition("\n")[2]  # Without its heading, since it is no pool's version.


class ReplayForm(Form):
    shown_on = {"dataset": "history", "pool": "history", "policy": "order"}

    history = forms.CharField(label="Jobs of", widget=forms.Select)
    since = text("Submitted from")
    until = text("Up to")
    base = _choice("Start from", _BASES)
    order = _choice("Job order", {"": "As in that policy", **{name: name for name in ORDERS}})
    file = forms.CharField(
        label="Policy file",
        help_text="In TOML, as the policy editor exports it.",
        required=False,
        widget=forms.Textarea({"rows": 14, "spellcheck": "false"}),
    )
    reroute = tick(
        "Let jobs change queue", "Each goes to the best queue that takes it. Without this, a new queue gets no jobs."
    )
    hardware = _choice("Hardware", _HARDWARE)
    cpus = number("Cores", "Any job may take any of them.")
    gpus = number("GPUs", placeholder="as many as now")
    note = text("Note", placeholder="What are you trying?", maxlength=200)

    def __init__(self, *arguments: Any, sources: Sequence[Source], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fields["history"].widget.choices = [(key_of(each), _described(each)) for each in sources]
        given = self.data if self.is_bound else self.initial
        filled = [at for at in range(MAX_GROUPS) if any(given.get(f"groups.{at}.{part}") for part in _PARTS)]
        self._group_count = min(MAX_GROUPS, max(filled, default=-1) + 1 + _SPARE_GROUPS)
        for at in range(self._group_count):
            fields = (
                number("Nodes"),
                number("Cores each"),
                text("Memory each", placeholder="never short"),
                number("GPUs each", placeholder="0"),
                forms.CharField(
                    label="Attributes", required=False, widget=forms.Textarea({"rows": 1, "placeholder": 'Rack = "b"'})
                ),
            )
            self.fields |= {f"groups.{at}.{part}": field for part, field in zip(_PARTS, fields, strict=True)}

    @property
    def groups(self) -> Iterator[list[forms.BoundField]]:
        return ([self[f"groups.{at}.{part}"] for part in _PARTS] for at in range(self._group_count))

    def wanted(self, values: Values) -> NewReplay:
        kind, _, name = values["history"].partition("=")
        fields = {each: values[each] for each in ("since", "until", "reroute", "note")}
        fields |= {"pool" if kind == "pool" else "dataset": name, **self._hardware(values)}
        fields |= {"file": values["file"]} if values["base"] == "file" else {"base": values["base"] or "current"}
        return NewReplay.checked(**fields, policy={"order": values["order"]} if values["order"] else {})

    def _hardware(self, values: Values) -> Values:
        if (kind := values["hardware"]) == "cpus":
            if values["cpus"] is None:
                raise Refusal({"cpus": "is required"})
            return {"cpus": values["cpus"], "gpus": values["gpus"]}
        if kind not in ("nodes", "add_nodes"):
            return {}
        rows = {at: group for at in range(self._group_count) if (group := _group(values, at))}
        if not rows:
            raise Refusal({"groups.0.count": "is required"})
        # The request numbers only the rows that are filled in.
        places = {f"{kind}.{nth}.{part}": f"groups.{at}.{part}" for nth, at in enumerate(rows) for part in _PARTS}
        self.shown_on = self.shown_on | places
        return {kind: list(rows.values())}


def _group(values: Values, at: int) -> Values:
    group = {part: typed for part in _PARTS if (typed := values[f"groups.{at}.{part}"]) not in (None, "")}
    try:
        return group | {"attributes": parse_attribute_lines(group["attributes"])} if "attributes" in group else group
    except ValueError as error:
        raise Refusal({f"groups.{at}.attributes": str(error)}) from None


def _described(source: Source) -> str:
    return (
        f"Pool {source.pool.name}" if source.pool else f"Dataset {source.dataset}, {counted(source.job_count, 'job')}"
    )


def initial_of(earlier: NewReplay) -> Values:
    """What asks for that replay again."""
    values = earlier.model_dump(mode="json", include={"base", "reroute", "cpus", "gpus", "note"})
    values |= {
        name: at.isoformat().removesuffix("T00:00:00") for name in ("since", "until") if (at := getattr(earlier, name))
    }
    if earlier.policy.model_fields_set == {"order"}:
        values["order"] = earlier.policy.order
    values["hardware"] = next((kind for kind in ("cpus", "nodes", "add_nodes") if getattr(earlier, kind)), "same")
    for at, group in enumerate(earlier.nodes or earlier.add_nodes):
        memory, attributes = (
            group.memory_mb and exact_size_mb(group.memory_mb),
            format_attribute_lines(group.attributes),
        )
        typed = group.count, group.cpus, memory, group.gpus or None, attributes
        values |= {f"groups.{at}.{part}": each for part, each in zip(_PARTS, typed, strict=True)}
    return values
