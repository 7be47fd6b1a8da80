"""Every node of some pools, shaded and in groups."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from django.db.models import TextField
from django.db.models.functions import Cast

from gridconsole.client.dashboards import Colouring
from gridconsole.formats.attributes import overlaid
from gridconsole.pools.models import Node, NodeQuerySet, Pool
from gridconsole.reports.census import Counted, census
from gridconsole.reports.requests import MapView
from gridconsole.reports.shades import Legend, Shade
from gridconsole.rows import at_once

MOST_GROUPS = 200
_DIGITS = re.compile(r"\d+")


class Spot(NamedTuple):
    name: str
    shade: Shade
    state: str
    allocated_cpus: int
    cpus: int
    allocated_gpus: int
    gpus: int
    gpus_down: int
    value: float | None


class Group(NamedTuple):
    name: str
    nodes: list[Spot]


class PoolMap(NamedTuple):
    groups: list[Group]
    legend: list[tuple[Shade, int]]  # With how many nodes have each.
    attributes: list[str]  # Those that nodes could be grouped by.


# Only what is wanted of a `GpuStatus`, which is several times quicker to read.
class _Reading(msgspec.Struct):
    utilisation_percent: float | None = None
    temperature_c: float | None = None


class _Status(msgspec.Struct):
    reading: _Reading | None = None


def pool_map(pools: Sequence[Pool], view: MapView) -> PoolMap:
    rows = Node.objects.filter(pool__in=pools, credential_digest__isnull=False)
    nodes = [(pool.name, node) for pool in pools for node in census(pool)]
    values = _values(view.colour, [node for _, node in nodes], rows)
    legend, attributes = Legend(view.colour, values.values()), _attributes(rows)
    wanted = view.group.lower()
    groups = defaultdict(list)
    for pool_name, node in sorted(nodes, key=lambda each: _naturally(each[1].name)):
        value = values.get(node.id) if node.online else None
        amounts = node.held.cpus, node.cpus, node.held.gpus, node.gpus, node.gpu_split.down
        spot = Spot(node.name, legend.shade_of(node, value), node.state, *amounts, value and round(value, 1))
        groups[_value_of(wanted, attributes.get(node.id, {})) if wanted else pool_name].append(spot)
    counts = Counter(spot.shade for spots in groups.values() for spot in spots)
    names = {name.lower(): name for each in attributes.values() for name in each}
    return PoolMap(
        _in_order(groups, view.group),
        [(shade, counts[shade]) for shade in legend.shades],
        sorted(names.values(), key=str.lower),
    )


def _values(colouring: Colouring, nodes: list[Counted], rows: NodeQuerySet) -> dict[int, float | None]:
    match colouring:
        case "state":
            return {}
        case "allocation":
            return {node.id: _percent(node, node.held.cpus, node.held.gpus) for node in nodes}
        case "reserved":
            return {node.id: _percent(node, node.cpu_split.reserved, node.gpu_split.reserved) for node in nodes}
        case "load":
            return {node.id: node.cpu_percent for node in nodes}
        case "power":
            return {node.id: node.power_w for node in nodes}
    field, combine = ("utilisation_percent", statistics.fmean) if colouring == "gpu" else ("temperature_c", max)
    decode, found = msgspec.json.Decoder(list[_Status]).decode, dict[int, float | None]()
    for node_id, text in rows.filter(gpus__gt=0).order_by().values_list("id", Cast("gpu_status", TextField())):
        readings = [value for each in decode(text) if (value := getattr(each.reading, field, None)) is not None]
        found[node_id] = combine(readings) if readings else None
    return found


def _percent(node: Counted, cpus: int, gpus: int) -> float | None:
    """The larger of the two shares."""
    if node.monitor_only or not node.cpus:
        return None
    return 100 * max(cpus / node.cpus, gpus / (node.gpus or 1))


def _attributes(rows: NodeQuerySet) -> dict[int, dict[str, str]]:
    """The custom ones, and those of ours that are columns."""
    texts = (Cast(name, TextField()) for name in ("agent_attributes", "labels"))
    found = {}
    for node_id, cpus, gpus, *custom in at_once(rows.values_list("id", "cpus", "gpus", *texts)):
        found[node_id] = overlaid(*map(msgspec.json.decode, custom)) | {"Cpus": str(cpus), "Gpus": str(gpus)}
    return found


def _value_of(wanted: str, attributes: dict[str, str]) -> str | None:
    text = next((text for name, text in attributes.items() if name.lower() == wanted), None)
    return text[1:-1] if text and text.count('"') == 2 and text[0] == text[-1] == '"' else text


def _in_order(groups: dict[str | None, list[Spot]], attribute: str) -> list[Group]:
    without = groups.pop(None, [])
    values = sorted((each for each in groups if each is not None), key=_naturally)
    ordered = [Group(f"{attribute or 'Pool'} {value}", groups[value]) for value in values[:MOST_GROUPS]]
    rest = [spot for value in values[MOST_GROUPS:] for spot in groups[value]]
    ordered += [Group(f"Any other {attribute or 'pool'}", rest), Group(f"No {attribute}", without)]
    return [group for group in ordered if group.nodes]


def _naturally(name: str) -> tuple[str, str]:
    """So that n9 comes before n10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.lower()), name
