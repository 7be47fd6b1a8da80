from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import signed_in
from gridconsole.health import benchmarks, census, gpu_search, services, twins
from gridconsole.health.census import Device, GpuHealth, GpuState
from gridconsole.health.gpu_details import Detailed, detailed
from gridconsole.health.requests import BenchmarkOnJoin, TakeOut, WhichGpu
from gridconsole.health.twins import Entrant
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.services import find_pool, pool_for
from gridconsole.pools.visibility import visible_pools
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["GPUs and benchmarks"])


class ReadingOut(Schema):
    """Null is unknown. The counts are over the card's life."""

    utilisation_percent: float | None
    memory_used_mb: int | None
    temperature_c: float | None
    slowdown_c: float | None
    power_w: float | None
    power_limit_w: float | None
    ecc_corrected: int | None
    ecc_uncorrected: int | None
    retired: int | None = Field(description="Pages retired, or rows remapped.")
    xids: list[int] = Field(description="The codes that its agent has seen lately.")

    @staticmethod
    def resolve_xids(reading: Any) -> list[int]:
        return [each.code for each in reading.xids]


class FaultOut(Schema):
    kind: str
    text: str
    since: datetime
    is_sick: bool = Field(description="It keeps the GPU out of service. Otherwise it is a warning.")
    is_latched: bool = Field(description="It stays until an operator returns the GPU.")


class OutsiderOut(Schema):
    user: str = Field(description="An account on the node. Empty if the agent cannot see it.")
    memory_mb: int | None
    pid: int | None = Field(description="Null except for operators, as is `program`.")
    program: str | None


class GpuOut(Schema):
    node: str
    node_state: Node.State
    pool: str
    number: int | None = Field(description="Null once its agent no longer offers it.")
    uuid: str
    model: str
    memory_mb: int
    simulated: bool
    state: GpuState
    health: GpuHealth
    job_id: int | None
    owner: str | None
    idle_s: float | None = Field(description="How long it has been allocated but idle, once that is long.")
    booking_id: int | None
    booked_for: str | None = Field(description="A user, `project NAME` or `maintenance`.")
    rules: list[str] = Field(description="The reservation rules that keep cores or memory for it.")
    owning_project: str | None
    reading: ReadingOut | None = Field(description="Null unless it is current.")
    faults: list[FaultOut]
    outsiders: list[OutsiderOut] = Field(description="Processes on it that are not the grid's.")
    pending_action: Literal["take-out", "return", "forget"] | None


class ScoreOut(Schema):
    value: float | None
    twins: int = Field(description="How many others it is compared with.")
    median: float | None = Field(description="Theirs.")
    lags: bool


class GpuBenchmarkOut(Schema):
    number: int
    uuid: str
    model: str
    memory_gbps: ScoreOut
    host_gbps: ScoreOut
    tested_mb: int = Field(description="How much of its memory the pattern test covered.")
    wrong_words: int
    note: str


class BenchmarkOut(Schema):
    node: str
    pool: str
    at: datetime
    cpu: ScoreOut
    cpu_all: ScoreOut
    memory_gbps: ScoreOut
    gpus: list[GpuBenchmarkOut]
    note: str = Field(description="Why something was not measured.")
    lag: str = Field(description="Sentences on how it is well below its twins, or empty.")


class BenchmarkingOut(Schema):
    """Each list is of nodes' names."""

    on_join: bool
    running: list[str]
    waiting_for_tasks: list[str]
    waiting_offline: list[str]
    never: list[str] = Field(description="Never benchmarked, and not asked.")
    unable: list[str] = Field(description="Their agents are too old.")


class NodesQuery(Paging):
    pool: str = ""
    q: str = Field("", description="Part of a node's name, or a host range.")


class GpuQuery(NodesQuery):
    state: str = Field("", description=f"One of {', '.join(gpu_search.STATES)}.")
    model: str = Field("", description="Part of its name.")
    owner: str = Field("", description="Of its job, or of a process outside the grid.")
    sort: str = Field("", description=f"One of {', '.join(gpu_search.SORTS)}, with - in front to reverse it.")


class BenchmarkQuery(NodesQuery):
    flagged: bool = Field(False, description="Only those that lag, or have a GPU that failed the pattern test.")


def _pools(viewer: User, name: str) -> list[Pool]:
    return [pool_for(name, viewer)] if name else visible_pools(viewer)


