"""How a bridge joins, and what an admin may change about it."""

from http import HTTPStatus

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from gridconsole import batches
from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.accounts.secrets import bearer, digest_of
from gridconsole.bridge_protocol import NODES
from gridconsole.bridges import job_mirror, orders
from gridconsole.bridges.models import Bridge, Diagnosis, Order
from gridconsole.bridges.requests import BridgeChange
from gridconsole.pools import enrolment
from gridconsole.pools.models import Pool
from gridconsole.pools.requests import Join
from gridconsole.pools.services import find_pool, managed_pool
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, Forbidden, NotFound, Refusal

_AT_ONCE = 200


def find_bridge(pool_name: str, viewer: User | None = None) -> Bridge:
    pool = find_pool(pool_name, viewer)
    if not pool.is_bridged:
        raise NotFound(f"Pool {pool} is native, so it has no bridge.")
    return Bridge.objects.select_related("pool").filter(pool=pool).first() or Bridge.objects.get_or_create(pool=pool)[0]


def _managed(actor: User, pool_name: str) -> Bridge:
    return find_bridge(managed_pool(actor, pool_name, Action.MANAGE_POOLS).name)


def authenticate(authorization: str) -> Bridge:
    if (
        found := Bridge.objects.select_related("pool")
        .filter(credential_digest=digest_of(bearer(authorization)))
        .first()
    ):
        return found
    problem = "This bridge was disconnected in the console. To join again, start it with a join token."
    raise Refusal(problem, HTTPStatus.UNAUTHORIZED)


@transaction.atomic
def join(request: Join, scheduler: str, credential: str, address: str) -> None:
    """Safe to repeat. A pool has one bridge, and a token cannot replace it, since monitors are given tokens too."""
    digest = enrolment.proposed_digest(credential)
    if known := Bridge.objects.filter(credential_digest=digest).select_related("pool").first():
        return _check_kind(known.pool, scheduler)
    if (token := enrolment.live_token(request.token)) is None or token.node_name:
        raise Forbidden("The join token is wrong or has expired. Copy a new line from the pool's page in the console.")
    _check_kind(token.pool, scheduler)
    bridge = Bridge.objects.select_for_update().get(pk=find_bridge(token.pool.name).pk)
    if bridge.has_joined:
        raise Conflict(f"Pool {token.pool} has a bridge, on {bridge.name}. An admin must disconnect that one first.")
    joined = {"name": request.name, "credential_digest": digest, "joined_at": timezone.now(), "heard_at": None}
    Bridge.objects.filter(pk=bridge.pk).update(**joined, control=False, session="")
    audit.record(
        address, "joined as the bridge of", "pool", token.pool, f"{request.name}, with a token from {token.created_by}"
    )
    return None


def _check_kind(pool: Pool, scheduler: str) -> None:
    if pool.kind != scheduler:
        raise Conflict(
            f"Pool {pool} is of the kind {pool.kind}, not {scheduler}. Add a pool of that kind in the console, and "
            "copy the line from its page."
        )


@transaction.atomic
def change(actor: User, pool_name: str, request: BridgeChange) -> Bridge:
    bridge = _managed(actor, pool_name)
    if request.control and not bridge.has_joined:
        raise Conflict({"control": "no bridge has joined yet, and each one starts read-only"})
    if bridge.control != request.control:
        Bridge.objects.filter(pk=bridge.pk).update(control=request.control)
        audit.record(actor, f"switched {'on' if request.control else 'off'} control of", "pool", bridge.pool)
        live.nudge_pages()
    return find_bridge(pool_name)


@transaction.atomic
def disconnect(actor: User, pool_name: str) -> Bridge:
    """Its credential stops working. The pool's jobs and nodes stay as they were last seen."""
    bridge = _managed(actor, pool_name)
    if bridge.has_joined:
        Bridge.objects.filter(pk=bridge.pk).update(credential_digest=None, control=False, session="", checks=[])
        audit.record(actor, "disconnected the bridge of", "pool", bridge.pool, bridge.name)
    return find_bridge(pool_name)


def forget_source(actor: User, pool_name: str, name: str) -> None:
    """For a schedd that is gone for good. If it comes back, so do its jobs."""
    bridge = _managed(actor, pool_name)
    if (source := bridge.pool.bridge_sources.exclude(name=NODES).filter(name=name).first()) is None:
        raise NotFound(f"Pool {pool_name} has no queue of jobs named {name[:200]!r}.")
    if not source.trouble:
        raise Conflict(f"{source.title} still answers.")
    reason = f"{actor} gave up on its queue, and there is no record of how it ended."
    unfinished = job_mirror.mirrored(bridge, name).filter(finished_at=None)
    for ids in batches.of(list(unfinished.values_list("id", flat=True)), _AT_ONCE):
        with transaction.atomic():
            orders.lock(bridge)
            job_mirror.end_jobs(bridge, unfinished.filter(id__in=ids), "failed", reason, timezone.now())
    with transaction.atomic():
        Bridge.objects.filter(pk=bridge.pk).update(session="")  # So that it starts afresh, without this source.
        Diagnosis.objects.filter(pool=bridge.pool, source=name).delete()
        source.delete()
        audit.record(actor, "gave up on a queue of", "pool", bridge.pool, name)


def orders_of(actor: User, bridge: Bridge) -> QuerySet[Order]:
    """Newest first. A refusal may quote a job, so users see only their own."""
    found = bridge.pool.orders.defer("details")
    return found if allowed(actor, Action.INSPECT_JOB, pool_id=bridge.pool_id) else found.filter(job__owner=actor)
