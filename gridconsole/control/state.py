"""One pool in memory, read from the database when a controller takes it over."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime

from gridconsole import batches
from gridconsole.control import loading, scavenging
from gridconsole.control.aside import Aside
from gridconsole.control.batch import Batch
from gridconsole.control.model import LiveAttempt, LiveClaim, LiveGang, LiveJob, LiveNode
from gridconsole.control.parking import Standing
from gridconsole.control.suspects import POLICY
from gridconsole.formats.attributes import overlaid
from gridconsole.jobs.estimates import run_times
from gridconsole.jobs.models import Attempt, Claim, IdBlock, Job
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.scores import score_attributes
from gridconsole.protocol import Command
from gridconsole.rows import at_once
from gridconsole.scheduler import model as scheduling
from gridconsole.scheduler.core import Scheduler
from gridconsole.scheduler.ranges import History

FIRST_AVOIDED_S = 60.0  # How long a job keeps off a node that could not start it. It doubles with each loss.
_JOBS_BETWEEN_RENEWALS = 10_000  # Reading a large pool can take longer than its lease.


class PoolState:
    def __init__(self, pool_id: int, now: float, keep_lease: Callable[[], None]) -> None:
        self.pool_id = pool_id
        self.now = now
        self.scheduler = Scheduler(time.perf_counter)
        self.aside = Aside(pool_id)
        self.scheduler.follow(self.aside.policy(now))
        self.kept: set[LiveNode] = set()
        self.moving: set[LiveNode] = set()
        self.pardoned: set[LiveNode] = set()  # Let out of quarantine by an operator, retired or gone to another pool.
        self.came_quarantined: dict[LiveNode, str] = {}  # With the reason, which another controller gave.
        self.benchmarks_on_join = False
        self.jobs: dict[int, LiveJob] = {}
        self.nodes: dict[int, LiveNode] = {}
        self.claims: dict[int, LiveClaim] = {}
        self.batch = Batch()
        self.projects_changed = True
        self.to_review: dict[LiveClaim, None] = {}
        self.to_unblock: dict[int, None] = {}  # Jobs whose waits may have ended.
        self.with_periodic: set[int] = set()
        self.avoiding_until: dict[int, float] = {}  # By job.
        # Heartbeats that only bring fresh usage do not earn a transaction; they ride along with the next one.
        self.heard_from: set[LiveNode] = set()
        self._ids: Iterator[int] = iter(())
        self.reread_pool()
        # In a bridged pool it only hears from agents that monitor, each of which it reads when that first speaks.
        if not Pool.objects.filter(id=pool_id, kind=Pool.Kind.NATIVE).exists():
            return
        self._load_nodes()
        unfinished = sorted(
            each for (each,) in at_once(Job.objects.filter(pool=pool_id, finished_at=None).values_list("id"))
        )
        for job_ids in batches.of(unfinished, _JOBS_BETWEEN_RENEWALS):
            keep_lease()
            self.fetch_jobs(job_ids)
        for ran in run_times(pool_id):
            self.scheduler.task_ran(*ran)
        self._load_claims()
        self.next_id()  # Reserves a block now, off the first job's path.

    def next_id(self) -> int:
        while (number := next(self._ids, None)) is None:
            self._ids = iter(IdBlock.reserve())
        return number

    def reread_pool(self) -> None:
        if pool := Pool.objects.filter(id=self.pool_id).first():
            self.benchmarks_on_join = pool.benchmark_on_join
            self.scheduler.limit_power(pool.power_budget_w)

    def reread_policy(self) -> None:
        if self.aside.has_policy:
            self.aside.put_back(POLICY, self.batch)
        self.scheduler.follow(self.aside.policy(self.now))
        self.to_review.update(dict.fromkeys(self.claims.values()))
        for node in self.nodes.values():
            self.review_scavenging(node)

    def command(self, node: LiveNode, command: Command) -> None:
        self.batch.commands[node].append(command)

    def job_changed(self, job: LiveJob) -> None:
        job.paused = job.is_held or job.is_cancelled or job.id in self.aside.jobs
        self.batch.jobs.add(job)
        self.scheduler.job_changed(job)

    def node_changed(self, node: LiveNode) -> None:
        node.admins_only = node.admins_only_if_shared and bool(node.facts and node.facts.shared_account)
        node.attributes = overlaid(
            score_attributes(node.scores) | (node.facts.attributes if node.facts else {}), node.labels
        )
        self._has_new_scavenging(node)
        node.accepting = node.is_in_service
        node.withheld_gpus = frozenset(each.gpu.uuid for each in node.gpu_statuses if each.is_withheld)
        self.scheduler.node_changed(node)
        self.to_review.update(dict.fromkeys(node.open_claims))

    def review_scavenging(self, node: LiveNode) -> None:
        if self._has_new_scavenging(node):
            self.node_changed(node)

    def _has_new_scavenging(self, node: LiveNode) -> bool:
        """While the policy or the node is set aside, its agent keeps the rule that it has."""
        is_known = not (self.aside.has_policy or node.id in self.aside.nodes)
        return is_known and scavenging.review(node, self.scheduler.policy, self.batch, self.now)

    def take_node(self, row: Node) -> LiveNode:
        """Takes in what services may have changed about the node."""
        self.aside.blank_node(row, self.batch)
        if row.id not in self.nodes:
            self.nodes[row.id] = _live_node(row, self.now)
            if row.quarantined:
                self.came_quarantined[self.nodes[row.id]] = row.quarantine_reason
        node = self.nodes[row.id]
        if row.kept_for_job_id and node.kept_for is None:
            node.kept_for = row.kept_for_job_id
            self.kept.add(node)
        node.labels, node.is_elastic, node.only_for = row.labels, row.is_elastic, row.only_for
        node.credential_digest, node.is_held_back = row.credential_digest, row.draining or row.stopped
        if node.quarantined and not row.quarantined:
            self.pardoned.add(node)
        node.quarantined, node.benchmark_request = row.quarantined, row.benchmark_request
        node.power = node.power._replace(idle_w=row.idle_power_w, busy_w=row.busy_power_w)
        node.moving_to, node.epoch_offset = row.moving_to_id, row.epoch_offset
        (self.moving.add if node.moving_to else self.moving.discard)(node)
        node.is_console_host = row.is_console_host
        node.admins_only_if_shared = row.is_console_host and not row.open_to_all
        self.node_changed(node)
        return node

    def forget_node(self, node: LiveNode) -> None:
        """It holds no claim, and is another pool's."""
        del self.nodes[node.id]
        self.moving.discard(node)
        self.kept.discard(node)
        self.pardoned.add(node)
        self.came_quarantined.pop(node, None)
        self.scheduler.node_left(node)

    def add_claim(self, claim: LiveClaim) -> None:
        self.claims[claim.id] = claim
        claim.job.open_claims.add(claim)
        claim.node.open_claims.add(claim)

    def fetch_jobs(self, job_ids: Collection[int]) -> None:
        """New jobs and finished ones are not in memory until something is asked of them."""
        missing = [job_id for job_id in job_ids if job_id not in self.jobs]
        for job in loading.live_jobs(missing, self.aside.jobs, self.now):
            self.jobs[job.id] = job
            job.paused |= job.id in self.aside.jobs
            if job.parking and job.parking.counts[Standing.BLOCKED]:
                self.to_unblock[job.id] = None
            if job.request.avoids:
                self.avoiding_until[job.id] = self.now + FIRST_AVOIDED_S
            if job.periodic:
                self.with_periodic.add(job.id)
            self.scheduler.job_changed(job)

    def _load_nodes(self) -> None:
        """Time without a controller is no node's silence, but one that fell silent before the rest still did so."""
        rows = list(Node.objects.filter(pool=self.pool_id))
        latest = max((_seconds(row.last_seen_at) or 0.0 for row in rows), default=0.0)
        for row in rows:
            node = self.take_node(row)
            if not row.online:
                node.heard_at -= latest - (_seconds(row.last_seen_at) or 0.0)

    def _load_claims(self) -> None:
        rows = Claim.objects.filter(node__pool=self.pool_id)
        gangs = defaultdict(list)
        for row in rows.order_by("position"):
            job, node = self.jobs[row.job_id], self.nodes[row.node_id]
            booking = row.for_scheduler(job, node)
            booking.eviction = row.eviction
            # Why the last controller may have wanted its tasks back is not on record, so all of them are.
            self.add_claim(LiveClaim(row.id, job, node, booking, self.now, retired=True))
            if row.lead_id is not None:
                gangs[row.lead_id].append(self.claims[row.id])
        for claims in gangs.values():
            scheduling.join(each.booking for each in claims)
        for claim in self.claims.values():
            self.scheduler.book(claim.booking)
        attempts = Attempt.objects.filter(claim_id__isnull=False, claim_id__in=rows.values("id"))
        for each in sorted(attempts, key=lambda attempt: attempt.id):
            claim = self.claims[each.claim_id or 0]
            history = History(each.number - 1, each.earlier_failures, each.earlier_losses)
            started_at = _seconds(each.started_at)
            claim.attempts[each.id] = LiveAttempt(
                each.id, claim, each.task_index, history, claim.booking.since, started_at, each.account, each.note
            )
            claim.attempts[each.id].suspension = each.suspension
            claim.job.running += started_at is not None
        for claims in gangs.values():
            LiveGang(claims).give_members_their_parts()


def _live_node(row: Node, now: float) -> LiveNode:
    """With what the last controller knew of it, which counts until its agent is heard from."""
    if row.outside_name:  # The GPUs that its scheduler lists are not an agent's, and cannot go missing from it.
        row.devices = []
    return LiveNode(
        row.id,
        row.name,
        row.cpus,
        row.memory_mb,
        tuple(each.gpu for each in row.gpu_statuses if not each.is_missing),
        online=row.online,
        power=scheduling.Power(measured_w=None if row.busy_power_w is not None else row.power_w, measured_at=now),
        heard_at=now,
        incarnation=row.incarnation,
        is_mirrored=bool(row.outside_name),
        busy_at=_seconds(row.busy_at),
        gpu_statuses=row.gpu_statuses,
        checks=row.check_results,
        cpu_power_w=row.cpu_power_w,
        scores=row.last_scores,
        benchmark_answered=row.benchmark_answered,
        rule_name=row.scavenging_rule,
        refusal=row.owner_refusal,
    )


def _seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
