"""An explanation, laid out for a job's page."""

import zlib
from itertools import chain, islice
from typing import NamedTuple

from gridconsole.formats.text import counted
from gridconsole.scheduler.findings import Explanation, Places, Reason
from gridconsole.ui.tags import Segment, bar

MOST_PLACES_NAMED = 60
_KINDS = {
    "requirements": "Requirements",
    "start": "Pool policy",
    "resource": "Resources",
    "busy": "Busy",
    "reservation": "Reservation",
    "booking": "Booking",
    "node": "Node",
    "limit": "Limit",
}


class Place(NamedTuple):
    name: str
    node: str


class Finding(NamedTuple):
    key: str  # A live update keeps a row unfolded by this.
    kind: str
    text: str
    state: str
    verdict: str
    extent: str
    bar: str
    named: list[Place]
    unnamed: int


class WhyPanel(NamedTuple):
    cause: str
    advice: str
    findings: list[Finding]


def why_panel(why: Explanation) -> WhyPanel:
    """What waiting will not overcome comes first."""
    reasons = sorted(why.reasons, key=lambda reason: not reason.lasting)
    findings = [_ruled_out(reason, why.node_count) for reason in reasons]
    if why.suited:
        text = "It could run here, given time."
        findings.append(Finding("suited", "Suitable", text, "active", "would do", *_where(why.suited, why.node_count)))
    cut = len(why.summary) - len(why.advice)
    return WhyPanel(why.summary[:cut], why.summary[cut:], findings)


def _ruled_out(reason: Reason, node_count: int) -> Finding:
    key = f"{reason.kind}-{zlib.crc32(reason.text.encode()):x}"
    state, verdict = ("failed", "rules out") if reason.lasting else ("held", "for now")
    return Finding(key, _KINDS[reason.kind], reason.text, state, verdict, *_where(reason.places, node_count))


def _where(places: Places, node_count: int) -> tuple[str, str, list[Place], int]:
    nodes, slots = len(places.nodes) + places.unnamed, len(places.slots)
    counts = [f"{nodes:,} of {counted(node_count, 'node')}" if nodes else "", counted(slots, "slot") if slots else ""]
    extent = " and ".join(filter(None, counts))
    names = islice(chain(places.nodes, places.slots), MOST_PLACES_NAMED)
    named = [Place(name, name.rpartition("@")[2]) for name in names]
    return extent, bar([Segment(nodes, "", "")], node_count, extent), named, nodes + slots - len(named)
