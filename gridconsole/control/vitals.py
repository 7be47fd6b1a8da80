"""Acting on what agents report of their machines' health: GPUs, checks, power and benchmarks."""

from functools import partial

from msgspec.structs import replace

from gridconsole.accounts import audit
from gridconsole.control import claims
from gridconsole.control.model import LiveNode
from gridconsole.control.state import PoolState
from gridconsole.formats.text import one_line
from gridconsole.health import judging
from gridconsole.jobs.overflow import CONSOLE
from gridconsole.pools.gpu_status import GpuStatus
from gridconsole.pools.models import Node
from gridconsole.protocol import Benchmark, Health, Scores

# What a new task is expected to add to a measured node, until the measurement shows it.
_CORE_W = 5.0
_GPU_W = 250.0  # Unless the card gives its limit.


def take(state: PoolState, node: LiveNode, health: Health) -> None:
    allocated_since = {uuid: claim.booking.since for claim in node.open_claims for uuid in claim.booking.gpus}
    statuses = judging.judge_node(node.gpu_statuses, node.gpus, health.gpus, allocated_since, state.now)
    # Also one that was called off too late, or the agent would give the same scores to the next request.
    if (scores := health.scores) and scores.request == max(node.benchmark_request, node.benchmark_answered + 1):
        _take_scores(state, node, scores)
        by_uuid = {each.uuid: each for each in scores.gpus}
        statuses = [judging.with_score(each, by_uuid.get(each.gpu.uuid), state.now) for each in statuses]
    _set_statuses(state, node, statuses)

    was_failing = node.failing_check
    node.checks = [replace(each, name=one_line(each.name), text=one_line(each.text)) for each in health.checks]
    if bool(node.failing_check) != bool(was_failing):
        _changed(state, node)
        _record(state, node, "stopped using" if node.failing_check else "went back to using", node.failing_check)
    _take_power(state, node, health)
    if node.is_benchmarking and not node.open_claims:
        testable = [each.gpu.uuid for each in node.gpu_statuses if _may_be_tested(each)]
        state.batch.errands[node, Benchmark] = Benchmark(node.benchmark_request, testable)


def _may_be_tested(status: GpuStatus) -> bool:
    """One that is out only until an operator returns it is tested, since that helps them to decide."""
    return not status.is_used_outside and all(each.is_latched for each in status.faults if each.is_sick)


def _take_power(state: PoolState, node: LiveNode, health: Health) -> None:
    metered = [each.reading for each in node.gpu_statuses if each.reading and each.reading.power_w is not None]
    parts = [each for each in (health.cpu_power_w, *(reading.power_w for reading in metered)) if each is not None]
    node.cpu_power_w = health.cpu_power_w
    node.power = node.power._replace(
        measured_w=sum(parts) if parts else None,
        measured_at=state.now,
        per_core_w=0.0 if health.cpu_power_w is None else _CORE_W,
        per_gpu_w=max((max(0.0, (each.power_limit_w or _GPU_W) - (each.power_w or 0)) for each in metered), default=0),
    )
    state.scheduler.power_measured(node)


def _take_scores(state: PoolState, node: LiveNode, scores: Scores) -> None:
    offered = {gpu.uuid for gpu in node.gpus}
    gpus = [replace(each, note=one_line(each.note)) for each in scores.gpus if each.uuid in offered]
    node.scores = replace(scores, at=state.now, note=one_line(scores.note), gpus=gpus)
    node.benchmark_answered = scores.request
    _changed(state, node)


def benchmark_if_new(state: PoolState, node: LiveNode) -> None:
    if state.benchmarks_on_join and node.can_benchmark:
        node.benchmark_request = max(node.benchmark_request, node.benchmark_answered + 1)
        row = Node.objects.filter(id=node.id)
        state.batch.writes.append(partial(row.update, benchmark_request=node.benchmark_request))


def take_out_gpu(state: PoolState, node: LiveNode, uuid: str, reason: str) -> None:
    statuses = [
        judging.taken_out(each, reason, state.now) if each.gpu.uuid == uuid else each for each in node.gpu_statuses
    ]
    _set_statuses(state, node, statuses)


def return_gpu(state: PoolState, node: LiveNode, uuid: str) -> None:
    kept = [each for each in node.gpu_statuses if not (each.is_missing and each.gpu.uuid == uuid)]
    _set_statuses(state, node, [judging.returned(each, state.now) if each.gpu.uuid == uuid else each for each in kept])


def _set_statuses(state: PoolState, node: LiveNode, statuses: list[GpuStatus]) -> None:
    before, node.gpu_statuses = node.gpu_statuses, statuses
    if _standing(before) == _standing(statuses):
        return
    _changed(state, node)
    were_sick = {each.gpu.uuid for each in before if each.is_sick}
    for status in (each for each in statuses if each.is_sick):
        if status.gpu.uuid not in were_sick and status.breakdown:
            _record(state, node, "took out a GPU of", f"{status.gpu.uuid}: {status.breakdown}")
        reason = f"Evicted because its GPU on node {node.name} was taken out. {status.why_sick}"
        for claim in [each for each in node.open_claims if status.gpu.uuid in each.booking.gpus]:
            claims.evict(state, claim, reason)


def _standing(statuses: list[GpuStatus]) -> list[object]:
    return [(each.gpu.uuid, each.faults, each.is_used_outside) for each in statuses]


def _changed(state: PoolState, node: LiveNode) -> None:
    state.batch.nodes.add(node)
    state.node_changed(node)


def _record(state: PoolState, node: LiveNode, action: str, detail: str) -> None:
    state.batch.writes.append(partial(audit.record, CONSOLE, action, "node", node.name, detail))
