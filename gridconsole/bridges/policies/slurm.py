"""Queues, as Slurm's partitions and their QOS."""

import functools
import time
from collections.abc import Iterator

from gridconsole import bridge_protocol as wire
from gridconsole import classad
from gridconsole.bridges.models import Bridge
from gridconsole.bridges.policies import reservations
from gridconsole.bridges.policies.review import Difference, Review, native_only
from gridconsole.policy.document import MAX_ENTRIES, PolicyDocument, Queue
from gridconsole.pools.selection import fold
from gridconsole.scheduler.ads import node_ad
from gridconsole.scheduler.findings import Lint
from gridconsole.ui.inputs import MAX_DURATION_S
from gridconsole.ui.refusals import Refusal

_INSTEAD = {
    "start": "Choose each queue's nodes instead.",
    "rank": "",
    "groups": "",
    "scavenging": "",
    "reservations": "The nearest there is MaxCPUsPerNode, on a partition for CPU jobs.",
    "caps": "Set MaxTRESPerUser on a QOS.",
    "resources": "Set Licenses in slurm.conf.",
    "shares": "Set each account's Fairshare with sacctmgr.",
    "order": "",
    "patience_s": "",
    "half_life_s": "Set PriorityDecayHalfLife in slurm.conf.",
    "overflow_pool": "",
}
_LIMITS = {
    "min_cpus": "MinTRESPerJob",
    "max_cpus": "MaxTRESPerJob",
    "max_running_per_user": "MaxJobsPerUser",
    "max_queued_per_user": "MaxSubmitJobsPerUser",
}
_ADVICE = (
    "What is applied to a partition is lost when Slurm next reads slurm.conf. To make it last, put these settings on "
    "the partitions' lines there, and keep the others that those lines have. A QOS's limits are in Slurm's database, "
    "and last."
)


def _members_of(name: str) -> str:
    return f"stringListMember({classad.literal(name)}, Partitions)"


def _as_queue(partition: wire.Partition) -> Queue | None:
    """None for one that the queue forms cannot hold, which is then left alone."""
    limits = partition.limits or wire.Limits("")
    longest_s = min(partition.max_time_s or 0, MAX_DURATION_S)
    try:
        return Queue.checked(
            name=partition.name,
            nodes=_members_of(partition.name),
            projects=list(partition.accounts),
            max_time_s=longest_s or None,
            default_time_s=min(partition.default_time_s or 0, longest_s or MAX_DURATION_S) or None,
            exclusive=partition.exclusive,
            priority=min(1000, partition.priority_tier - 1),
            open=partition.state in ("UP", "DOWN"),
            **{field: getattr(limits, field) or None for field in _LIMITS},
        )
    except Refusal:
        return None


def queues_in(bridge: Bridge) -> list[Queue]:
    readable = {each.name.lower(): each for each in map(_as_queue, bridge.settings.partitions) if each}
    return list(readable.values())[:MAX_ENTRIES]


def unsupported(bridge: Bridge, document: PolicyDocument) -> Iterator[Lint]:
    yield from native_only(document, "Slurm", _INSTEAD)
    for index, queue in enumerate(document.queues):
        for field, text in _unsupported_in(queue, bridge.settings):
            yield Lint(f"queues.{index}.{field}", f"Queue “{queue.name}”: {text}")


def _unsupported_in(queue: Queue, settings: wire.Settings) -> Iterator[tuple[str, str]]:
    blank, limited = Queue(name="blank"), [field for field in _LIMITS if getattr(queue, field)]
    if queue.users:
        yield "users", "Slurm is not given a list of users. Its partitions admit accounts, which are projects here."
    if (queue.units_per_core_hour, queue.units_per_gpu_hour) != (blank.units_per_core_hour, blank.units_per_gpu_hour):
        yield "units_per_core_hour", "Slurm is not given rates. Set TRESBillingWeights in slurm.conf."
    if queue.priority < -1:
        yield "priority", "Slurm has no priority below -1, which it is given."
    if limited and not settings.has_limits:
        yield limited[0], "limits on cores and on each user need a QOS, and so accounting, which this Slurm lacks."
    elif limited and not settings.enforces_limits:
        yield limited[0], "Slurm stores its limits, but ignores them until AccountingStorageEnforce includes limits."
    elif queue.max_queued_per_user:
        yield "max_queued_per_user", "Slurm counts running jobs too, against the limit on waiting ones."


