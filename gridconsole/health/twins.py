"""Comparing each node's benchmark with those of nodes like it, and each GPU's with those of its model."""

import bisect
import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils.text import capfirst

from gridconsole.formats.quantities import format_size_mb
from gridconsole.formats.text import counted
from gridconsole.pools.models import Node
from gridconsole.protocol import Gpu, GpuScore, Scores
from gridconsole.reuse import Reused, has_many

LAG = 0.2  # How far under the median of its twins a score is flagged.
LEAST_TWINS = 2
MEMORY_TOLERANCE = 0.05  # Firmware and kernels keep different amounts of the same memory for themselves.

_SCORES, _DEVICES = msgspec.json.Decoder(Scores), msgspec.json.Decoder(list[Gpu])


class Measure(NamedTuple):
    field: str
    heading: str
    phrase: str
    unit: str = ""

    def shown(self, value: float) -> str:
        return f"{value:,.{0 if value >= 100 else 1}f} {self.unit}".rstrip()


OF_NODES = (
    Measure("cpu", "One core", "one core's score"),
    Measure("cpu_all", "All cores", "all cores' score"),
    Measure("memory_gbps", "Memory", "memory bandwidth", "GB/s"),
)
OF_GPUS = (
    Measure("memory_gbps", "Memory", "memory bandwidth", "GB/s"),
    Measure("host_gbps", "From the host", "bandwidth from the host", "GB/s"),
)


class Score(msgspec.Struct, gc=False):
    measure: Measure
    value: float | None
    twins: int = 0  # The others that have this score.
    median: float | None = None  # Theirs.

    @property
    def difference(self) -> float | None:
        """As a fraction of the median. None if there are too few twins to judge by."""
        if self.value is None or not self.median or self.twins < LEAST_TWINS:
            return None
        return round((self.value - self.median) / self.median, 6)

    @property
    def lags(self) -> bool:
        return (self.difference or 0) <= -LAG

    @property
    def shown(self) -> str:
        return "" if self.value is None else self.measure.shown(self.value)

    @property
    def median_shown(self) -> str:
        return "" if self.median is None else self.measure.shown(self.median)


class Entrant(msgspec.Struct, kw_only=True):
    """A node, or one of its GPUs, with its scores."""

    node_id: int
    node: str
    pool_id: int
    pool: str
    at: datetime
    note: str
    scores: list[Score]
    number: int | None = None
    gpu: Gpu | None = None
    gpu_score: GpuScore | None = None
    twins_key: str = ""
    worst: float = 0.0  # The least of its scores' differences.

    @property
    def name(self) -> str:
        return self.node if self.gpu is None else f"{self.node}:{self.number}"

    @property
    def lags(self) -> bool:
        return self.worst <= -LAG

    @property
    def failed_pattern_test(self) -> bool:
        return bool(self.gpu_score and self.gpu_score.wrong_words)

    @property
    def is_flagged(self) -> bool:
        return self.lags or self.failed_pattern_test

    @property
    def is_compared(self) -> bool:
        return any(each.difference is not None for each in self.scores)

    @property
    def sentence(self) -> str:
        """How it lags, if it does."""
        lagging = [
            f"{each.measure.phrase} is {-(each.difference or 0):.0%} under the median of {counted(each.twins, 'twin')} "
            f"({each.shown} against {each.median_shown})"
            for each in self.scores
            if each.lags
        ]
        subject = f"GPU {self.number}: " if self.gpu else ""
        text = subject + "; ".join(lagging)
        return f"{capfirst(text)}." if lagging else ""


@dataclass
class Twins:
    title: str
    measures: Sequence[Measure]
    members: list[Entrant]  # The worst first.
    key: str

    @property
    def noun(self) -> str:
        return "GPU" if self.measures is OF_GPUS else "node"


@dataclass
class Comparison:
    """Every node that has scores. Twins are twins whichever pools they are in."""

    groups: list[Twins]
    by_node: dict[int, list[Entrant]]  # The node itself, then its GPUs. In order of name.

    def __len__(self) -> int:
        return sum(len(each.members) for each in self.groups)


class Laggard(NamedTuple):
    node_id: int
    name: str
    pool_id: int
    sentence: str  # It does not name the node.


def laggards() -> list[Laggard]:
    """The nodes that are well below their twins, or have a GPU that is."""
    return [
        Laggard(node_id, entrants[0].node, entrants[0].pool_id, lag_of(entrants))
        for node_id, entrants in comparison().by_node.items()
        if any(each.lags for each in entrants)
    ]


def lag_of(entrants: Sequence[Entrant]) -> str:
    return " ".join(each.sentence for each in entrants if each.lags)


