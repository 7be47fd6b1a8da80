"""Decides what starts where. It is given state and the time, and does no I/O.

The next free slot goes to the user with the fewest cores in use, and of that user's jobs to the one with the highest
priority, then the oldest.
"""

import heapq
from collections import Counter
from itertools import islice
from typing import NamedTuple

from gridconsole.scheduler.lines import LineKey, Lines
from gridconsole.scheduler.matches import Matches
from gridconsole.scheduler.model import Claim, Job, Node, Start

PATIENCE_S = 60.0  # How long smaller jobs may overtake a job that does not fit yet.
TURN_S = 1.0  # How long a claim is kept against a user with equal usage.
_NODES_COMPARED = 32


class Rank(NamedTuple):
    cpus_in_use: int
    last_turn: int
    negated_priority: int
    job_id: int


class Earmark(NamedTuple):
    """A node being emptied for the first job in line, which smaller jobs would otherwise starve."""

    job: Job
    node: Node


class Scheduler:
    def __init__(self) -> None:
        self._lines = Lines()
        self._matches = Matches()
        self._cpus_in_use: Counter[int] = Counter()
        self._last_turn: Counter[int] = Counter()
        self._turns = 0
        self._blocked: list[Job] = []
        self._earmark: Earmark | None = None

    def node_changed(self, node: Node) -> None:
        self._matches.review(node)

    def job_changed(self, job: Job) -> None:
        if job.wants_claim:
            self._lines.add(job)

    def book(self, claim: Claim) -> None:
        self._account(claim, +1)

    def release(self, claim: Claim) -> None:
        self._account(claim, -1)
        self.job_changed(claim.job)

    def _account(self, claim: Claim, sign: int) -> None:
        claim.job.claims += sign
        claim.node.used_cpus += sign * claim.cpus
        claim.node.used_memory_mb += sign * claim.memory_mb
        self._cpus_in_use[claim.job.owner] += sign * claim.cpus
        self._matches.review(claim.node)

    def plan(self, now: float) -> list[Start]:
        """Books a claim for every task that can start now."""
        order = [(self._rank(job), key) for key in self._lines if (job := self._lines.head(key))]
        self._matches.keep_only({key.shape for _, key in order})
        heapq.heapify(order)
        previous_earmark, self._earmark, self._blocked = self._earmark, None, []
        starts = []
        while job := self._next_in(order):
            if node := self._choose_node(job, now):
                starts.append(self._start(job, node, now))
            else:
                heapq.heappop(order)
                self._block(job, previous_earmark)
        return starts

    def _next_in(self, order: list[tuple[Rank, LineKey]]) -> Job | None:
        """Within a pass a line's rank only worsens, so it is enough to correct the first until it is current."""
        while order:
            rank, key = order[0]
            job = self._lines.head(key)
            if job is None:
                heapq.heappop(order)
            elif self._rank(job) != rank:
                heapq.heapreplace(order, (self._rank(job), key))
            else:
                return job
        return None

    def _rank(self, job: Job, without_cpus: int = 0) -> Rank:
        return Rank(self._cpus_in_use[job.owner] - without_cpus, self._last_turn[job.owner], -job.priority, job.id)

    def _choose_node(self, job: Job, now: float) -> Node | None:
        candidates = islice(self._matches[job.shape].with_room, _NODES_COMPARED)
        allowed = (node for node in candidates if not self._is_kept_from(job, node, now))
        return min(allowed, key=lambda node: node.used_cpus / node.cpus, default=None)

    def _start(self, job: Job, node: Node, now: float) -> Start:
        claim = Claim(job, node, job.shape.cpus, node.memory_for(job.shape), now)
        self.book(claim)
        self._turns += 1
        self._last_turn[job.owner] = self._turns
        job.waiting_since = now
        return Start(claim, *job.tasks.take())

    def _block(self, job: Job, previous: Earmark | None) -> None:
        suited = self._matches[job.shape].suited
        if not suited:
            return
        self._blocked.append(job)
        if self._earmark is None:
            if previous and previous.job is job and previous.node in suited:
                self._earmark = previous
            else:
                self._earmark = Earmark(job, max(suited, key=lambda node: (node.cpus - node.used_cpus, -node.id)))

    def _is_kept_from(self, job: Job, node: Node, now: float) -> bool:
        if self._earmark is None or self._earmark.node is not node or self._earmark.job is job:
            return False
        holder = self._earmark.job
        more_urgent = holder.owner == job.owner and holder.priority > job.priority
        return more_urgent or now - holder.waiting_since >= PATIENCE_S

    def is_outranked(self, claim: Claim, now: float) -> bool:
        """Whether the last plan left out a job that would be given this claim's resources if it were released."""
        own = self._rank(claim.job, without_cpus=claim.cpus)
        for rival in self._blocked:
            rank = self._rank(rival, without_cpus=claim.cpus if rival.owner == claim.job.owner else 0)
            if rank >= own or claim.node not in self._matches[rival.shape].suited:
                continue
            level = rival.owner != claim.job.owner and rank.cpus_in_use == own.cpus_in_use
            if level and now - claim.since < TURN_S:
                continue
            if claim.node.has_room(rival.shape, claim.cpus, claim.memory_mb):
                return True
            if self._earmark == (rival, claim.node) and self._is_kept_from(claim.job, claim.node, now):
                return True
        return False
