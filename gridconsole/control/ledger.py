"""Charging for what claims hold, and holding the projects that may use no more.

Every open claim is paid for up to the pool's mark. A sweep charges them all and moves the mark, and a claim that closes
pays from the mark on. Each is part of its batch's transaction, so a crash neither drops a charge nor repeats one.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from django.conf import settings

from gridconsole.accounts.allocation import Allocation, day_of
from gridconsole.control.model import LiveClaim
from gridconsole.control.state import PoolState
from gridconsole.policy import allocations
from gridconsole.policy.allocations import Account, Charge
from gridconsole.policy.models import ChargeMark
from gridconsole.protocol import Outcome
from gridconsole.scheduler.model import Claim

SWEEP_EVERY_S = 5.0
_CLAIMS_SWEPT_PER_S = 2000  # A larger pool is swept less often.
_OUTAGE_S = 30.0
_DAY_S = 86400


class Ledger:
    def __init__(self, state: PoolState) -> None:
        self._state = state
        mark = ChargeMark.objects.filter(pool=state.pool_id).first()
        self._charged_until = mark.charged_until if mark else 0.0
        self._swept_at = state.now
        self._allocations: dict[str, Allocation] = {}
        self._held: set[str] = set()
        # After an outage, some of the open claims ended long ago. Sweeps wait until their nodes have said when.
        was_out = any(state.now - self._owed_from(claim) > _OUTAGE_S for claim in state.claims.values())
        self._last_ran = {_lead(claim): 0.0 for claim in state.claims.values()} if was_out else {}
        self._catching_up_until = state.now + settings.NODE_LOST_S + SWEEP_EVERY_S
        for usage in allocations.recent_usage(state.pool_id, state.now, state.scheduler.policy.half_life_s):
            state.scheduler.charge(*usage)

    def before_dispatch(self) -> bool:
        """Returns whether the projects that are held have changed."""
        state = self._state
        self._note_endings()
        period_s = max(SWEEP_EVERY_S, len(state.claims) / _CLAIMS_SWEPT_PER_S)
        is_due = not 0 <= state.now - self._swept_at < period_s
        if not (is_due or state.projects_changed or self._is_running_out()):
            return False
        state.projects_changed, self._swept_at = False, state.now
        self._allocations = allocations.all_allocations()  # Other pools draw on them too.
        if state.claims and not self._last_ran and state.now > self._charged_until:
            self._charge([*state.claims.values(), *state.batch.closed], moves_mark=True)
        return self._review_holds()

    def after_dispatch(self) -> None:
        if self._state.batch.closed:
            self._charge(self._state.batch.closed, moves_mark=False)

    def _note_endings(self) -> None:
        if not self._last_ran:
            return
        for attempt, _, _, result in self._state.batch.ended:
            if (lead := _lead(attempt.claim)) in self._last_ran and result.outcome is not Outcome.LOST:
                self._last_ran[lead] = max(self._last_ran[lead], result.ended_at or 0.0)
        if self._state.now >= self._catching_up_until:
            self._last_ran = {}

    def _is_running_out(self) -> bool:
        """Whether tasks that have just ended use up an allocation, which must be known before others start."""
        owed = defaultdict[str, float](float)
        for claim in self._state.to_review if self._allocations else ():
            request, held = claim.job.request, claim.booking
            if request.project in self._allocations and request.project not in self._held:
                seconds = max(0.0, self._state.now - self._owed_from(claim))
                units = self._state.scheduler.policy.units(request.queue, held.cpus * seconds, len(held.gpus) * seconds)
                owed[request.project] += units
        return any(units >= self._allocations[name].left_units for name, units in owed.items())

    def _review_holds(self) -> bool:
        state, today = self._state, day_of(self._state.now)
        held = {name for name, allocation in self._allocations.items() if allocation.holds_work(today)}
        if held == self._held:
            return False
        self._held = held
        state.scheduler.hold_projects(frozenset(held))
        state.to_review.update((claim, None) for claim in state.claims.values() if claim.job.request.project in held)
        return True

    def _owed_from(self, claim: LiveClaim) -> float:
        return max(claim.booking.since, self._charged_until)

    def _charge(self, claims: Iterable[LiveClaim], *, moves_mark: bool) -> None:
        state, policy = self._state, self._state.scheduler.policy
        charges = self._tally(claims)
        for account, charge in charges.items():
            charge.units = policy.units(account.queue, charge.core_s, charge.gpu_s)
            state.scheduler.charge(account.user_id, account.project or None, charge.units, charge.at)
            if (allocation := self._allocations.get(account.project)) and account.day >= allocation.starts_on:
                allocation.used_units += charge.units
        if moves_mark:
            self._charged_until = state.now
        if charges or moves_mark:
            mark = state.now if moves_mark else None
            state.batch.writes.append(
                functools.partial(allocations.record, state.pool_id, charges, policy.half_life_s, mark)
            )

    def _tally(self, claims: Iterable[LiveClaim]) -> dict[Account, Charge]:
        now, charges = self._state.now, defaultdict[Account, Charge](Charge)
        for claim in claims:
            if claim.node.rule_name and any(each.suspension for each in claim.attempts.values()):
                continue
            job, held = claim.job, claim.booking
            for start, end in _by_day(self._owed_from(claim), min(now, self._last_ran.get(_lead(claim), now))):
                charge = charges[Account(day_of(start), job.owner, job.request.project or "", job.request.queue)]
                charge.core_s += held.cpus * (end - start)
                charge.gpu_s += len(held.gpus) * (end - start)
                charge.at = max(charge.at, end)
        return charges


def _lead(claim: LiveClaim) -> Claim:
    return claim.booking.gang[0] if claim.booking.gang else claim.booking


def _by_day(start: float, end: float) -> Iterator[tuple[float, float]]:
    while start < end:
        midnight = (start // _DAY_S + 1) * _DAY_S
        yield start, min(end, midnight)
        start = midnight
