"""A pool as it stands at one moment, laid out so that questions can be asked of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from gridconsole.classad import Expression
from gridconsole.scheduler import ads
from gridconsole.scheduler.alike import Alike, Partition
from gridconsole.scheduler.findings import Places
from gridconsole.scheduler.layout import lay_out
from gridconsole.scheduler.limits import Limits
from gridconsole.scheduler.model import Node, Slot
from gridconsole.scheduler.policy import Policy
from gridconsole.scheduler.shapes import Shape, Shapes
from gridconsole.scheduler.terms import domain_of, obstacles

_PARTITIONS_KEPT = 64

HasTime = Callable[[], bool]


class OutOfTime(Exception):
    pass


def unhurried() -> bool:
    return True


class Survey:
    """Unlike the scheduler, it also lays out nodes that are offline or drained."""

    def __init__(self, nodes: Iterable[Node], policy: Policy, now: float) -> None:
        self.policy, self.now = policy, now
        self.nodes = [replace(node) for node in nodes]
        for node in self.nodes:
            node.slots = lay_out(node, policy, now)
        self.slots = [slot for node in self.nodes for slot in node.slots]
        self.has_fixed_slots = any(slot.number for slot in self.slots)
        self.has_gpus = any(node.gpus for node in self.nodes)
        self.kept_for = {node.kept_for for node in self.nodes}
        own_expressions = {each for slot in self.slots for each in slot.ad.values() if type(each) is Expression}
        self.shapes = Shapes(ads.reads_of([*policy.asked_of_jobs, *own_expressions]), policy)
        # For whoever knows what is running, and whose allocation is spent and why, to fill in.
        self.held_projects: dict[str, str] = {}
        self.limits = Limits(policy)
        self._partitions: dict[frozenset[str], Partition] = {}

    def classes(self, reads: frozenset[str], has_time: HasTime) -> Iterator[Alike]:
        """Slots that these names cannot tell apart."""
        if (partition := self._partitions.get(reads)) is None:
            if len(self._partitions) >= _PARTITIONS_KEPT:
                self._partitions.clear()
            partition = self._partitions[reads] = Partition(reads, self.slots)
        for alike in partition.classes.values():
            if not has_time():
                raise OutOfTime
            yield alike

    def suiting(self, shape: Shape, has_time: HasTime) -> list[Slot]:
        """The slots that would take it if they were idle."""
        slots = [
            slot
            for alike in self.classes(shape.reads, has_time)
            if not all(obstacles(form, alike.sample, self.now) for form in shape.forms)
            for slot in alike.slots
        ]
        if shape.nodes == 1:
            return slots
        return [slot for some in self.together(shape, slots) if len(by_node(some)) >= shape.nodes for slot in some]

    def together(self, shape: Shape, slots: Iterable[Slot]) -> list[list[Slot]]:
        """The sets within which one task's nodes have to lie."""
        domains = defaultdict(list)
        for slot in slots:
            domains[domain_of(shape, slot, self.now)].append(slot)
        return list(domains.values())

    def most_together(self, shape: Shape, slots: Iterable[Slot]) -> int:
        return max((len(by_node(some)) for some in self.together(shape, slots)), default=0)

    def custom_names(self) -> set[str]:
        """Of nodes' and slots' attributes, as they were written."""
        plans = (plan for group in self.policy.groups for plan in group.slots)
        return set().union(*(node.attributes for node in self.nodes), *(plan.attributes for plan in plans))


def by_node(slots: Iterable[Slot]) -> dict[Node, list[Slot]]:
    grouped = defaultdict(list)
    for slot in slots:
        grouped[slot.node].append(slot)
    return grouped


def places_of(slots: Iterable[Slot]) -> Places:
    places = Places()
    for node, some in sorted(by_node(slots).items(), key=lambda item: item[0].name):
        if len(some) == len(node.slots):
            places.nodes.append(node.name)
        else:
            places.slots.extend(slot.name for slot in sorted(some, key=lambda slot: slot.number))
    return places


def listed(names: Sequence[str], most: int = 4) -> str:
    """As in "a, b and 3 more"."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
