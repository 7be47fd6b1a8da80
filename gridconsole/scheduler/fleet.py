"""A pool's nodes, kept laid out as its policy and the clock say."""

import math

from gridconsole.scheduler import ads
from gridconsole.scheduler.layout import lay_out
from gridconsole.scheduler.matches import Matches, Stopwatch
from gridconsole.scheduler.model import Claim, Node, Slot
from gridconsole.scheduler.policy import Booking, Policy


class Fleet:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._nodes: dict[int, Node] = {}
        self.follow(Policy())

    def follow(self, policy: Policy) -> None:
        self.policy = policy
        self.matches = Matches(self._stopwatch)
        self.reads = ads.reads_of(policy.asked_of_jobs)  # And by the nodes' own attributes, once they are laid out.
        self._stale = dict.fromkeys(self._nodes.values())
        self._booking_changes_at = -math.inf
        for node in self._nodes.values():
            node.slots = []

    def node_changed(self, node: Node) -> None:
        self._nodes[node.id] = node
        self._stale[node] = None

    def refresh(self, now: float) -> list[tuple[Claim, Booking]]:
        """Returns the claims that are in the way of a booking."""
        if now >= self._booking_changes_at:
            edges = [edge for each in self.policy.bookings for edge in (each.starts, each.ends) if edge > now]
            self._booking_changes_at = min(edges, default=math.inf)
            booked = (self._nodes.get(node_id) for each in self.policy.bookings for node_id in each.parts)
            self._stale.update(dict.fromkeys(filter(None, booked)))
        stale, self._stale = self._stale, {}
        for node in stale:
            self._replace_slots(node, lay_out(node, self.policy, now) if node.accepting and node.cpus else [])
        return [
            (claim, booking)
            for booking in self.policy.bookings
            if booking.starts <= now < booking.ends
            for node in stale
            if node.id in booking.parts
            for claim in node.claims
            if _intrudes(claim, booking)
        ]

    def _replace_slots(self, node: Node, slots: list[Slot]) -> None:
        if [_identity(each) for each in slots] == [_identity(each) for each in node.slots]:
            for slot, fresh in zip(node.slots, slots, strict=True):
                slot.ad = fresh.ad
                self.matches.ad_changed(slot)
        else:
            for slot in node.slots:
                self.matches.remove(slot)
            node.slots = slots
            for slot in slots:
                self.matches.add(slot)
        self.reads = self.reads.union(*(ads.reads_of(slot.ad.values()) for slot in slots))


def _identity(slot: Slot) -> object:
    return slot.number, slot.gpus, slot.traits, slot.node.cpus, slot.node.memory_mb


def _intrudes(claim: Claim, booking: Booking) -> bool:
    booked = booking.parts[claim.node.id]
    return not claim.job.request.holds(booking) and (booked is None or not booked.isdisjoint(claim.gpus))
