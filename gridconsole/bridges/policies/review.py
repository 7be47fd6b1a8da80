"""How a scheduler stands against a policy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.secrets import digest_of
from gridconsole.bridges.models import Bridge
from gridconsole.policy.document import PolicyDocument, Queue
from gridconsole.scheduler.findings import Lint


class Difference(NamedTuple):
    subject: str
    setting: str
    now: str
    wanted: str


@dataclass
class Review:
    file_name: str
    configuration: str  # What makes the policy last there.
    advice: str  # What to do with that.
    differences: list[Difference] = field(default_factory=list)
    changes: list[tuple[str, wire.Change]] = field(default_factory=list)  # What would remove them, each with a summary.
    remarks: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """So that what is applied is what was shown."""
        return digest_of(repr((self.differences, self.changes)))[:16]


class Translator(Protocol):
    def unsupported(self, bridge: Bridge, document: PolicyDocument) -> Iterator[Lint]: ...

    def review(self, bridge: Bridge, document: PolicyDocument) -> Review: ...

    def queues_in(self, bridge: Bridge) -> list[Queue]:
        """What the scheduler has now."""


def native_only(document: PolicyDocument, scheduler: str, instead: dict[str, str]) -> Iterator[Lint]:
    """Of the policy's parts that are named, those that are in use."""
    blank = PolicyDocument()
    for name, advice in instead.items():
        if getattr(document, name) != getattr(blank, name):
            yield Lint(name, f"{scheduler} is not given {_PARTS[name]}. {advice}".strip())


_PARTS = {
    "start": "a START",
    "rank": "a RANK",
    "groups": "groups of nodes",
    "reservations": "reservation rules",
    "scavenging": "scavenging rules",
    "queues": "queues",
    "caps": "caps",
    "resources": "counted resources",
    "shares": "shares",
    "order": "the order of jobs",
    "patience_s": "the time after which a job goes first",
    "half_life_s": "the half-life of usage",
    "overflow_pool": "an overflow pool",
}
