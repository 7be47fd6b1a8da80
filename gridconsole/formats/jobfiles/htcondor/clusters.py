"""From tasks to jobs. Tasks that ask the same of a node are one job; the others are further parts of its cluster."""

from dataclasses import dataclass, field
from typing import Any

from gridconsole.formats.indices import MAX_RUNS, format_indices
from gridconsole.formats.jobfiles.batch import MAX_NAME_LENGTH
from gridconsole.formats.jobfiles.graph import MAX_STEPS
from gridconsole.formats.jobfiles.reading import Step

Fields = dict[str, Any]
_FOR_EACH_GROUP = ("command", "cwd", "stdin", "stdout", "stderr", "outputs", "results_to")
_ADDED_TO = ("inputs", "takes")
_OWN = frozenset({*_FOR_EACH_GROUP, *_ADDED_TO, "env"})


@dataclass
class _Part:
    shared: Fields
    runs: list[range] = field(default_factory=list)
    groups: list[tuple[int, Fields]] = field(default_factory=list)

    def add(self, indices: range, own: Fields) -> None:
        if self.runs and self.runs[-1].stop == indices.start:
            self.runs[-1] = range(self.runs[-1].start, indices.stop)
        else:
            self.runs.append(indices)
        earlier = self.groups.pop()[0] if self.groups and self.groups[-1][1] == own else 0
        self.groups.append((earlier + len(indices), own))

    def job(self) -> Fields:
        owns = [own for _, own in self.groups]
        first, varying = (
            owns[0],
            [name for name in _FOR_EACH_GROUP if any(own.get(name) != owns[0].get(name) for own in owns)],
        )
        env = {
            name: value for name, value in first["env"].items() if all(own["env"].get(name) == value for own in owns)
        }
        for_all = {
            name: set.intersection(*(set(map(_identity, own.get(name, ()))) for own in owns)) for name in _ADDED_TO
        }
        job = {name: value for name, value in first.items() if name == "command" or name not in varying}
        job |= self.shared | {"env": self.shared.get("env", {}) | env}
        job |= {name: [each for each in first.get(name, ()) if _identity(each) in for_all[name]] for name in _ADDED_TO}
        groups = [
            {
                "count": count,
                **{name: own.get(name) for name in varying},
                "env": {name: value for name, value in own["env"].items() if name not in env},
                **{name: [it for it in own.get(name, ()) if _identity(it) not in for_all[name]] for name in _ADDED_TO},
            }
            for count, own in self.groups
        ]
        if len(groups) > 1:
            job["groups"] = [{name: value for name, value in each.items() if value} for each in groups]
        is_from_zero = len(self.runs) == 1 and self.runs[0].start == 0
        job |= {"task_count": len(self.runs[0])} if is_from_zero else {"indices": format_indices(self.runs)}
        return {name: value for name, value in job.items() if value or name == "notify"}


def _identity(item: Fields) -> tuple[object, ...]:
    return tuple(item.values())


class Clusters:
    def __init__(self) -> None:
        self.next_index = 0
        self._clusters: list[dict[str, _Part]] = []
        self._latest: _Part | None = None
        self.part_count = 0

    @property
    def is_split(self) -> bool:
        return len(self._clusters[-1]) > 1

    def begin(self) -> None:
        self._clusters.append({})
        self.next_index, self._latest = 0, None

    def add(self, count: int, shared: Fields, own: Fields) -> None:
        """Raises `ValueError`. `own` has what tasks may differ in, and may have more."""
        shared = shared | {name: value for name, value in own.items() if name not in _OWN}
        if not self._latest or self._latest.shared != shared:
            self._latest = self._clusters[-1].setdefault(repr(sorted(shared.items())), _Part(shared))
            self.part_count += not self._latest.runs
        self._latest.add(range(self.next_index, self.next_index + count), {n: own[n] for n in own if n in _OWN})
        self.next_index += count
        if self.part_count > MAX_STEPS or len(self._latest.runs) > MAX_RUNS:
            raise ValueError(f"its tasks may differ in resources, attributes or policy in at most {MAX_STEPS:,} ways")

    def steps(self, name: str) -> list[Step]:
        steps: list[Step] = []
        for cluster in self._clusters:
            first = len(steps)
            for part in cluster.values():
                own_name = f"{name[: MAX_NAME_LENGTH - 10]} ({len(steps) + 1})" if steps else name
                steps.append(Step(own_name, part.job(), part_of=steps[first].name if len(steps) > first else ""))
        return steps
