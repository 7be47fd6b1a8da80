"""A pool's nodes, kept laid out as its policy and the clock say."""

import math
from collections.abc import Iterable

from gridconsole.classad import Expression
from gridconsole.scheduler import ads
from gridconsole.scheduler.layout import lay_out
from gridconsole.scheduler.marks import marks_of
from gridconsole.scheduler.matches import SWEEP_EVERY_S, Matches, Stopwatch
from gridconsole.scheduler.model import Claim, Node, Slot
from gridconsole.scheduler.policy import Booking, Policy

_NODES_SWEPT_PER_S = 300  # Where the clock decides which group or rule a node falls under.


class Fleet:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._nodes: dict[int, Node] = {}
        self.follow(Policy())

    def follow(self, policy: Policy) -> None:
        self.policy = policy
        self.matches = Matches(self._stopwatch)
        self.reads = ads.reads_of(policy.asked_of_jobs)  # And by the nodes' own attributes, once they are laid out.
        self.marks = marks_of(policy.asked_of_jobs)
        self.cpus = 0  # Of the slots that take work.
        self._stale = dict.fromkeys(self._nodes.values())
        self._remeasured: dict[Node, None] = {}
        self._booking_changes_at = self._laid_out_at = -math.inf
        selectors = [each.nodes for kind in (policy.groups, policy.rules, policy.scavenging) for each in kind]
        self._selector_reads = ads.reads_of(selectors)
        self._selects_by_clock = any(each.reads_clock for each in selectors)
        for node in self._nodes.values():
            node.slots = []

    @property
    def _sweep_every_s(self) -> float:
        return max(SWEEP_EVERY_S, len(self._nodes) / _NODES_SWEPT_PER_S)

    def node_changed(self, node: Node) -> None:
        self._nodes[node.id] = node
        self._stale[node] = None

    def node_left(self, node: Node) -> None:
        del self._nodes[node.id]
        self._stale.pop(node, None)
        self._replace_slots(node, [])

    def nodes(self) -> Iterable[Node]:
        return self._nodes.values()

    def node_measured(self, node: Node, load_average: float, disk_free_mb: int) -> None:
        if node.load.disk_mb:
            self.matches.loosen(node)
        if (node.load_average, node.disk_free_mb) != (load_average, disk_free_mb):
            node.load_average, node.disk_free_mb = load_average, disk_free_mb
            if self._keeps_its_layout(node):
                self._remeasured[node] = None
            else:
                self.node_changed(node)

    def _keeps_its_layout(self, node: Node) -> bool:
        """Whatever it measures. That is so for most, and a large pool has hundreds of heartbeats a second."""
        is_whole = len(node.slots) == 1 and not node.slots[0].number
        return is_whole and ads.reachable(self._selector_reads, node.slots[0].ad).isdisjoint(ads.MEASURED)

    def refresh(self, now: float) -> list[tuple[Claim, Booking]]:
        """Returns the claims that are in the way of a booking."""
        if now >= self._booking_changes_at:
            edges = [edge for each in self.policy.bookings for edge in (each.starts, each.ends) if edge > now]
            self._booking_changes_at = min(edges, default=math.inf)
            booked = (self._nodes.get(node_id) for each in self.policy.bookings for node_id in each.parts)
            self._stale.update(dict.fromkeys(filter(None, booked)))
        if self._selects_by_clock and abs(now - self._laid_out_at) >= self._sweep_every_s:
            self._laid_out_at = now
            self._stale.update(dict.fromkeys(self._nodes.values()))
        for slot in [slot for node in self._remeasured if node not in self._stale for slot in node.slots]:
            self.matches.change_ad(slot, {**slot.ad, **ads.readings_of(slot.node)})
        self._remeasured.clear()
        if not self._stale:
            return []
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
                self.matches.change_ad(slot, fresh.ad)
        else:
            for slot in node.slots:
                self.matches.remove(slot)
            self.cpus += sum(slot.cpus for slot in slots) - sum(slot.cpus for slot in node.slots)
            node.slots = slots
            for slot in slots:
                self.matches.add(slot)
        if self._selector_reads and not self._selects_by_clock:
            ad = ads.node_ad(node)
            self._selects_by_clock = ads.reads_clock(ads.reachable(self._selector_reads, ad), ad)
        if own := [value for slot in slots for value in slot.ad.values() if type(value) is Expression and value.reads]:
            self.reads |= ads.reads_of(own)
            self.marks |= marks_of(own)


def _identity(slot: Slot) -> object:
    return slot.number, slot.gpus, slot.traits, slot.node.cpus, slot.node.memory_mb


def _intrudes(claim: Claim, booking: Booking) -> bool:
    booked = booking.parts[claim.node.id]
    return not claim.job.request.holds(booking) and (booked is None or not booked.isdisjoint(claim.gpus))
