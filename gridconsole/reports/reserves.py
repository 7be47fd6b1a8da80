"""What rules and bookings keep idle on each node, worked out as for a node's page, but only for nodes that changed."""

from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from django.db.models import TextField
from django.db.models.functions import Cast

from gridconsole.jobs.snapshot import survey_of_nodes
from gridconsole.policy.current import policy_of
from gridconsole.policy.models import BookedPart
from gridconsole.pools.models import Node, Pool
from gridconsole.rows import at_once
from gridconsole.scheduler.showing import slot_states

# A rule may choose its nodes by the clock or by their load, so each answer is also renewed this often.
_RENEW_EVERY_S = 300
_NODES_AT_A_TIME = 500
_DESCRIBED_BY = ("labels", "agent_attributes", "joined_at")


class Reserve(NamedTuple):
    cpus: int = 0
    gpus: int = 0  # Booked, and held by no claim.


class Vacancy(NamedTuple):
    """Of a node that is taking work."""

    has_free_gpu: bool
    mark: Hashable  # It changes whenever the node's size, its claims or its withheld GPUs do.


_known: dict[int, dict[int, tuple[Hashable, Reserve]]] = {}


def reserves(pool: Pool, vacancies: Mapping[int, Vacancy], now: float) -> dict[int, Reserve]:
    """By node id. A node that is left out has none."""
    policy, booked = policy_of(pool.id), _booked(pool, now)
    has_rules = bool(policy.reservations)
    wanted = {node_id for node_id, each in vacancies.items() if node_id in booked or (has_rules and each.has_free_gpu)}
    if not wanted:
        return {}
    terms = hash(policy.model_dump_json())
    described = at_once(pool.nodes.values_list("id", *(Cast(name, TextField()) for name in _DESCRIBED_BY)))
    marks = {
        node_id: (terms, booked.get(node_id), vacancies[node_id].mark, (now + node_id) // _RENEW_EVERY_S, *texts)
        for node_id, *texts in described
        if node_id in wanted
    }
    known = {node_id: each for node_id, each in _known.get(pool.id, {}).items() if each[0] == marks.get(node_id)}
    stale = sorted(marks.keys() - known.keys())
    for start in range(0, len(stale), _NODES_AT_A_TIME):
        found = _worked_out(pool, stale[start : start + _NODES_AT_A_TIME])
        known |= {node_id: (marks[node_id], reserve) for node_id, reserve in found.items()}
    _known[pool.id] = known
    return {node_id: reserve for node_id, (_, reserve) in known.items()}


def _booked(pool: Pool, now: float) -> dict[int, frozenset[int]]:
    """For each node, the ids of its parts that are booked now."""
    at = datetime.fromtimestamp(now, UTC)
    parts = BookedPart.objects.filter(booking__pool=pool, booking__starts_at__lte=at, booking__ends_at__gt=at)
    booked: dict[int, frozenset[int]] = {}
    for node_id, part_id in at_once(parts.values_list("node_id", "id")):
        booked[node_id] = booked.get(node_id, frozenset()) | {part_id}
    return booked


def _worked_out(pool: Pool, node_ids: list[int]) -> dict[int, Reserve]:
    survey = survey_of_nodes(pool.id, Node.objects.filter(id__in=node_ids))
    found = dict.fromkeys(node_ids, Reserve())
    for slot, state in zip(survey.slots, slot_states(survey), strict=True):
        cpus, gpus = found[slot.node.id]
        idle = set(state.booked_gpu_uuids) - slot.node.load.gpus
        found[slot.node.id] = Reserve(cpus + state.reserved_cpus, gpus + len(idle))
    return found
