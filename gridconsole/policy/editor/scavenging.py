"""A scavenging rule as it stands in the form."""

from typing import Self

from pydantic import BaseModel

from gridconsole.formats import scavenging as form
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.policy.editor.conditions import Condition
from gridconsole.policy.editor.problems import parsed
from gridconsole.policy.editor.reading import Reading, conditions_of, decimal, listed, texts
from gridconsole.policy.scavenging import ScavengingRule
from gridconsole.ui.forms import Values, WholeNumber

_OPTIONAL_TIMES = ("idle_s", "evict_after_s")
_TIMES = ("continue_after_s", "kill_after_s")


class ScavengingDraft(BaseModel):
    name: str = ""
    nodes: Condition = Condition()
    servers: str = ""
    idle_s: str = ""
    continue_after_s: str = ""
    owner_cpus: str = ""
    owner_percent: str = ""
    office_hours: str = ""
    office_days: dict[str, bool] = {}
    evict_after_s: str = ""
    kill_after_s: str = ""
    start: str = ""
    suspend: str = ""
    resume: str = ""
    preempt: str = ""
    kill: str = ""

    @classmethod
    def of(cls, rule: ScavengingRule) -> Self:
        given = dict(rule)
        typed = {
            **{name: exact_duration_s(given[name]) for name in (*_OPTIONAL_TIMES, *_TIMES) if given[name]},
            **{name: str(given[name]).removesuffix(".0") for name in ("owner_cpus", "owner_percent") if given[name]},
            **{name: given[name] for name in ("name", "office_hours", *form.Expressions._fields)},
            **conditions_of(rule, "scavenging.0.", "nodes"),
        }
        return cls(servers=", ".join(rule.servers), office_days=dict.fromkeys(rule.office_days, True), **typed)

    @property
    def days(self) -> list[tuple[str, bool]]:
        return [(day, self.office_days.get(day, False)) for day in form.WEEK]

    @property
    def written(self) -> list[tuple[str, str, str]]:
        """Each expression's field, its title, and its text if it has been written out."""
        fields = zip(form.Expressions._fields, form.TITLES, strict=True)
        return [(name, title, getattr(self, name)) for name, title in fields]

    def values(self, reading: Reading, prefix: str) -> Values:
        typed = dict(self)
        written = {
            name: text if parsed(text, prefix + name, reading.problems) else "" for name, _, text in self.written
        }
        return {
            "name": self.name,
            "servers": listed(self.servers),
            "owner_cpus": decimal(self.owner_cpus.strip().replace(",", ".") or "0"),
            "owner_percent": WholeNumber().to_python(self.owner_percent.strip().removesuffix("%")) or 0,
            "office_hours": self.office_hours.strip(),
            "office_days": [day for day, is_ticked in self.days if is_ticked],
            **{name: typed[name].strip() or 0 for name in _OPTIONAL_TIMES},
            **texts(**{name: typed[name] for name in _TIMES}),
            **written,
            **reading.conditions(self, prefix),
        }
