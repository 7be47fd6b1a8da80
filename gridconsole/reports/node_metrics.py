"""Prometheus series for each node and each GPU. What is unknown is left out, never given as zero."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from gridconsole.health import census
from gridconsole.pools.models import Node, Pool

MIB = 1024**2


class _Reading(NamedTuple):
    name: str
    text: str
    field: str
    factor: float = 1


_OF_ANY_NODE = (
    _Reading("node_up", "Whether the node is reporting.", "online"),
    _Reading("node_cores", "The cores that it offers.", "cpus"),
    _Reading("node_cores_allocated", "The cores that jobs hold on it.", "allocated_cpus"),
    _Reading("node_memory_bytes", "The memory that it offers.", "memory_mb", MIB),
    _Reading("node_memory_allocated_bytes", "The memory that jobs hold on it.", "allocated_memory_mb", MIB),
    _Reading("node_disk_bytes", "The size of its scratch disk.", "disk_mb", MIB),
)
_OF_A_REPORTING_NODE = (
    _Reading("node_cpu_utilisation_ratio", "How busy its cores are.", "cpu_percent", 0.01),
    _Reading("node_memory_used_bytes", "The memory in use on it.", "memory_used_mb", MIB),
    _Reading("node_disk_free_bytes", "The room on its scratch disk.", "disk_free_mb", MIB),
    _Reading("node_power_watts", "What it draws, as measured or declared.", "power_w"),
)
_OF_A_GPU = (
    _Reading("gpu_utilisation_ratio", "How busy the GPU is.", "utilisation_percent", 0.01),
    _Reading("gpu_memory_used_bytes", "The memory in use on it.", "memory_used_mb", MIB),
    _Reading("gpu_temperature_celsius", "Its temperature.", "temperature_c"),
    _Reading("gpu_power_watts", "What it draws.", "power_w"),
)


def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"gridconsole_{name}", text, labels=labels)


def _family(reading: _Reading, sources: list[tuple[dict[str, str], Any]]) -> Metric:
    family = gauge(reading.name, reading.text)
    for labels, source in sources:
        if (value := getattr(source, reading.field)) is not None:
            family.add_sample(family.name, labels, round(value * reading.factor, 4))
    return family


def of_nodes(pools: Sequence[Pool]) -> Iterator[Metric]:
    fields = (each.field for each in (*_OF_ANY_NODE, *_OF_A_REPORTING_NODE))
    members = Node.objects.filter(pool__in=pools, credential_digest__isnull=False).with_allocation().with_state()
    rows = members.order_by("name").values_list("pool__name", "name", "standing", *fields, named=True)
    nodes = [({"pool": row.pool__name, "node": row.name}, row) for row in rows]
    info = gauge("node_info", "Always 1, with the node's state as a label.")
    for labels, row in nodes:
        info.add_sample(info.name, labels | {"state": row.standing}, 1)
    yield info
    yield from (_family(reading, nodes) for reading in _OF_ANY_NODE)
    reporting = [(labels, row) for labels, row in nodes if row.online]
    yield from (_family(reading, reporting) for reading in _OF_A_REPORTING_NODE)


def of_gpus(pools: Sequence[Pool]) -> Iterator[Metric]:
    devices = census.of_pools(pool.id for pool in pools)
    info = gauge("gpu_info", "Always 1, with the GPU's model as a label.")
    is_sick = gauge("gpu_sick", "Whether it has been taken out of service.")
    is_allocated = gauge("gpu_allocated", "Whether a job holds it.")
    readings = []
    # By UUID, since Prometheus refuses a series that appears twice, whatever an agent has claimed.
    for device in {(each.node.id, each.gpu.uuid): each for each in devices}.values():
        labels = {"pool": device.node.pool.name, "node": device.node.name, "uuid": device.gpu.uuid}
        info.add_sample(info.name, labels | {"model": device.gpu.model}, 1)
        is_sick.add_sample(is_sick.name, labels, device.state == "sick")
        is_allocated.add_sample(is_allocated.name, labels, device.holder is not None)
        if device.reading:
            readings.append((labels, device.reading))
    yield from (info, is_sick, is_allocated)
    yield from (_family(reading, readings) for reading in _OF_A_GPU)
