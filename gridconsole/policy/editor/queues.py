"""A queue as it stands in the form."""

from typing import Self

from pydantic import BaseModel

from gridconsole.formats import limits
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.policy.document import Queue
from gridconsole.policy.editor.conditions import Condition
from gridconsole.policy.editor.reading import Reading, conditions_of, decimal, listed, numbers, texts
from gridconsole.ui.forms import Values

_COUNTS = ("min_cpus", "max_cpus", "max_running_per_user", "max_queued_per_user", "priority")
_TIMES = ("max_time_s", "default_time_s")
_RATES = ("units_per_core_hour", "units_per_gpu_hour")
_NAMES = ("users", "projects")


class QueueDraft(BaseModel):
    key: int = 0  # Stays with it when it moves, so that the page keeps the right one unfolded.
    name: str = ""
    nodes: Condition = Condition()
    users: str = ""
    projects: str = ""
    max_time_s: str = ""
    default_time_s: str = ""
    min_cpus: str = ""
    max_cpus: str = ""
    max_running_per_user: str = ""
    max_queued_per_user: str = ""
    exclusive: bool = False
    priority: str = ""
    closed: bool = False
    units_per_core_hour: str = ""
    units_per_gpu_hour: str = ""

    @classmethod
    def of(cls, queue: Queue, key: int = 0) -> Self:
        given = dict(queue)
        typed = {
            **{name: limits.as_text(given[name] or None) for name in _COUNTS},
            **{name: exact_duration_s(given[name]) for name in _TIMES if given[name]},
            **{name: limits.as_text(given[name]).replace(",", "") for name in _RATES},
            **{name: ", ".join(given[name]) for name in _NAMES},
            **conditions_of(queue, "queues.0.", "nodes"),
        }
        return cls(key=key, name=queue.name, exclusive=queue.exclusive, closed=not queue.open, **typed)

    @property
    def cores(self) -> str:
        return limits.span(self.min_cpus.strip(), self.max_cpus.strip())

    @property
    def audience(self) -> str:
        return limits.audience(listed(self.users), listed(self.projects))

    def values(self, reading: Reading, prefix: str) -> Values:
        typed = dict(self)
        return {
            "name": self.name.strip(),
            "exclusive": self.exclusive,
            "open": not self.closed,
            **numbers(**{name: typed[name] for name in _COUNTS}),
            **texts(**{name: typed[name] for name in _TIMES}),
            **{name: decimal(typed[name]) for name in _RATES if typed[name].strip()},
            **{name: listed(typed[name]) for name in _NAMES},
            **reading.conditions(self, prefix),
        }
