"""What one step of a controller has decided: written in one transaction, and only then sent."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridconsole.control.model import LiveAttempt, LiveClaim, LiveJob, LiveNode
from gridconsole.jobs.models import Attempt
from gridconsole.protocol import Benchmark, Command, Result, Scavenge


class Ending(NamedTuple):
    attempt: LiveAttempt
    state: Attempt.State
    is_final: bool  # Otherwise the task has gone back to waiting.
    result: Result


@dataclass
class Batch:
    jobs: set[LiveJob] = field(default_factory=set)
    job_edits: defaultdict[int, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    nodes: set[LiveNode] = field(default_factory=set)
    opened: list[LiveClaim] = field(default_factory=list)
    evicted: list[LiveClaim] = field(default_factory=list)
    closed: list[LiveClaim] = field(default_factory=list)
    sent: list[LiveAttempt] = field(default_factory=list)
    started: dict[int, LiveAttempt] = field(default_factory=dict)
    ended: list[Ending] = field(default_factory=list)
    returned: list[int] = field(default_factory=list)
    retried: list[int] = field(default_factory=list)
    applied_intents: list[int] = field(default_factory=list)
    continued_intents: dict[int, dict[str, Any]] = field(default_factory=dict)
    writes: list[Callable[[], object]] = field(default_factory=list)  # Anything else, last in the transaction.

    commands: defaultdict[LiveNode, list[Command]] = field(default_factory=lambda: defaultdict(list))
    errands: dict[tuple[LiveNode, type], Benchmark | Scavenge] = field(default_factory=dict)
    briefed: list[LiveClaim] = field(default_factory=list)  # Those that are getting their first assignment.
    dismissed: dict[int, str | None] = field(default_factory=dict)  # Each node's only valid credential.

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).values())
