"""Where each user stands in a pool's fair share, worked out by the scheduler's own class from stored usage."""

import bisect
from collections import Counter
from dataclasses import dataclass

from django.db.models import Sum

from gridconsole.accounts.models import User
from gridconsole.jobs.models import Claim, Job
from gridconsole.policy.allocations import holding, recent_usage
from gridconsole.policy.current import policy_of
from gridconsole.pools.models import Pool
from gridconsole.pools.outside import Ability
from gridconsole.scheduler.fairshare import FairShare
from gridconsole.scheduler.policy import Policy

Who = tuple[int, str | None]  # A user's id, and the project that they work in.


@dataclass
class UserStanding:
    """A user has one for each project that they work in, and one for their work outside any."""

    user: str
    project: str | None
    share: int
    share_fraction: float
    units: float
    usage_fraction: float
    own_units: float
    project_users: int
    project_cpus: int
    cpus: int
    queued_tasks: int
    weight: float
    held_because: str
    place: int = 0
    tied_with: int = 0
    among: int = 0

    @property
    def score(self) -> float:
        """What one more core would count for. The lowest goes first."""
        return self.weight * (self.project_cpus + 1)

    @property
    def own_fraction(self) -> float:
        return self.own_units / self.units if self.units else 0.0


def standings(pool: Pool, also: User, now: float) -> tuple[Policy, list[UserStanding]]:
    """Of `also` and of all who have recent usage or jobs, in the order in which like jobs would start."""
    pool.require(Ability.SHARE)
    policy = policy_of(pool.id).compiled()
    fair_share, used = FairShare(policy), set[Who]()
    for owner, project, units, at in recent_usage(pool.id, now, policy.half_life_s):
        fair_share.charge(owner, project, units, at)
        if units:
            used.add((owner, project))
    claims = Claim.objects.filter(node__pool=pool).values_list("job__owner", "job__project__name")
    for owner, project, cpus in claims.annotate(Sum("cpus")):
        fair_share.count_cpus(owner, project, cpus)
    jobs = pool.jobs.filter(finished_at=None).exclude(state=Job.State.HELD).values_list("owner", "project__name")
    queued = {(owner, project): tasks for owner, project, tasks in jobs.annotate(Sum("queued")).order_by()}

    own = {(also.id, name) for name in also.projects.values_list("name", flat=True) or [None]}
    names = dict(User.objects.values_list("id", "username"))
    pool_cpus = pool.nodes.accepting().aggregate(total=Sum("cpus", default=0))["total"]
    held, users_in = holding(now), Counter(project or owner for owner, project in used)

    def standing_of(owner: int, project: str | None) -> UserStanding:
        found, party = fair_share.standing(owner, project, now, pool_cpus), project or owner
        usage = found.share, found.share_fraction, found.units, found.usage_fraction, found.own_units, users_in[party]
        work = fair_share.party_cpus[party], fair_share.user_cpus[party, owner], queued.get((owner, project), 0)
        return UserStanding(names[owner], project, *usage, *work, found.weight, held.get(project or "", ""))

    return policy, _placed([standing_of(*who) for who in used | queued.keys() | own])


def _placed(rows: list[UserStanding]) -> list[UserStanding]:
    scores = sorted(row.score for row in rows)
    for row in rows:
        ahead = bisect.bisect_left(scores, row.score)
        row.place, row.among = ahead + 1, len(scores)
        row.tied_with = bisect.bisect_right(scores, row.score) - ahead - 1
    return sorted(rows, key=lambda row: (row.score, row.user, row.project or ""))
