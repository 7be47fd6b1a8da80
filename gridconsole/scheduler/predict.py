"""How long tasks will run. Time limits are mostly far too long, and a user's latest jobs say more."""

import math

from gridconsole.scheduler.model import Claim, Job

GUESS_S = 3600.0  # With neither a limit nor a history.
_JOBS_REMEMBERED = 2
_LEAST_S = 1.0
_LEAST_OVERRUN_S = 60.0


class RunTimes:
    def __init__(self) -> None:
        self._latest: dict[int, dict[int, float]] = {}  # By owner, then by job: how long its last task ran.
        self._means: dict[int, float] = {}

    def record(self, owner: int, job_id: int, run_s: float) -> None:
        latest = self._latest.setdefault(owner, {})
        latest.pop(job_id, None)
        latest[job_id] = max(run_s, _LEAST_S)
        if len(latest) > _JOBS_REMEMBERED:
            del latest[next(iter(latest))]
        self._means[owner] = sum(latest.values()) / len(latest)

    def of(self, job: Job) -> float:
        """Infinite where nothing is known."""
        limit = job.request.time_limit_s or math.inf
        if (latest := self._latest.get(job.owner)) is None:
            return limit
        run_s = latest.get(job.id) or self._means[job.owner]
        return run_s if run_s < limit else limit

    def guess(self, job: Job) -> float:
        return GUESS_S if (run_s := self.of(job)) == math.inf else run_s


def expected_end(claim: Claim, now: float, *, by_limit: bool) -> float:
    """One that outlives its prediction is given its limit or, if it has none, as long again as it has run."""
    if claim.eviction:
        return now
    limit = claim.job.request.time_limit_s
    if not (by_limit and limit) and (end := claim.since + claim.predicted_s) > now:
        return end
    return max(now, claim.since + limit) if limit else now + max(now - claim.since, _LEAST_OVERRUN_S)
