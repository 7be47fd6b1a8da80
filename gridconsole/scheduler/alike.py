"""Slots that a set of attribute names cannot tell apart, so that one of them can be judged for all."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from gridconsole.classad import ANYTHING
from gridconsole.scheduler.marks import Mark, reducers
from gridconsole.scheduler.model import Slot


@dataclass(eq=False, slots=True)
class Alike:
    signature: Hashable
    slots: dict[Slot, None] = field(default_factory=dict)

    @property
    def sample(self) -> Slot:
        return next(iter(self.slots))


class Partition:
    def __init__(self, reads: frozenset[str], slots: Iterable[Slot], marks: frozenset[Mark] = frozenset()) -> None:
        self._reducers = sorted(reducers(marks).items())
        self._names = None if ANYTHING in reads else tuple(reads - dict(self._reducers).keys())
        self.classes: dict[Hashable, Alike] = {}
        self.class_of: dict[Slot, Alike] = {}
        for slot in slots:
            self.add(slot)

    def copy(self, marks: frozenset[Mark], machines: set[str]) -> "Partition":
        """For marks that differ only in naming these machines. It is far quicker than sorting every slot again."""
        new = Partition(frozenset(), (), marks)
        new._names = self._names
        for signature, alike in self.classes.items():
            new.classes[signature] = twin = Alike(signature, alike.slots.copy())
            new.class_of.update(dict.fromkeys(alike.slots, twin))
        for slot in [slot for slot in self.class_of if slot.node.name.lower() in machines]:
            new.remove(slot)
            new.add(slot)
        return new

    def _signature(self, slot: Slot) -> Hashable:
        ad = slot.ad
        if self._names is None:
            return slot.traits, *ad.items()
        signature = slot.traits, *map(ad.get, self._names)
        for name, reduce in self._reducers:
            signature += (reduce(ad[name]),)
        return signature

    def is_misfiled(self, slot: Slot) -> bool:
        return self.class_of[slot].signature != self._signature(slot)

    def add(self, slot: Slot) -> Alike:
        signature = self._signature(slot)
        alike = self.classes.get(signature) or self.classes.setdefault(signature, Alike(signature))
        alike.slots[slot] = None
        self.class_of[slot] = alike
        return alike

    def remove(self, slot: Slot) -> Alike:
        alike = self.class_of.pop(slot)
        del alike.slots[slot]
        if not alike.slots:
            del self.classes[alike.signature]
        return alike
