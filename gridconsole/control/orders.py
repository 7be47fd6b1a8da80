"""Turning a committed batch into messages for agents."""

from collections.abc import Iterator, Mapping
from typing import Any

from gridconsole.classad import literal
from gridconsole.control import reads, wire
from gridconsole.control.batch import Batch
from gridconsole.control.model import LiveClaim
from gridconsole.control.variants import with_variants
from gridconsole.jobs.output import stream_limit_bytes
from gridconsole.protocol import Account, Assign, Command, Gang, Host, Orders, Work

Delivery = tuple[str, dict[str, Any]]  # A channel layer group, and the event for it.

_COMMANDS_PER_MESSAGE = 16  # Each may carry a script and an environment, and Redis drops a reader that falls behind.


def deliveries(batch: Batch, claims: Mapping[int, LiveClaim], epoch: int) -> Iterator[Delivery]:
    works = _works(batch.briefed)
    for node, commands in batch.commands.items():
        for command in commands:
            if isinstance(command, Assign):
                command.work = works.pop(command.claim, None)
        for message in _messages(commands, claims):
            yield wire.node_group(node.id), wire.forward(Orders(epoch + node.epoch_offset, node.incarnation, message))
    for (node, _), errand in batch.errands.items():
        yield wire.node_group(node.id), wire.forward(errand)
    for node_id, credential_digest in batch.dismissed.items():
        yield wire.node_group(node_id), wire.dismiss_unless(credential_digest)


def _messages(commands: list[Command], claims: Mapping[int, LiveClaim]) -> Iterator[list[Command]]:
    message: list[Command] = []
    for command in commands:
        job = claims[command.claim].job if isinstance(command, Assign) and command.claim in claims else None
        if isinstance(command, Assign) and job and (job.has_groups or job.checkpoints):
            yield from [message] if message else []
            for part in with_variants(command, job):
                yield [part]
            message = []
            continue
        message.append(command)
        if len(message) == _COMMANDS_PER_MESSAGE:
            yield message
            message = []
    yield from [message] if message else []


def _works(claims: list[LiveClaim]) -> dict[int, Work]:
    """Commands and environments are read only when needed, so that waiting jobs take little memory."""
    jobs = {job.id: job for job in reads.jobs_to_run({claim.job.id for claim in claims})}
    return {claim.id: _work(claim, jobs[claim.job.id]) for claim in claims}


def _work(claim: LiveClaim, job: Any) -> Work:
    unix_name = job.unix_account or (job.username if job.map_by_same_name else "")
    return Work(
        job_id=job.id,
        account=Account(job.owner_id, job.username, unix_name, unix_name_required=bool(job.unix_account)),
        command=[] if claim.is_member else job.command,
        script="" if claim.is_member else job.script,
        env=job.env,
        cwd=job.cwd,
        cwd_required=not job.cwd_fallback,
        cpus=claim.booking.cpus,
        memory_mb=claim.booking.memory_mb,
        time_limit_s=claim.job.request.time_limit_s,
        stream_limit_bytes=stream_limit_bytes(),
        umask=job.umask,
        gpus=list(claim.booking.gpus),
        gang=_gang(claim),
        disk_mb=claim.job.request.disk_mb,
        image=job.image,
        attributes=_attributes(claim) if claim.node.rule_name else {},
        **(_staging(claim, job) if job.staging else {}),
    )


def _attributes(claim: LiveClaim) -> dict[str, str]:
    request = claim.job.request
    ours = {"AcctGroup": request.project, "AllowedExecuteDuration": request.time_limit_s, "JobPrio": claim.job.priority}
    ours |= {"QDate": int(claim.job.submitted_at), "RequestDisk": request.disk_mb and request.disk_mb * 1024}
    return dict(request.attributes) | {name: literal(value) for name, value in ours.items() if value is not None}


def _staging(claim: LiveClaim, job: Any) -> dict[str, Any]:
    request = claim.job.request
    names = {"name": job.name, "queue": request.queue, "project": request.project or ""}
    return {"staging": job.staged, "part_of": job.part_of_id, **names}


def _gang(claim: LiveClaim) -> Gang | None:
    if claim.gang is None:
        return None
    return Gang([Host(each.node.name, each.booking.cpus) for each in claim.gang.claims], claim.gang.claims.index(claim))
