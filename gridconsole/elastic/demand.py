"""Which stopped nodes the waiting work needs: it is seated first on room that is free or on its way, then on those."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain

from gridconsole.accounts.models import User
from gridconsole.elastic import provisioners
from gridconsole.elastic.backlogs import Backlog, backlogs_of
from gridconsole.elastic.models import Group
from gridconsole.elastic.roster import Entry
from gridconsole.jobs import snapshot
from gridconsole.jobs.budget import within
from gridconsole.jobs.seating import Offer, Seating, enough
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.shapes import Shape
from gridconsole.scheduler.survey import HasTime, OutOfTime

MOST_KINDS = 1000
_ONE_ROUND_S = 2.0
_ONE_KIND_S = 0.25  # For matching its expressions.


@dataclass
class Allowance:
    """How many more nodes may be started."""

    places: Counter[int]  # By group id.
    watts: float = math.inf
    unsettled_w: float = 0.0
    short_of_power: set[int] = field(default_factory=set)  # Group ids. Copies share it.

    def copy(self) -> "Allowance":
        return replace(self, places=self.places.copy())

    def take(self, entry: Entry) -> bool:
        if self.places[entry.group_id] <= 0:
            return False
        if entry.idle_w >= self.watts:  # Once up, it would itself keep the pool from starting anything.
            self.short_of_power.add(entry.group_id)
            return False
        self.places[entry.group_id] -= 1
        self.watts -= entry.idle_w
        self.unsettled_w += entry.busy_w - entry.idle_w
        return True

    def put_to_work(self) -> None:
        self.watts, self.unsettled_w = self.watts - self.unsettled_w, 0.0


class Fate(IntEnum):
    """Of waiting work that a group's nodes would suit. The last is the most worth telling."""

    UNSUITED = 0
    LIMITED = 1
    SEATED = 2
    UNSEATED = 3


@dataclass
class Demand:
    allowance: Allowance
    starts: dict[Entry, Backlog] = field(default_factory=dict)
    awaited: set[int] = field(default_factory=set)  # Ids of the nodes on which waiting tasks are counting.
    fates: dict[int, Fate] = field(default_factory=dict)  # By group id.
    crowded_out: set[int] = field(default_factory=set)  # Groups with a stopped node that a task needs, but no place.
    from_job: int = 0  # Where the next round should go on, if there was too much for this one.


def demand_in(
    pool_id: int,
    entries: list[Entry],
    startable: list[Entry],
    allowance: Allowance,
    from_job: int,
    personal: frozenset[int] = frozenset(),
) -> Demand:
    """`personal` are the groups whose nodes run as, and serve only, the user that they are started for."""
    planner = _Planner(pool_id, entries, startable, allowance, personal)
    # After the survey, so that a task which starts between the two is missed rather than counted twice.
    backlogs = backlogs_of(pool_id, from_job, MOST_KINDS)
    has_time, demand = within(_ONE_ROUND_S), planner.demand
    for backlog in backlogs:
        if not has_time():
            demand.from_job = backlog.job.id
            return demand
        planner.serve(backlog, has_time)
    demand.from_job = backlogs[-1].job.id + 1 if len(backlogs) == MOST_KINDS else 0
    return demand


class _Choices:
    """Where one form of job could go."""

    def __init__(self, offers: list[Offer], members: Mapping[int, Entry], stopped: Mapping[int, Entry]) -> None:
        self.by_node = defaultdict[int, list[Offer]](list)
        for offer in offers:
            self.by_node[offer[0].node.id].append(offer)
        self.group_ids = {members[node_id].group_id for node_id in self.by_node if node_id in members}
        self.open: list[Offer] = []
        self.opened = 0  # How many of the planner's open nodes it has taken in.
        self.is_full = False
        self.placeless: set[int] = set()  # Groups that have a stopped node for it, but may start no more.

        def appeal(offer: Offer) -> tuple[object, ...]:
            entry = stopped[offer[0].node.id]
            return offer[1].preference, entry.is_unhealthy, entry.start_failures, entry.group_id, entry.id

        self.closed = sorted((each for each in offers if each[0].node.id in stopped), key=appeal, reverse=True)