def _gpu_out(row: Detailed) -> dict[str, Any]:
    device, holder, booking = row.device, row.device.holder, row.device.booking
    return {
        **{name: getattr(device, name) for name in ("node_state", "number", "state", "health", "idle_s")},
        **{name: getattr(device.gpu, name) for name in ("uuid", "model", "memory_mb", "simulated")},
        **{name: getattr(row, name) for name in ("rules", "reading", "faults", "pending_action")},
        "node": device.node.name,
        "pool": device.node.pool.name,
        "job_id": holder and holder.job_id,
        "owner": holder and holder.owner,
        "booking_id": booking and booking.id,
        "booked_for": booking and booking.holder,
        "owning_project": row.project or None,
        "outsiders": row.processes,
    }


def _one_gpu(request: HttpRequest, device: Device) -> dict[str, Any]:
    return _gpu_out(detailed(signed_in(request), [device])[0])


def _scores_out(entrant: Entrant) -> dict[str, Any]:
    return {"note": entrant.note, **{each.measure.field: each for each in entrant.scores}}


def _benchmark_out(entrants: list[Entrant]) -> dict[str, Any]:
    machine, *cards = entrants
    gpus = [
        {"number": each.number, "uuid": each.gpu.uuid, "model": each.gpu.model, **_scores_out(each)}
        | {"tested_mb": each.gpu_score.tested_mb, "wrong_words": each.gpu_score.wrong_words}
        for each in cards
        if each.gpu and each.gpu_score
    ]
    named = {"node": machine.node, "pool": machine.pool, "at": machine.at}
    return {**named, **_scores_out(machine), "gpus": gpus, "lag": twins.lag_of(entrants)}


def _benchmarking(pool: Pool) -> dict[str, Any]:
    return {"on_join": pool.benchmark_on_join, **benchmarks.unmeasured([pool])._asdict()}


@router.get("/gpus", response=Page[GpuOut])
def list_gpus(request: HttpRequest, query: Query[GpuQuery]) -> dict[str, Any]:
    """For a pool of more than 1,000 GPUs, the answer may be 10 seconds old."""
    every = census.of_pools(pool.id for pool in _pools(signed_in(request), query.pool))
    wanted = query.model_dump(include={"state", "q", "model", "owner", "sort"})
    found = query.of(gpu_search.search(every, **wanted).devices)
    return found | {"items": list(map(_gpu_out, detailed(signed_in(request), found["items"])))}


@router.post("/nodes/{name}/gpus/take-out", response=GpuOut)
def take_out_gpu(request: HttpRequest, name: str, body: TakeOut) -> dict[str, Any]:
    """Its task is requeued, and it takes no work until it is returned. The rest of the node carries on."""
    return _one_gpu(request, services.take_out(signed_in(request), name, body))


@router.post("/nodes/{name}/gpus/return", response=GpuOut)
def return_gpu(request: HttpRequest, name: str, body: WhichGpu) -> dict[str, Any]:
    """Clears its faults. One that still holds takes it out again."""
    return _one_gpu(request, services.return_to_service(signed_in(request), name, body))


@router.post("/nodes/{name}/gpus/forget", response=GpuOut)
def forget_gpu(request: HttpRequest, name: str, body: WhichGpu) -> dict[str, Any]:
    """Only one that its agent no longer offers."""
    return _one_gpu(request, services.forget(signed_in(request), name, body))


@router.get("/benchmarks", response=Page[BenchmarkOut])
def list_benchmarks(request: HttpRequest, query: Query[BenchmarkQuery]) -> dict[str, Any]:
    """Each node's latest, beside its twins'."""
    results = benchmarks.results(_pools(signed_in(request), query.pool), query.q)
    found = query.of([each for each in results if not query.flagged or any(one.is_flagged for one in each)])
    return found | {"items": list(map(_benchmark_out, found["items"]))}


@router.get("/pools/{name}/benchmarking", response=BenchmarkingOut)
def get_benchmarking(request: HttpRequest, name: str) -> dict[str, Any]:
    return _benchmarking(find_pool(name, signed_in(request)))


@router.patch("/pools/{name}/benchmarking", response=BenchmarkingOut)
def change_benchmarking(request: HttpRequest, name: str, body: BenchmarkOnJoin) -> dict[str, Any]:
    """With `on_join`, a machine that joins, or rejoins after being wiped, is measured before it takes work."""
    return _benchmarking(services.set_benchmark_on_join(signed_in(request), name, body))
