"""`pools.outside.Outside`, for a pool that has a bridge."""

import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from django.utils import timezone

from gridconsole import batches, classad
from gridconsole import bridge_protocol as wire
from gridconsole.accounts.mapping import account_of
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.bridges import explaining, orders, submissions
from gridconsole.bridges.models import Bridge, NodeDetail, Order
from gridconsole.bridges.output import RemoteOutput
from gridconsole.bridges.policies import POLICIES, reservations
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted
from gridconsole.jobs.models import Dependency, Job
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.models import Booking
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.outside import Ability, Freshness
from gridconsole.pools.selection import in_brief
from gridconsole.protocol import StreamName
from gridconsole.scheduler.findings import Explanation, Lint, SlotState
from gridconsole.ui.refusals import Conflict, Forbidden, Refusal

_WITH_CONTROL = {Ability.SUBMIT, Ability.ACT, Ability.READ_OUTPUT, Ability.DRAIN, Ability.CONFIGURE, Ability.BOOK}
_DRAIN_EFFECTS = {
    "slurm": "Running jobs finish, and nothing new starts.",
    "htcondor": "Nothing new starts. HTCondor evicts running jobs once they have had their MaxJobRetirementTime, which "
    "by default is none.",
}
_NODES_PER_ORDER = 500
_JOBS_DELETED_AT_ONCE = 500


