"""Writes a batch. It goes around the ORM, whose cost per row would cap the rate of short tasks."""

import functools
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import connection, connections
from django.db.models import Model

from gridconsole.control.batch import Batch, Ending
from gridconsole.control.model import LiveAttempt, LiveClaim, LiveJob, LiveNode
from gridconsole.control.parking import Standing
from gridconsole.control.suspects import Kind, Suspect
from gridconsole.jobs.models import Attempt, Claim, Job, OutputChunk, TaskRange
from gridconsole.pools.models import Intent, Node
from gridconsole.scheduler.power import draw_w

Row = dict[str, Any]
_MONITORED = (
    *(
        "cpu_percent",
        "memory_used_mb",
        "disk_mb",
        "disk_free_mb",
        "cpu_model",
        "last_seen_at",
        "power_w",
        "cpu_power_w",
    ),
    *("agent_version", "agent_build", "can_upgrade", "failed_upgrade", "upgrade_note"),
    *("gpu_status", "gpus_sick", "checks", "failing_check"),
)
Statement = Callable[[str, tuple[str, ...]], str]


@functools.cache
def _insert(table: str, columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"


@functools.cache
def _upsert_range(table: str, columns: tuple[str, ...]) -> str:
    assignments = ", ".join(f"{column} = excluded.{column}" for column in columns)
    return f"{_insert(table, columns)} ON CONFLICT (job_id, stop) DO UPDATE SET {assignments}"


@functools.cache
def _update(table: str, columns: tuple[str, ...]) -> str:
    """The last column is the key."""
    return f"UPDATE {table} SET {', '.join(f'{column} = %s' for column in columns[:-1])} WHERE {columns[-1]} = %s"


@functools.cache
def _delete(table: str, columns: tuple[str, ...]) -> str:
    return f"DELETE FROM {table} WHERE {' AND '.join(f'{column} = %s' for column in columns)}"


def _run_together(statement: Statement, model: type[Model], rows: Iterable[Row]) -> None:
    if rows := list(rows):
        sql = statement(model._meta.db_table, tuple(f'"{column}"' for column in rows[0]))
        with connection.cursor() as cursor:
            cursor.executemany(sql, [tuple(row.values()) for row in rows])


def _run_each(statement: Statement, model: type[Model], rows: Iterable[Row]) -> None:
    for row in rows:
        job_id = row["id"] if model is Job else row.get("job_id")
        if model is Attempt and job_id is None:
            job_id = Attempt.objects.filter(id=row["id"]).values_list("job_id", flat=True).first()
        suspect = Suspect(Kind.NODE, row["id"]) if model is Node else Suspect(Kind.JOB, job_id) if job_id else None
        _run_for(suspect, statement, model, row)


def _run_for(suspect: Suspect | None, statement: Statement, model: type[Model], row: Row) -> None:
    """The suspect is here to be found in a traceback."""
    _run_together(statement, model, [row])


@functools.cache
def _adapter() -> Callable[[datetime], Any]:
    return connections["default"].ops.adapt_datetimefield_value


def _moment(seconds: float | None) -> Any:
    return None if seconds is None else _adapter()(datetime.fromtimestamp(seconds, UTC))


def write(batch: Batch, heard_from: set[LiveNode], *, row_by_row: bool = False) -> None:
    """Attempts stop being current before new ones are inserted, as the constraint of one result per task demands."""
    run = _run_each if row_by_row else _run_together
    run(_delete, Intent, ({"id": each} for each in batch.applied_intents))
    for intent_id, details in batch.continued_intents.items():
        Intent.objects.filter(id=intent_id).update(details=details)

    run(_delete, OutputChunk, ({"attempt_id": each} for each in batch.returned))
    run(_delete, Attempt, ({"id": each} for each in batch.returned))
    run(_update, Attempt, ({"current": False, "id": each} for each in batch.retried))
    run(_update, Attempt, map(_started, batch.started.values()))
    run(_update, Attempt, map(_ended, batch.ended))
    run(_insert, Attempt, map(_sent, batch.sent))
    run(_insert, Claim, map(_opened, batch.opened))
    run(_update, Claim, ({"eviction": claim.booking.eviction, "id": claim.id} for claim in batch.evicted))
    run(_delete, Claim, ({"id": claim.id} for claim in batch.closed))

    _write_ranges(run, batch.jobs)
    run(_update, Job, map(_progress, batch.jobs))
    for job_id, changes in batch.job_edits.items():
        Job.objects.filter(id=job_id).update(**changes)

    changed = {node for node in batch.nodes if not node.is_mirrored}
    run(_update, Node, map(_presence, changed))
    run(_update, Node, map(_facts, changed & heard_from))
    run(_update, Node, map(_vitals, changed - heard_from))
    run(_update, Node, (_readings(node) | _vitals(node) for node in heard_from if not node.is_mirrored))
    run(_update, Node, (_monitoring(node) for node in heard_from if node.is_mirrored and node.connection))
    for other_write in batch.writes:
        other_write()


def _write_ranges(run: Callable[[Statement, type[Model], Iterable[Row]], None], jobs: Iterable[LiveJob]) -> None:
    gone: list[Row] = []
    kept: list[Row] = []
    for job in jobs:
        for span in job.tasks.drain_changes():
            key = {"job_id": job.id, "stop": span.stop}
            if span.first == span.stop:
                gone.append(key)
            else:
                kept.append({**key, "first": span.first, **span.history._asdict(), "standing": 0, "reason": ""})
        for stop, parked in job.parking.drain_changes().items():
            key = {"job_id": job.id, "stop": stop}
            if parked is None:
                gone.append(key)
            else:
                why = {"standing": int(parked.standing), "reason": parked.reason}
                kept.append({**key, "first": parked.first, **parked.history._asdict(), **why})
    run(_delete, TaskRange, gone)
    run(_upsert_range, TaskRange, kept)


def _sent(attempt: LiveAttempt) -> Row:
    claim = attempt.claim
    return {
        "id": attempt.id,
        "job_id": claim.job.id,
        "task_index": attempt.index,
        "number": attempt.number,
        "earlier_failures": attempt.history.failures,
        "earlier_losses": attempt.history.losses,
        "node_id": claim.node.id,
        "claim_id": claim.id,
        "cpus": claim.booking.cpus,
        "memory_mb": claim.booking.memory_mb,
        "slot": claim.booking.slot,
        "gpu_uuids": ",".join(claim.booking.gpus),
        "node_names": ",".join(each.node.name for each in claim.booking.gang),
    }


def _started(attempt: LiveAttempt) -> Row:
    return {
        "state": Attempt.State.RUNNING.value,
        "started_at": _moment(attempt.started_at),
        "account": attempt.account,
        "note": attempt.note,
        "suspension": attempt.suspension,
        "id": attempt.id,
    }


def _ended(ending: Ending) -> Row:
    attempt, state, is_final, result = ending
    return {
        "state": state.value,
        "current": is_final,
        "claim_id": None,
        "started_at": _moment(attempt.started_at),
        "ended_at": _moment(result.ended_at),
        "exit_code": result.exit_code,
        "cpu_s": result.cpu_s,
        "peak_memory_mb": result.peak_memory_mb,
        "gpu_percent": None if result.gpu_percent is None else min(result.gpu_percent, 100.0),
        "peak_gpu_memory_mb": result.peak_gpu_memory_mb,
        "suspended_s": result.suspended_s,
        "suspension": "",
        "account": attempt.account,
        "reason": result.reason,
        "note": attempt.note,
        "stdout_size": max(result.stdout_size, len(result.stdout)),
        "stderr_size": max(result.stderr_size, len(result.stderr)),
        "stdout": result.stdout,
        "stderr": result.stderr,
        "id": attempt.id,
    }


def _opened(claim: LiveClaim) -> Row:
    return {
        "id": claim.id,
        "job_id": claim.job.id,
        "node_id": claim.node.id,
        "cpus": claim.booking.cpus,
        "memory_mb": claim.booking.memory_mb,
        "since": _moment(claim.booking.since),
        "slot": claim.booking.slot,
        "gpus": len(claim.booking.gpus),
        "gpu_uuids": ",".join(claim.booking.gpus),
        "borrowed": claim.booking.borrowed,
        "borrowed_gpus": claim.booking.borrowed_gpus,
        "eviction": "",
        "lead_id": claim.gang.lead.id if claim.gang else None,
        "position": claim.gang.claims.index(claim) if claim.gang else 0,
    }


def _progress(job: LiveJob) -> Row:
    cancelled = job.cancelled
    return {
        "state": job.state.value,
        "queued": job.remaining - cancelled,
        "parked": 0 if job.is_cancelled else job.parked,
        "is_stranded": job.is_stranded and not job.is_cancelled and bool(job.parking.counts[Standing.BLOCKED]),
        "is_held": job.is_held,
        "needs_notice": job.finished_at is not None,
        "running": job.running,
        "completed": job.completed,
        "failed": job.failed,
        "cancelled": cancelled,
        "started_at": _moment(job.started_at),
        "finished_at": _moment(job.finished_at),
        "id": job.id,
    }


def _presence(node: LiveNode) -> Row:
    scavenging = {"scavenging_rule": node.rule_name, "owner_refusal": node.refusal}
    link = {"online": node.online, "incarnation": node.incarnation}
    return {**link, **scavenging, "kept_for_job_id": node.kept_for, "id": node.id}


def _facts(node: LiveNode) -> Row:
    assert node.facts
    facts = msgspec.structs.asdict(node.facts)
    devices, attributes = _json(facts.pop("gpus")), _json(facts.pop("attributes"))
    return {**facts, "gpus": len(node.facts.gpus), "devices": devices, "agent_attributes": attributes, "id": node.id}


def _readings(node: LiveNode) -> Row:
    """They are written with its vitals, which bring the key."""
    assert node.usage
    usage = msgspec.structs.asdict(node.usage)
    return {**usage, "cached": ",".join(node.cached), "last_seen_at": _moment(node.heard_at)}


def _vitals(node: LiveNode) -> Row:
    return {
        "busy_at": _moment(node.busy_at),
        "gpu_status": _json(node.gpu_statuses),
        "gpus_sick": sum(each.is_sick for each in node.gpu_statuses),
        "gpus_withheld": sum(gpu.uuid in node.withheld_gpus and gpu.uuid not in node.load.gpus for gpu in node.gpus),
        "checks": _json(node.checks),
        "failing_check": node.failing_check,
        "cpu_power_w": node.cpu_power_w,
        "power_w": draw_w(node),
        "scores": _json(node.scores) if node.scores else None,
        "benchmark_answered": node.benchmark_answered,
        "id": node.id,
    }


def _monitoring(node: LiveNode) -> Row:
    """What an agent adds to a node that another scheduler runs."""
    known = _facts(node) | _readings(node) | _vitals(node)
    return {name: known[name] for name in (*_MONITORED, "id")}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
