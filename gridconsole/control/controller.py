"""A pool's one writer. Each step takes in a batch of events, commits what follows from them, and only then speaks."""

from collections.abc import Iterable

from gridconsole.control import avoidance, claims, intents, node_intents, nodes, orders, store
from gridconsole.control.batch import Batch
from gridconsole.control.gates import Gates
from gridconsole.control.lease import RENEW_EVERY_S, Tenure
from gridconsole.control.ledger import Ledger
from gridconsole.control.periodic import Sweep
from gridconsole.control.quarantine import Quarantine
from gridconsole.control.state import PoolState
from gridconsole.control.wire import Envelope
from gridconsole.ui import live

TICK_S = 0.5
_NUDGE_EVERY_S = 0.25
_LONGEST_PAUSE_S = 5.0
_READINGS_PER_COMMIT = 60  # More would hold up whichever job next needs a transaction.


class Controller:
    """If a step raises, memory may be ahead of the database: make a new controller."""

    def __init__(self, tenure: Tenure, now: float, *, is_careful_until: float = 0.0) -> None:
        """A careful one writes row by row, so that a failure shows which it was."""
        self._tenure, self._is_careful_until = tenure, is_careful_until
        self._state = PoolState(tenure.pool_id, now, tenure.renew)
        self._ledger = Ledger(self._state)
        self._quarantine = Quarantine(self._state)
        self._gates = Gates(self._state)
        self._periodic = Sweep(self._state)
        self._listening_since = self._committed_at = now
        self._ticked_at = self._nudged_at = 0.0
        self._inbox_backlog = False
        self._unannounced: set[int] | None = None

    @property
    def next_step_at(self) -> float:
        if self._inbox_backlog or self._state.scheduler.is_behind or self._gates.is_behind:
            return 0.0
        tick_at = self._ticked_at + TICK_S
        return tick_at if self._unannounced is None else min(tick_at, self._nudged_at + _NUDGE_EVERY_S)

    @property
    def is_outdated(self) -> bool:
        return self._state.aside.is_outdated

    def could_not_listen(self, now: float) -> None:
        self._listening_since = now

    def step(self, now: float, envelopes: Iterable[Envelope] = (), *, woken: bool = False) -> list[orders.Delivery]:
        state = self._state
        if not 0 <= now - state.now <= _LONGEST_PAUSE_S:  # The machine slept, or its clock was set.
            self._listening_since, self._ticked_at, self._nudged_at, self._committed_at = now, 0.0, 0.0, 0.0
        state.now = now
        is_tick = now >= self._ticked_at + TICK_S
        # These two go first: they read the database, which does not show this step's changes until it commits.
        self._gates.review(is_tick)
        if woken or is_tick or self._inbox_backlog:
            self._inbox_backlog = intents.apply_inbox(state)
        for envelope in envelopes:
            nodes.hear(state, envelope)
        if is_tick:
            self._ticked_at = now
            if nodes.seems_cut_off(state):
                self.could_not_listen(now)
            nodes.check_silence(state, self._listening_since)
            claims.review_stalled(state)
            avoidance.review(state)
            self._periodic.tick()
        self._quarantine.review(is_tick)
        if holds_changed := self._ledger.before_dispatch():
            self._unannounced = self._unannounced or set()
        if is_tick or holds_changed or not state.batch.is_empty or state.scheduler.is_behind:
            claims.dispatch(state)
        self._ledger.after_dispatch()
        node_intents.let_go_of_idle_movers(state, self._tenure.epoch)
        batch = self._commit()
        self._gates.committed(batch)
        return [*orders.deliveries(batch, state.claims, self._tenure.epoch), *self._nudge(batch)]

    def _commit(self) -> Batch:
        state = self._state
        batch, state.batch = state.batch, Batch()
        for job in batch.jobs:
            job.finished_at = (job.finished_at or state.now) if job.is_finished else None
            if job.is_finished:
                del state.jobs[job.id]
        batch.nodes -= {node for node in batch.nodes if node.id in state.aside.nodes}  # They are only blanks.
        is_due = state.now - self._committed_at >= RENEW_EVERY_S or len(state.heard_from) >= _READINGS_PER_COMMIT
        if is_due or not batch.is_empty:
            with self._tenure.transaction():
                store.write(batch, state.heard_from, row_by_row=state.now < self._is_careful_until)
            state.heard_from.clear()
            self._committed_at = state.now
        return batch

    def _nudge(self, batch: Batch) -> list[orders.Delivery]:
        if batch.jobs or batch.nodes or batch.applied_intents:
            self._unannounced = {job.id for job in batch.jobs}.union(self._unannounced or ())
        if self._unannounced is None or self._state.now < self._nudged_at + _NUDGE_EVERY_S:
            return []
        job_ids, self._unannounced, self._nudged_at = list(self._unannounced), None, self._state.now
        return [(live.PAGES_GROUP, live.changed(job_ids))]