class _Planner:
    def __init__(
        self, pool_id: int, entries: list[Entry], startable: list[Entry], allowance: Allowance, personal: frozenset[int]
    ) -> None:
        self._personal, self._opened_for = personal, dict[int, int]()
        self._closed_to = functools.cache(self._nodes_closed_to)
        self.demand = Demand(allowance)
        self._survey = snapshot.survey_of(pool_id)
        self._may_match = within(_ONE_KIND_S)
        self._seating = Seating(self._survey, lambda: self._may_match())
        self._members = {entry.id: entry for entry in entries}
        self._stopped = {entry.id: entry for entry in startable}
        # In a large pool the survey is some seconds old, so the roster speaks for members.
        working = [node for node in self._survey.nodes if self._will_take_work(node)]
        self._open = [node.id for node in working if node.kept_for is None]
        self._kept = [node for node in working if node.kept_for is not None]
        self._choices: dict[tuple[Shape, int], _Choices] = {}

    def _will_take_work(self, node: scheduling.Node) -> bool:
        return entry.will_take_work if (entry := self._members.get(node.id)) else node.accepting

    def serve(self, backlog: Backlog, has_time: HasTime) -> None:
        if not backlog.tasks:
            return
        self._may_match = within(_ONE_KIND_S)
        try:
            forms = {
                form: self._choices_for(form, backlog.job.owner) for form in self._survey.shapes.of(backlog.job).forms
            }
        except OutOfTime:
            return
        left, fate = backlog.tasks, Fate.SEATED
        while left and has_time():
            chosen, allowance = self._find_seat(backlog.job, forms)
            if not chosen or not self._seating.is_within_limits(backlog.job, chosen):
                fate = Fate.LIMITED if chosen else self._fate_without_seat(backlog.job, forms)
                break
            self._open_for(backlog, chosen, allowance)
            left -= self._seating.take(backlog.job, chosen, left)
        for group_id in set().union(*(choices.group_ids for choices in forms.values())):
            self.demand.fates[group_id] = max(fate, self.demand.fates.get(group_id, Fate.UNSUITED))

    def _choices_for(self, form: Shape, owner: int) -> _Choices:
        if (key := (form, owner if self._personal else 0)) not in self._choices:
            offers = self._seating.offers_for(form)
            if self._personal and (closed := self._closed_to(owner)):
                offers = [each for each in offers if each[0].node.id not in closed]
            self._choices[key] = _Choices(offers, self._members, self._stopped)
        return self._choices[key]

    def _nodes_closed_to(self, user_id: int) -> set[int]:
        user, groups = User.objects.get(id=user_id), Group.objects.filter(id__in=self._personal)
        closed = {each.id for each in groups if not provisioners.can_serve(each.provisioner, user)}
        return {entry.id for entry in self._members.values() if entry.group_id in closed}

    def _find_seat(self, job: scheduling.Job, forms: dict[Shape, _Choices]) -> tuple[list[Offer], Allowance | None]:
        """With what would be left of the allowance, if it takes stopped nodes."""
        hopeful = {form: each for form, each in forms.items() if not each.is_full or job.id in self._survey.kept_for}
        for form, choices in hopeful.items():
            if chosen := enough(form, self._open_offers(job, choices)):
                return chosen, None
        for form, choices in hopeful.items():
            if found := self._with_stopped_nodes(job, form, choices):
                return found
            choices.is_full = True
        return [], None

    def _open_offers(self, job: scheduling.Job, choices: _Choices) -> Iterator[Offer]:
        if choices.opened < len(self._open):
            usable = (at for at in self._open[choices.opened :] if self._opened_for.get(at, job.owner) == job.owner)
            choices.open += (offer for at in usable for offer in choices.by_node.get(at, ()))
            choices.open.sort(key=lambda offer: offer[1].preference, reverse=True)
            choices.opened = len(self._open)
        is_kept_for = job.id in self._survey.kept_for
        kept = [node.id for node in self._kept if node.kept_for == job.id] if is_kept_for else ()
        own = [offer for node_id in kept for offer in choices.by_node.get(node_id, ())]
        return chain(self._seating.with_room(own), self._seating.with_room(choices.open))

    def _with_stopped_nodes(
        self, job: scheduling.Job, form: Shape, choices: _Choices
    ) -> tuple[list[Offer], Allowance] | None:
        """A task on several nodes gets all that it lacks, or none."""
        domains = defaultdict[object, dict[int, Offer]](dict)
        for slot, terms in self._open_offers(job, choices):
            domains[terms.domain][slot.node.id] = slot, terms
        allowances = defaultdict[object, Allowance](self.demand.allowance.copy)
        places = self.demand.allowance.places
        while choices.closed and not (
            (last := self._stopped.get(choices.closed[-1][0].node.id)) and places[last.group_id] > 0
        ):
            if last and form.nodes == 1:
                choices.placeless.add(last.group_id)
            choices.closed.pop()
        for slot, terms in self._seating.with_room(choices.closed):
            entry, chosen = self._stopped.get(slot.node.id), domains[terms.domain]
            if entry and entry.id not in chosen and allowances[terms.domain].take(entry):
                chosen[entry.id] = slot, terms
                if len(chosen) == form.nodes:
                    return list(chosen.values()), allowances[terms.domain]
        return None

    def _fate_without_seat(self, job: scheduling.Job, forms: dict[Shape, _Choices]) -> Fate:
        offers = (some[0] for choices in forms.values() for some in choices.by_node.values())
        if (offer := next(offers, None)) and not self._seating.is_within_limits(job, [offer]):
            return Fate.LIMITED
        self.demand.crowded_out.update(*(choices.placeless for choices in forms.values()))
        return Fate.UNSEATED

    def _open_for(self, backlog: Backlog, chosen: list[Offer], allowance: Allowance | None) -> None:
        if allowance:
            allowance.put_to_work()
            self.demand.allowance = allowance
        for slot, _ in chosen:
            self.demand.awaited.add(slot.node.id)
            if entry := self._stopped.pop(slot.node.id, None):
                self.demand.starts[entry] = backlog
                self._open.append(entry.id)
                if entry.group_id in self._personal:
                    self._opened_for[entry.id] = backlog.job.owner
