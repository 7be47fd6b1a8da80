"""Reading and writing mirrored jobs' attempts, and the claims of those that run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from django.db.models import Q

from gridconsole.bridge_protocol import Place
from gridconsole.bridges import node_mirror, rows
from gridconsole.bridges.models import Bridge
from gridconsole.bridges.task_book import Latest
from gridconsole.jobs.models import Attempt, Claim, IdBlock, Job
from gridconsole.pools.models import Node

_COLUMNS = ("task_index", "number", "state", "current", "started_at", "ended_at", "reason", "id", "output_paths")
_MOST_RANGES = 40
_NO_USAGE = {"exit_code": None, "cpu_s": None, "peak_memory_mb": None}


def read_latest(wanted: Mapping[int, list[range] | None]) -> dict[int, list[Latest]]:
    """By job id: of these tasks, or with None, of all."""
    conditions = [Q(job__in=[job_id for job_id, runs in wanted.items() if runs is None])]
    conditions += [Q(_among(runs), job=job_id) for job_id, runs in wanted.items() if runs]
    found = defaultdict[int, dict[int, Latest]](dict)
    for condition in conditions:
        for job_id, *values, paths in Attempt.objects.filter(condition).values_list("job_id", *_COLUMNS):
            latest = Latest(*values)
            latest.has_paths = bool(paths)
            if latest.number > getattr(found[job_id].get(latest.index), "number", 0):
                found[job_id][latest.index] = latest
    return {job_id: list(each.values()) for job_id, each in found.items()}


def _among(runs: list[range]) -> Q:
    wide = [run for run in runs if len(run) > 1]
    if len(wide) > _MOST_RANGES or len(runs) > 900:
        return Q(task_index__range=(runs[0].start, runs[-1].stop - 1))
    condition = Q(task_index__in=[run.start for run in runs if len(run) == 1])
    for run in wide:
        condition |= Q(task_index__range=(run.start, run.stop - 1))
    return condition


class AttemptWriter:
    def __init__(self, bridge: Bridge, changed: Sequence[tuple[int, Latest]], now: datetime) -> None:
        """Each with its job's id."""
        self._bridge, self._changed = bridge, changed
        names = {place.node for _, each in changed if each.run for place in each.run.places}
        self._node_ids = node_mirror.node_ids(bridge.pool, names, now) if names else {}
        self._names = dict(Node.objects.filter(id__in=self._node_ids.values()).values_list("id", "name"))
        new = Job.objects.filter(id__in={job_id for job_id, each in changed if each.id is None})
        self._accounts = dict(new.values_list("id", "account").order_by())
        self._claims: list[rows.Row] = []
        self._free_gpus: dict[int, list[str]] = {}

    def _next_id(self) -> int:
        bridge = self._bridge
        if bridge.next_id >= bridge.ids_stop:
            block = IdBlock.reserve()
            bridge.next_id, bridge.ids_stop = block.start, block.stop
        bridge.next_id += 1
        return bridge.next_id - 1

    def write(self) -> None:
        """An attempt stops being current before its successor is inserted, as the constraint demands."""
        stored = [(job_id, each) for job_id, each in self._changed if each.id is not None]
        held = Attempt.objects.filter(id__in=[each.id for _, each in stored], claim_id__isnull=False)
        released = list(held.values_list("claim_id", flat=True))
        if released:
            jobs = {job_id for job_id, _ in stored}
            Claim.objects.filter(Q(id__in=released) | Q(lead_id__in=released), job__in=jobs).delete()
        stored.sort(key=lambda pair: pair[1].current)
        for is_current in (False, True):
            rows.update(Attempt, [(it.id or 0, self._row(job, it)) for job, it in stored if it.current is is_current])
        new = [self._new_row(job_id, each) for job_id, each in self._changed if each.id is None]
        rows.insert(Attempt, new)
        rows.insert(Claim, self._claims)
        Bridge.objects.filter(pk=self._bridge.pk).update(next_id=self._bridge.next_id, ids_stop=self._bridge.ids_stop)

    def _new_row(self, job_id: int, latest: Latest) -> rows.Row:
        identity = {"id": self._next_id(), "job_id": job_id, "task_index": latest.index, "number": latest.number}
        return {
            **identity,
            **_NO_USAGE,
            "account": self._accounts[job_id],
            "output_paths": None,
            **self._row(job_id, latest),
        }

    def _row(self, job_id: int, latest: Latest) -> rows.Row:
        row = {name: getattr(latest, name) for name in ("state", "current", "started_at", "ended_at", "reason")}
        row["claim_id"] = None
        if not (run := latest.run):
            return row
        claims = list(self._claims_for(job_id, latest)) if latest.state == "running" else []
        self._claims += claims
        first, ids = run.places[0], [self._node_ids[place.node] for place in run.places]
        row |= {
            "claim_id": claims[0]["id"] if claims else None,
            "node_id": ids[0],
            "node_names": ",".join(self._names[each] for each in ids) if ids[1:] else "",
            "cpus": first.cpus,
            "memory_mb": first.memory_mb,
            "gpu_uuids": ",".join(first.gpu_uuids),
            **{name: value for name in _NO_USAGE if (value := getattr(run, name)) is not None},
        }
        if any(run.output) and not (run.output_is_guessed and latest.has_paths):
            row["output_paths"] = list(run.output)
        return row

    def _claims_for(self, job_id: int, latest: Latest) -> Iterator[rows.Row]:
        assert latest.run
        places = latest.run.places
        ids = [self._next_id() for _ in places]
        for position, place in enumerate(places):
            yield {
                "id": ids[position],
                "job_id": job_id,
                "node_id": self._node_ids[place.node],
                "cpus": place.cpus,
                "memory_mb": place.memory_mb,
                "gpus": place.gpus,
                "gpu_uuids": ",".join(place.gpu_uuids or self._some_gpus(place)),
                "since": latest.started_at,
                "lead_id": ids[0] if ids[1:] else None,
                "position": position,
            }

    def _some_gpus(self, place: Place) -> list[str]:
        """Where the scheduler says only how many, the first that are free stand for them."""
        if not place.gpus:
            return []
        if (node_id := self._node_ids[place.node]) not in self._free_gpus:
            held = ",".join(Claim.objects.filter(node=node_id).values_list("gpu_uuids", flat=True)).split(",")
            devices = Node.objects.values_list("devices", flat=True).get(id=node_id)
            self._free_gpus[node_id] = [each["uuid"] for each in devices if each["uuid"] not in held]
        free = self._free_gpus[node_id]
        taken, free[:] = free[: place.gpus], free[place.gpus :]
        return taken
