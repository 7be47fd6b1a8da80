"""Emptying a node for the first job in line, which smaller jobs would otherwise starve."""

from dataclasses import dataclass

from gridconsole.scheduler.match import Match, Offer
from gridconsole.scheduler.model import Job, Slot
from gridconsole.scheduler.room import Terms, free_of

PATIENCE_S = 60.0  # How long smaller jobs may overtake a job that does not fit yet.


@dataclass(slots=True)
class Earmark:
    job: Job
    match: Match
    _slot: Slot | None = None

    def binds(self, other: Job, now: float) -> bool:
        more_urgent = self.job.owner == other.owner and self.job.priority > other.priority
        return other is not self.job and (more_urgent or now - self.job.waiting_since >= PATIENCE_S)

    @property
    def slot(self) -> Slot | None:
        """Chosen only when it matters, since that takes a look at every suited slot."""
        terms = self._slot and self.match.terms_of(self._slot)
        if not (terms and terms.fits_when_idle):
            self._slot = max(self.match.slots_worth_emptying(), key=_nearness_to_empty, default=None)
        return self._slot

    def is_spoilt_by(self, offer: Offer) -> bool:
        terms = self.match.terms_of(offer.slot) if offer.slot is self.slot else None
        return terms is not None and would_delay(offer, terms)


def _nearness_to_empty(slot: Slot) -> tuple[int, int]:
    node = slot.node
    return node.cpus - node.load.cpus, -node.id


def would_delay(offer: Offer, waiting: Terms) -> bool:
    """Whether taking the offer could hold up a job that is waiting for the same slot on these terms."""
    wanted = {offer.slot.gpus[each.position].uuid for each in waiting.gpus if each.is_usable and waiting.gpu_count}
    if not wanted.isdisjoint(offer.room.gpus):
        return True
    if offer.room.is_own_reserve:
        return False
    if waiting.gpu_count and not offer.slot.number:
        free = free_of(offer.slot, offer.slot.node.load)
        return any(
            left - taken < needed for left, taken, needed in zip(free, offer.terms.amount, waiting.amount, strict=True)
        )
    return True