def comparison() -> Comparison:
    return reusable(None)


@functools.lru_cache(maxsize=1)  # Scores seldom change, and reading them is the lesser part.
def _compare(rows: tuple[Any, ...]) -> Comparison:
    machines: dict[tuple[Any, ...], list[tuple[int, Entrant]]] = defaultdict(list)
    cards: dict[tuple[str, int, bool], list[Entrant]] = defaultdict(list)
    by_node = {}
    for row in rows:
        machine, *gpus = by_node[row.id] = list(_entrants(row))
        machines[row.cpu_model, row.cpus, row.architecture].append((row.memory_mb, machine))
        for each in gpus:
            if each.gpu:
                cards[each.gpu.model, each.gpu.memory_mb, each.gpu.simulated].append(each)
    of_nodes = [
        _twins([model, counted(cpus, "core"), format_size_mb(memory_mb), architecture], OF_NODES, members)
        for (model, cpus, architecture), alike in machines.items()
        for memory_mb, members in _by_memory(alike)
    ]
    of_gpus = [
        _twins([model, format_size_mb(memory_mb) if memory_mb else "", "simulated" * simulated], OF_GPUS, members)
        for (model, memory_mb, simulated), members in cards.items()
    ]
    groups = sorted(of_nodes + of_gpus, key=lambda each: (each.noun == "GPU", -len(each.members), each.title))
    return Comparison(groups, by_node)


reusable: Reused[None, Comparison] = Reused(lambda _: _compare(tuple(_benchmarked())), has_many)


def _benchmarked() -> Any:
    """JSON comes as text, which msgspec reads several times as fast as the ORM would."""
    nodes = Node.objects.filter(credential_digest__isnull=False, scores__isnull=False)
    rows = nodes.annotate(scores_text=Cast("scores", TextField()), devices_text=Cast("devices", TextField()))
    columns = "id", "name", "pool_id", "pool__name", "cpus", "memory_mb", "architecture", "cpu_model"
    return rows.exclude(scores_text="null").values_list(*columns, "scores_text", "devices_text", named=True)


def _entrants(row: Any) -> Iterator[Entrant]:
    scores = _SCORES.decode(row.scores_text)
    shared = {"node_id": row.id, "node": row.name, "pool_id": row.pool_id, "pool": row.pool__name}
    shared["at"] = datetime.fromtimestamp(scores.at, UTC)
    yield Entrant(**shared, note=scores.note, scores=[Score(each, getattr(scores, each.field)) for each in OF_NODES])
    by_uuid = {each.uuid: each for each in scores.gpus}
    for number, gpu in enumerate(_DEVICES.decode(row.devices_text) if by_uuid else ()):
        if result := by_uuid.get(gpu.uuid):
            values = [Score(each, getattr(result, each.field)) for each in OF_GPUS]
            yield Entrant(**shared, note=result.note, scores=values, number=number, gpu=gpu, gpu_score=result)


def _by_memory(alike: list[tuple[int, Entrant]]) -> list[tuple[int, list[Entrant]]]:
    """Each set is named for its largest."""
    sets: list[tuple[int, list[Entrant]]] = []
    for memory_mb, entrant in sorted(alike, key=lambda each: -each[0]):
        if not sets or memory_mb < sets[-1][0] * (1 - MEMORY_TOLERANCE):
            sets.append((memory_mb, []))
        sets[-1][1].append(entrant)
    return sets


def _twins(traits: list[str], measures: Sequence[Measure], members: list[Entrant]) -> Twins:
    title = " · ".join(filter(None, traits))
    twins = Twins(title, measures, members, hashlib.sha256(title.encode()).hexdigest()[:10])
    for scores in zip(*(member.scores for member in members), strict=True):
        values = sorted(each.value for each in scores if each.value is not None)
        for score in scores:
            own = None if score.value is None else bisect.bisect_left(values, score.value)
            score.twins, score.median = len(values) - (own is not None), _median(values, without=own)
    for member in members:
        member.twins_key, member.worst = twins.key, min(each.difference or 0 for each in member.scores)
    members.sort(key=lambda each: (not each.failed_pattern_test, each.worst, each.node, each.number or 0))
    return twins


def _median(ordered: list[float], without: int | None = None) -> float | None:
    """Leaving out the one at a position, without the cost of a copy for each of thousands."""
    count, gap = (len(ordered), len(ordered)) if without is None else (len(ordered) - 1, without)
    low, high = (count - 1) // 2, count // 2
    return (ordered[low + (low >= gap)] + ordered[high + (high >= gap)]) / 2 if count else None
