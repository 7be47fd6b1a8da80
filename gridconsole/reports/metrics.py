"""`/metrics`, for Prometheus. Everything is read from the database, so every web process gives the same answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from django.db.models import Count, F, Sum
from django.http import HttpRequest, HttpResponse
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_GET
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from gridconsole.accounts.api import TokenAuth
from gridconsole.accounts.permissions import Action, require
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Alert, Destination, Watch
from gridconsole.jobs.models import IN_LINE, SET_ASIDE
from gridconsole.policy.current import policy_of
from gridconsole.pools.models import Lease, Node, Pool
from gridconsole.pools.visibility import visible_pools
from gridconsole.reports import node_metrics
from gridconsole.reports.node_metrics import MIB, gauge
from gridconsole.reports.samples import figures
from gridconsole.reports.task_totals import totals

_DETAILS = {"nodes": node_metrics.of_nodes, "gpus": node_metrics.of_gpus}
_PARTS = ("pools", *_DETAILS)
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@require_GET
@gzip_page
def serve(request: HttpRequest) -> HttpResponse:
    if not (user := TokenAuth()(request)):
        response = _refusal("Authorization: needs a valid API token, as `Bearer TOKEN`", HTTPStatus.UNAUTHORIZED)
        response["WWW-Authenticate"] = "Bearer"
        return response
    require(user, Action.SEE_QUEUE)
    parts = {part for given in request.GET.getlist("series") for part in given.split(",")} or {"pools"}
    if not parts <= {*_PARTS}:
        return _refusal(f"series: must be some of {', '.join(_PARTS)}", HTTPStatus.UNPROCESSABLE_ENTITY)
    return HttpResponse(generate_latest(_Console(parts, visible_pools(user))), content_type=_TEXT_FORMAT)


def _refusal(text: str, status: int) -> HttpResponse:
    return HttpResponse(f"{text}\n", content_type="text/plain; charset=utf-8", status=status)


class _Console(Collector):
    def __init__(self, parts: set[str], pools: Sequence[Pool]) -> None:
        self._parts, self._pools = parts, pools

    def collect(self) -> Iterator[Metric]:
        if "pools" in self._parts:
            for families in (_nodes, _capacity, _work, _controllers, _alerts):
                yield from families(self._pools)
        for part, details in _DETAILS.items():
            if part in self._parts:
                yield from details(self._pools)


def _counter(name: str, text: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"gridconsole_{name}", text, labels=["pool"])


def _nodes(pools: Sequence[Pool]) -> Iterator[Metric]:
    nodes = gauge("nodes", "Nodes, by state.", "pool", "state")
    rows = Node.objects.with_allocation().with_state()
    counts = Counter(rows.values_list("pool_id", F("standing")))
    for pool in pools:
        for state in Node.State.values:
            nodes.add_metric([pool.name, state], counts[pool.id, state])
    yield nodes


def _capacity(pools: Sequence[Pool]) -> Iterator[Metric]:
    cores = gauge("cores", "Cores, each under one use.", "pool", "use")
    gpus = gauge("gpus", "GPUs, each under one use.", "pool", "use")
    memory = gauge("memory_bytes", "Memory of the nodes that are online.", "pool")
    allocated = gauge("memory_allocated_bytes", "Memory that jobs hold on the nodes that are online.", "pool")
    power = gauge("power_watts", "What the nodes that are online draw, as measured or declared.", "pool")
    budget = gauge("power_budget_watts", "The draw at which nothing new starts.", "pool")
    for pool in pools:
        now = figures(pool)
        for family, split in ((cores, now.cpu_split), (gpus, now.gpu_split)):
            for use, amount in split._asdict().items():
                family.add_metric([pool.name, use], amount)
        for family, value in (
            (memory, now.memory_mb * MIB),
            (allocated, now.allocated_memory_mb * MIB),
            (power, now.power_w),
            (budget, now.power_budget_w),
        ):
            if value is not None:
                family.add_metric([pool.name], value)
    yield from (cores, gpus, memory, allocated, power, budget)


def _work(pools: Sequence[Pool]) -> Iterator[Metric]:
    tasks = gauge("tasks", "Unfinished tasks, by queue and state.", "pool", "queue", "state")
    completed = _counter("tasks_completed", "Tasks that have completed.")
    failed = _counter("attempts_failed", "Attempts at tasks that failed.")
    for pool in pools:
        queues = [each.name for each in policy_of(pool.id).queues] or [""]
        amounts = dict.fromkeys(queues, (0, 0, 0))
        rows = pool.jobs.to_tally().values_list("queue")
        waiting, held = Sum(IN_LINE, default=0), Sum(SET_ASIDE, default=0)
        amounts |= {row[0]: row[1:] for row in rows.annotate(busy=Sum("running"), waits=waiting, holds=held)}
        for queue, counts in amounts.items():
            for state, count in zip(("running", "waiting", "held"), counts, strict=True):
                tasks.add_metric([pool.name, queue, state], count)
        for counter, total in zip((completed, failed), totals(pool), strict=True):
            counter.add_metric([pool.name], total)
    yield from (tasks, completed, failed)


def _controllers(pools: Sequence[Pool]) -> Iterator[Metric]:
    up = gauge("controller_up", "Whether a controller holds the pool's lease.", "pool")
    starts = _counter("controller_starts", "Times that one has taken the lease.")
    leased = set(Lease.objects.held().values_list("pool_id", flat=True))
    epochs = dict(Lease.objects.values_list("pool_id", "epoch"))
    for pool in pools:
        up.add_metric([pool.name], pool.id in leased)
        starts.add_metric([pool.name], epochs.get(pool.id, 0))
    yield from (up, starts)


def _alerts(pools: Sequence[Pool]) -> Iterator[Metric]:
    alerts = gauge("alerts", "Alerts that have not cleared.", "pool", "kind", "severity", "state")
    for state in (Alert.State.OPEN, Alert.State.ACKNOWLEDGED):
        rows = Alert.objects.in_state(state).values_list("pool_id", "kind").annotate(Count("id"))
        counts = {(pool_id, kind): count for pool_id, kind, count in rows}
        for pool_id, name in ((None, ""), *((pool.id, pool.name) for pool in pools)):
            for kind in Kind:
                if kind.can_concern(is_a_pool=pool_id is not None):
                    labels = [name, kind.value, kind.severity.value, state.value]
                    alerts.add_metric(labels, counts.get((pool_id, kind), 0))
    yield alerts
    failing = Destination.failing().count()
    yield GaugeMetricFamily("gridconsole_alert_destinations_failing", "Destinations whose last try failed.", failing)
    if at := Watch.objects.values_list("completed_at", flat=True).first():
        text = "When the console last looked for trouble."
        yield GaugeMetricFamily("gridconsole_alerts_evaluated_timestamp_seconds", text, at.timestamp())
