"""Slots that a set of attribute names cannot tell apart, so that one of them can be judged for all."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from gridconsole.classad import ANYTHING
from gridconsole.scheduler.model import Slot


@dataclass(eq=False, slots=True)
class Alike:
    signature: Hashable
    slots: dict[Slot, None] = field(default_factory=dict)

    @property
    def sample(self) -> Slot:
        return next(iter(self.slots))


class Partition:
    def __init__(self, reads: frozenset[str], slots: Iterable[Slot]) -> None:
        self._names = None if ANYTHING in reads else tuple(reads)
        self.classes: dict[Hashable, Alike] = {}
        self.class_of: dict[Slot, Alike] = {}
        for slot in slots:
            self.add(slot)

    def _signature(self, slot: Slot) -> Hashable:
        return slot.traits, tuple(slot.ad.items() if self._names is None else map(slot.ad.get, self._names))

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