class Bridged:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.name = pool.get_kind_display()
        self.drain_effect = _DRAIN_EFFECTS[pool.kind]

    @cached_property
    def bridge(self) -> Bridge:
        found = Bridge.objects.filter(pool=self._pool).first() or Bridge()
        found.pool = self._pool
        return found

    def why_not(self, ability: Ability) -> str:
        pool, bridge = self._pool, self.bridge
        if ability not in _WITH_CONTROL or (ability is Ability.BOOK and pool.kind != "slurm"):
            return f"{self.name} runs pool {pool}, so the console cannot {ability.value} there."
        if not bridge.is_connected:
            return f"Pool {pool} has no bridge connected, so the console cannot {ability.value} there now."
        if bridge.allows_control and bridge.control:
            return ""
        steps = ["its bridge is started with --allow-control"] * (not bridge.allows_control)
        steps += ["an admin switches on control, on the pool's page"] * (not bridge.control)
        return f"Pool {pool} is read-only, so the console cannot {ability.value} there until {' and '.join(steps)}."

    def freshness(self, job: Job | None = None) -> Freshness:
        sources = self._pool.bridge_sources.all()
        sources = sources.filter(name=job.outside_source) if job and job.outside_source else sources
        times = [each.as_of for each in sources if each.as_of]
        if not self.bridge.has_joined:
            troubles = ["No bridge has joined it."]
        elif not self.bridge.is_connected:
            heard_at = self.bridge.heard_at
            silence = heard_at and format_duration_s((timezone.now() - heard_at).total_seconds())
            troubles = [
                f"Its bridge has been silent for {silence}." if silence else "Its bridge has not connected yet."
            ]
        else:
            troubles = [f"{each.title} is stale. {each.trouble}" for each in sources if each.trouble]
            if [each.name for each in sources] == [wire.NODES] and self._pool.kind == "slurm":
                troubles.append("Its jobs have not been read yet.")
        return Freshness(min(times, default=None), troubles)

    def drift(self) -> str:
        if not self.bridge.has_drifted:
            return ""
        differences = counted(self.bridge.difference_count, "setting")
        return f"{self.name} has drifted from the policy and bookings of pool {self._pool}, in {differences}."

    def admit(self, job: Job, waits: Sequence[Dependency], groups: Sequence[dict[str, Any]]) -> None:
        user = job.submitter
        if not (account := account_of(user)):
            problem = f"{user} has no Unix account, and {self.name} runs each job as its user's"
            raise Refusal({"pool": f"{problem}. An admin maps one on the Users page"})
        if account == "root":
            raise Refusal({"pool": f"{user} is mapped to root, and jobs never run as root"})
        if lacks := submissions.lacks(job, waits, groups):
            lead = f"{self.name} has no equivalent of this"
            raise Refusal({field: f"{lead}. {advice}" if advice else lead for field, advice in lacks.items()})
        job.account = account

    def submit(self, job: Job, project: str) -> int:
        details = {
            "project": project,
            "hold": job.state == Job.State.HELD,
            "left_to_script": submissions.left_to_script(job),
        }
        tag, summary = f"gridconsole-{secrets.token_hex(12)}", f"Submit job {job.id} as {job.account}"
        order = Order(pool=self._pool, job=job, tag=tag, details=details, summary=summary, actor=str(job.submitter))
        return orders.post(self._pool, [order])

    def warnings(self, job: Job) -> list[str]:
        found, staged = [], job.staged
        if submissions.left_to_script(job) is not None:
            found.append("Slurm reads this script for itself, so any directive that gridconsole would ignore counts.")
        if (staged.outputs or staged.keep_changed) and (order := job.orders.exclude(tag="").first()):
            # HTCondor sends results to the folder that a job was submitted from.
            usual = job.cwd or (staged.results_to if self._pool.kind == "htcondor" else "")
            own = f"~{job.account}/{wire.folder_of(job.id, order.tag)}"
            place = f"{usual} if the front end has that folder, or else in {own}" if usual else own
            found.append(f"The files that it makes cannot be fetched from here. They stay in {place}.")
        return found

    def act(self, actor: User | str, action: str, job_ids: Sequence[int], indices: str = "") -> int:
        """An operator acts with the bridge's rights, and anyone else with their own account's."""
        account = ""
        is_plain = isinstance(actor, User) and not allowed(actor, Action.MANAGE_JOB, pool_id=self.bridge.pool_id)
        if isinstance(actor, User) and is_plain and not (account := account_of(actor)):
            raise Forbidden(f"{actor} has no Unix account, so {self.name} cannot be asked on their behalf.")
        unsent = orders.call_off_submissions(self.bridge, job_ids) if action == "cancel" and not indices else set()
        ids = [each for each in job_ids if each not in unsent]
        Job.objects.filter(id__in=ids).update(outside_action="cancel_tasks" if indices else action)
        content = wire.Act(0, action, "", "", str(actor), account, indices)  # type: ignore[arg-type]
        what = f"{action.capitalize()} {f'tasks {indices[:100]} of ' if indices else ''}job"
        return orders.post(
            self._pool, [orders.order_for(self._pool, actor, f"{what} {it}", content, job_id=it) for it in ids]
        )

    def set_draining(self, actor: User, node_ids: Sequence[int], reason: str | None) -> int:
        names, new = list(Node.objects.filter(id__in=node_ids).values_list("outside_name", flat=True)), []
        for some in batches.of(names, _NODES_PER_ORDER):
            content = wire.Resume(0, some) if reason is None else wire.Drain(0, some, reason or f"Drained by {actor}")
            new.append(orders.order_for(self._pool, actor, f"{type(content).__name__} {in_brief(some)}", content))
        return orders.post(self._pool, new)

    def book(self, actor: User, booking: Booking) -> int:
        if booking.parts.exclude(gpu_uuid="").exists():
            raise Refusal({"gpus": f"{self.name} reserves whole nodes here, so name those"})
        if booking.user and not account_of(booking.user):
            raise Refusal({"user": f"{booking.user} has no Unix account, by which {self.name} would know them"})
        content = wire.Reserve(0, reservations.wanted_for(booking))
        summary = f"Reserve nodes for booking {booking.id}"
        return orders.post(self._pool, [orders.order_for(self._pool, actor, summary, content, booking_id=booking.id)])

    def unbook(self, actor: User, booking: Booking) -> None:
        content, summary = (
            wire.Unreserve(0, reservations.name_of(booking)),
            f"End the reservation of booking {booking.id}",
        )
        orders.post(self._pool, [orders.order_for(self._pool, actor, summary, content)])

    def confirm(self, order_id: int) -> None:
        if order_id and (order := orders.wait_for(order_id)) and order.state == Order.State.REFUSED:
            raise Refusal(order.refusal) if order.tag else Conflict(order.refusal)

    def explain(self, jobs: Sequence[Job]) -> dict[int, Explanation]:
        return explaining.explain(self._pool, jobs)

    def output(self, job: Job, attempt: Any, stream: StreamName, *, may_wait: bool) -> RemoteOutput:
        return RemoteOutput(job, attempt, stream, self.why_not(Ability.READ_OUTPUT), may_wait=may_wait)

    def slots(self, node: Node) -> list[SlotState]:
        detail = NodeDetail.objects.filter(node=node).first() or NodeDetail()
        whole = [wire.Slot(node.outside_name, "node", node.outside_state, node.cpus, node.memory_mb, node.gpus)]
        return [
            SlotState(number, False, it.cpus, it.memory_mb, [], _about(it), detail.start or "true", [], 0, 0, [])
            for number, it in enumerate(detail.slot_rows or whole, start=1)
        ]

    def unsupported(self, document: PolicyDocument) -> list[Lint]:
        return list(POLICIES[self._pool.kind].unsupported(self.bridge, document))

    def clear(self) -> None:
        if self.bridge.has_joined:
            raise Conflict(f"Pool {self._pool} has a bridge. Disconnect it first, on the pool's page.")
        jobs = self._pool.jobs.all()
        if Dependency.objects.filter(upstream__pool=self._pool).exclude(job__pool=self._pool).exists():
            raise Conflict(f"Pool {self._pool} cannot be removed, because jobs of other pools refer to its jobs.")
        Dependency.objects.filter(job__pool=self._pool).delete()
        while ids := list(jobs.values_list("id", flat=True)[:_JOBS_DELETED_AT_ONCE]):
            Job.objects.filter(id__in=ids).delete()
        self._pool.nodes.all().delete()


def _about(slot: wire.Slot) -> dict[str, str]:
    texts = {"Name": slot.name, "SlotType": slot.kind, "State": slot.state, "JobId": slot.job}
    return {name: classad.literal(text) for name, text in texts.items() if text} | {"GPUs": str(slot.gpus)}
