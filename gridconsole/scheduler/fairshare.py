"""How much of the pool each project and user has had, against their shares. Old usage fades by a half-life."""

from collections import Counter, defaultdict
from typing import NamedTuple

from gridconsole.scheduler.policy import Policy

_MOST_HALF_LIVES = 64  # Between rescalings, which keeps the sums well within a float's range.
_FORGOTTEN_UNITS = 1e-3

Party = str | int  # A project's name, or the id of a user who works outside any.


class Standing(NamedTuple):
    share: int
    share_fraction: float  # Among those that have used the pool lately.
    units: float  # The party's usage, as it has faded.
    usage_fraction: float
    own_units: float  # The user's part of that.
    party_factor: float  # 1 for no usage, and 2 for usage in step with the share.
    own_factor: float  # 1/2 for none of the party's usage, and 1 for an equal part.

    @property
    def weight(self) -> float:
        """How heavily each core counts against the user. The lighter goes first."""
        return self.party_factor * self.own_factor / self.share


class FairShare:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        # Usage is kept as it would stand at this moment, so that nothing has to be touched as time passes.
        self._as_of: float | None = None
        self._by_user = defaultdict[Party, dict[int, float]](dict)
        self._by_party: dict[Party, float] = {}
        self._total = 0.0
        self._total_shares = 0
        self.party_cpus = Counter[Party]()
        self.user_cpus = Counter[tuple[Party, int]]()

    def follow(self, policy: Policy, now: float) -> None:
        fading = self._fading(now)
        self._policy = policy
        self._rescale(fading, now)

    def _share_of(self, party: Party) -> int:
        return self._policy.share_of(party) if isinstance(party, str) else 1

    def _fading(self, until: float) -> float:
        half_lives = 0.0 if self._as_of is None else (self._as_of - until) / self._policy.half_life_s
        return float(2 ** max(-900, min(half_lives, 900)))

    def _rescale(self, fading: float, now: float) -> None:
        charges = [(party, *each) for party, users in self._by_user.items() for each in users.items()]
        self._by_user.clear()
        self._as_of, self._by_party, self._total, self._total_shares = now, {}, 0.0, 0
        for party, owner, units in charges:
            if units * fading > _FORGOTTEN_UNITS:
                self._add(party, owner, units * fading)

    def charge(self, owner: int, project: str | None, units: float, at: float) -> None:
        if self._as_of is None or at - self._as_of > _MOST_HALF_LIVES * self._policy.half_life_s:
            self._rescale(self._fading(at), at)
        if units > 0:
            self._add(project or owner, owner, units / self._fading(at))

    def _add(self, party: Party, owner: int, units: float) -> None:
        if party not in self._by_party:
            self._total_shares += self._share_of(party)
        self._by_party[party] = self._by_party.get(party, 0.0) + units
        self._by_user[party][owner] = self._by_user[party].get(owner, 0.0) + units
        self._total += units

    def count_cpus(self, owner: int, project: str | None, change: int) -> None:
        self.party_cpus[project or owner] += change
        self.user_cpus[project or owner, owner] += change

    def standing(self, owner: int, project: str | None, now: float, pool_cpus: int) -> Standing:
        party, fading = project or owner, self._fading(now)
        share, users = self._share_of(party), self._by_user.get(party, {})
        units, own_units = self._by_party.get(party, 0.0), users.get(owner, 0.0)
        measure = self.measure(now, pool_cpus)
        share_fraction = share / (self._total_shares + (0 if users else share))
        _, party_factor, own_factor = self.factors(owner, project, measure)
        return Standing(
            share, share_fraction, units * fading, units / measure, own_units * fading, party_factor, own_factor
        )

    def measure(self, now: float, pool_cpus: int) -> float:
        """What usage is a fraction of: at least an hour of the whole pool, so that a trifle counts as one."""
        return max(self._total, max(pool_cpus, 1) / self._fading(now))

    def factors(self, owner: int, project: str | None, measure: float) -> tuple[int, float, float]:
        """The share and the two factors of a `Standing`, which are all that a pass needs."""
        share = self._share_of(party := project or owner)
        if not (units := self._by_party.get(party)):
            return share, 1.0, 1.0
        users = self._by_user[party]
        own_part = users.get(owner, 0.0) * len(users) / units
        return share, 1 + units / measure * self._total_shares / share, (1 + own_part) / 2
