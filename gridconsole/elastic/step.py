"""One round of the scaler in one pool: what it means to change, gathered and then committed whole or not at all."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, OuterRef, Subquery

from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent
from gridconsole.elastic import membership, provisioners
from gridconsole.elastic.models import ACTOR, Group, Member, Run
from gridconsole.pools.models import Node, Pool
from gridconsole.ui import live

Phase = Member.Phase


class Step:
    def __init__(self, pool: Pool, now: datetime) -> None:
        self.pool, self.now = pool, now
        self.groups = pool.elastic_groups.in_bulk()
        self._group_changes = defaultdict[int, dict[str, Any]](dict)
        self._member_changes = defaultdict[int, dict[str, Any]](dict)
        self._runs: dict[int, Run] = {}  # By node id.
        self._failures: dict[int, str] = {}  # By run id.
        self._stopped: dict[int, bool] = {}
        self._spent_tokens: list[str] = []
        self._let_go = defaultdict[int, list[int]](list)

    def change_group(self, group: Group, **fields: Any) -> None:
        for name, value in fields.items():
            if getattr(group, name) != value:
                setattr(group, name, value)
                self._group_changes[group.id][name] = value

    def change(self, node_id: int, **fields: Any) -> None:
        self._member_changes[node_id].update(fields)

    def enter(self, node_id: int, phase: Phase, **fields: Any) -> None:
        self.change(node_id, phase=phase, since=self.now, silent_since=None, **fields)
        if phase in (Phase.UP, Phase.LEAVING):
            self.mark_stopped(node_id, phase is Phase.LEAVING)

    def mark_stopped(self, node_id: int, stopped: bool) -> None:
        self._stopped[node_id] = stopped

    def start(self, group: Group, node_id: int, name: str, reason: str, user_id: int | None = None) -> None:
        self.enter(node_id, Phase.STARTING, reason=reason, started_with=group.provisioner, must_go=False)
        self._queue(group, node_id, name, Run.Kind.START, group.provisioner, reason)
        self._runs[node_id].user_id = user_id

    def stop(self, member: Member, reason: str) -> None:
        group = self.groups[member.group_id]
        provisioner = member.started_with if provisioners.named(member.started_with) else ""
        if member.phase != Phase.STOPPING:
            self.enter(member.node_id, Phase.STOPPING, reason=reason)
        self._queue(group, member.node_id, member.node.name, Run.Kind.STOP, provisioner or group.provisioner, reason)
        self.withdraw_token(member)

    def _queue(self, group: Group, node_id: int, name: str, kind: Run.Kind, provisioner: str, reason: str) -> None:
        run = Run(group=group, node_name=name, kind=kind, provisioner=provisioner, reason=reason, decided_at=self.now)
        self._runs[node_id] = run

    def fail(self, run: Run, failure: str) -> None:
        self._failures[run.id] = failure

    def withdraw_token(self, member: Member) -> None:
        self._spent_tokens.append(member.node.name)

    def let_go(self, member: Member) -> None:
        self._let_go[member.group_id].append(member.node_id)

    def commit(self) -> bool:
        """False if a person or another worker changed one of the groups meanwhile. The next round decides afresh."""
        if not (self._group_changes or self._member_changes or self._runs or self._stopped or self._let_go):
            return True
        with transaction.atomic():
            for group in sorted(self.groups.values(), key=lambda group: group.id):
                unchanged = Group.objects.filter(id=group.id, version=group.version)
                if not unchanged.update(version=F("version") + 1, **self._group_changes[group.id]):
                    transaction.set_rollback(True)
                    return False
            self._write_members()
            self._write_nodes()
            self._write_runs()
            for group_id, node_ids in self._let_go.items():
                membership.let_go(ACTOR, self.groups[group_id], node_ids)
            if self._let_go:
                self.pool.elastic_groups.filter(removing=True, members=None).delete()
            live.nudge_pages()
        return True

    def _write_members(self) -> None:
        alike = defaultdict(list)
        for node_id, fields in self._member_changes.items():
            alike[tuple(fields.items())].append(node_id)
        for items, node_ids in alike.items():
            Member.objects.filter(node__in=node_ids).update(**dict(items))

    def _write_nodes(self) -> None:
        for stopped in set(self._stopped.values()):
            node_ids = [node_id for node_id, value in self._stopped.items() if value is stopped]
            Node.objects.filter(id__in=node_ids).update(stopped=stopped)
        membership.reread(self.pool.id, self._stopped)
        entered = {node_id: fields["phase"] for node_id, fields in self._member_changes.items() if "phase" in fields}
        for starting in (True, False):
            node_ids = [node_id for node_id, phase in entered.items() if (phase is Phase.STARTING) is starting]
            Node.objects.filter(id__in=node_ids).update(starting=starting)
        # Or the load of its last minutes would keep a START that reads LoadAvg from ever matching it again.
        if off := [node_id for node_id, phase in entered.items() if phase is Phase.OFF]:
            Node.objects.filter(id__in=off, online=False).update(load_average=0)
        if self._spent_tokens:
            membership.withdraw_tokens(self._spent_tokens)

    def _write_runs(self) -> None:
        for failure in set(self._failures.values()):
            Run.objects.filter(id__in=[at for at, text in self._failures.items() if text == failure]).update(
                failure=failure
            )
        if not self._runs:
            return
        Run.objects.bulk_create(self._runs.values())
        latest = Run.objects.filter(node_name=OuterRef("name"), ended_at=None).order_by().values("id")
        of_node = Node.objects.filter(id=OuterRef("node")).order_by().values(run=Subquery(latest))
        Member.objects.filter(node__in=list(self._runs)).update(run=Subquery(of_node))
        AuditEvent.objects.bulk_create(
            audit.entry(ACTOR, f"ran the {run.kind} command of", "node", run.node_name, run.reason)
            for run in self._runs.values()
        )