def _span(seconds: int | None, none: str) -> str:
    """Slurm counts whole minutes."""
    hours, minutes = divmod(-(-(seconds or 0) // 60), 60)
    return f"{f'{hours // 24}-' if hours >= 24 else ''}{hours % 24:02}:{minutes:02}:00" if seconds else none


def _settings(queue: Queue, nodes: list[str]) -> dict[str, str]:
    return {
        "Nodes": fold(nodes),
        "MaxTime": _span(queue.max_time_s, "UNLIMITED"),
        "DefaultTime": _span(queue.default_time_s, "NONE"),
        "OverSubscribe": "EXCLUSIVE" if queue.exclusive else "NO",
        "PriorityTier": str(max(0, queue.priority + 1)),
        "AllowAccounts": ",".join(sorted(each.lower() for each in queue.projects)) or "ALL",
        "State": "UP" if queue.open else "DRAIN",
    }


def _limits(queue: Queue | None) -> dict[str, str]:
    """-1 clears one."""
    amounts = {field: getattr(queue, field, None) or -1 for field in _LIMITS}
    return {_LIMITS[field]: f"{'cpu=' * field.endswith('cpus')}{amount}" for field, amount in amounts.items()}


def _shown(value: str) -> str:
    return "none" if not value or value.removeprefix("cpu=") == "-1" else value


def _as_it_is(partition: wire.Partition | None, changing: dict[str, str]) -> dict[str, str]:
    """A queue tells fewer values of these apart than Slurm does. NONE leaves a setting out of the line."""
    if partition is None:
        return {}
    own = {"State": partition.state, "PriorityTier": str(partition.priority_tier)}
    own |= {} if partition.exclusive else {"OverSubscribe": "NONE"}
    return {setting: value for setting, value in own.items() if setting not in changing}


class _Comparison:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._settings = bridge, bridge.settings
        self.review = Review("partitions.conf", "", _ADVICE)
        self._queues = {each.name.lower(): each for each in queues_in(bridge)}
        self._partitions = {each.name: each for each in self._settings.partitions}
        self._listed = bridge.pool.nodes.filter(retired_at=None)

    @functools.cached_property
    def _members(self) -> list[tuple[str, list[str]]]:
        listed = self._listed.values_list("outside_name", "agent_attributes__Partitions")
        return [(name, (text or "").strip('"').split(",")) for name, text in listed]

    @functools.cached_property
    def _ads(self) -> list[tuple[str, classad.Ad]]:
        return [(node.outside_name, node_ad(node.for_scheduler())) for node in self._listed]

    def _nodes_of(self, queue: Queue) -> list[str]:
        if queue.nodes == _members_of(queue.name):
            return [name for name, partitions in self._members if queue.name in partitions]
        wanted, now = classad.parse(queue.nodes), time.time()
        return [name for name, ad in self._ads if classad.is_true(wanted.evaluate(ad, now=now))]

    def take(self, queue: Queue) -> None:
        there = self._queues.pop(queue.name.lower(), None)
        name = there.name if there else queue.name
        partition, wanted = self._partitions.get(name), _settings(queue, self._nodes_of(queue))
        now = _settings(there, self._nodes_of(there)) if there else {}
        qos = partition.limits.name if partition and partition.limits else ""
        old_limits, new_limits = _limits(there), _limits(queue if self._settings.has_limits else None)
        limits = {setting: value for setting, value in new_limits.items() if value != old_limits[setting]}
        if limits and not qos:
            qos = wanted["QoS"] = f"gridconsole_{name.lower()}"
            limits = new_limits  # It may be left from before, with other limits.
        settings = {setting: value for setting, value in wanted.items() if value != now.get(setting)}
        self._write(name, wanted | _as_it_is(partition, settings) | ({"QoS": qos} if qos else {}), partition)
        before = now | old_limits
        self.review.differences += [
            Difference(
                f"{'QOS ' + qos if setting in limits else 'Partition ' + name}",
                setting,
                _shown(before.get(setting, "")),
                _shown(value),
            )
            for setting, value in (settings | limits).items()
            if value != before.get(setting)
        ]
        if settings or limits:
            order = wire.SetPartition(0, name, settings, partition is None, qos, limits)
            self.review.changes.append((f"{'Change' if partition else 'Make'} partition {name}", order))
        sharing = [
            it.name for it in self._partitions.values() if it.limits and it.limits.name == qos and it.name != name
        ]
        if limits and sharing:
            self.review.remarks.append(f"QOS {qos} is also that of {', '.join(sharing)}, whose limits change with it.")

    def _write(self, name: str, settings: dict[str, str], partition: wire.Partition | None) -> None:
        lasting = {key: value for key, value in settings.items() if value != "NONE"}
        lasting |= {"Nodes": lasting["Nodes"] or '""'} | (
            {"Default": "YES"} if partition and partition.is_default else {}
        )
        self.review.configuration += f"PartitionName={name} {' '.join(map('='.join, lasting.items()))}\n"

    def remove_the_rest(self) -> None:
        for queue in self._queues.values():
            self.review.differences.append(Difference(f"Partition {queue.name}", "Exists", "yes", "no"))
            self.review.changes.append((f"Remove partition {queue.name}", wire.RemovePartition(0, queue.name)))
            self.review.configuration += f"# Remove the line of partition {queue.name}.\n"


def review(bridge: Bridge, document: PolicyDocument) -> Review:
    comparison = _Comparison(bridge)
    for queue in document.queues:
        comparison.take(queue)
    if document.queues:  # A policy without any says nothing of them.
        comparison.remove_the_rest()
    for difference, change in reservations.differences(bridge):
        comparison.review.differences.append(difference)
        comparison.review.changes.append(change)
    return comparison.review
