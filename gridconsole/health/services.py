"""Taking a GPU out of service and returning it, and choosing whether a pool benchmarks its nodes unasked."""

from django.db import transaction

from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.formats.text import counted
from gridconsole.health import census
from gridconsole.health.census import Device
from gridconsole.health.requests import BenchmarkOnJoin, TakeOut, WhichGpu
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Pool
from gridconsole.pools.outside import Ability
from gridconsole.pools.services import find_node, managed_node, managed_pool
from gridconsole.ui.refusals import Conflict, NotFound


def find_gpu(node_name: str, gpu: str, viewer: User | None = None) -> Device:
    """By its number or its UUID."""
    node = find_node(node_name, viewer)
    for device in census.of_node(node):
        if gpu == device.gpu.uuid or (device.number is not None and gpu == str(device.number)):
            return device
    numbered = ", numbered from 0" if node.gpus else ""
    raise NotFound(f"Node {node} has no GPU {gpu[:100]!r}. It has {counted(node.gpus, 'GPU')}{numbered}.")


def take_out(actor: User, node_name: str, request: TakeOut) -> Device:
    """Its task is requeued, and the rest of its node carries on."""
    device = _to_change(actor, node_name, request)
    device.node.pool.require(Ability.TAKE_OUT_GPU)
    if device.number is None:
        raise Conflict({"gpu": "has vanished, so it is already out of service"})
    reason = f"Taken out by {actor}: {request.reason.removesuffix('.')}."
    _ask(actor, device, Intent.Action.TAKE_OUT_GPU, "took out a GPU of", request.reason, reason=reason)
    return device


def return_to_service(actor: User, node_name: str, request: WhichGpu) -> Device:
    """Clears its faults. One whose cause still holds takes it out again."""
    device = _to_change(actor, node_name, request)
    if device.number is None:
        raise Conflict({"gpu": "has vanished, so it can only be forgotten"})
    _ask(actor, device, Intent.Action.RETURN_GPU, "returned a GPU of", " ".join(each.text for each in device.faults))
    return device


def forget(actor: User, node_name: str, request: WhichGpu) -> Device:
    device = _to_change(actor, node_name, request)
    if device.number is not None:
        raise Conflict({"gpu": "is still offered by its node's agent, so it cannot be forgotten"})
    _ask(actor, device, Intent.Action.RETURN_GPU, "forgot a GPU of", device.gpu.model)
    return device


def _to_change(actor: User, node_name: str, request: WhichGpu) -> Device:
    device = find_gpu(managed_node(actor, node_name).name, request.gpu)
    if device.node.revoked:
        raise Conflict(f"Node {device.node} is {device.node_state}, so its GPUs cannot be changed.")
    return device


@transaction.atomic
def _ask(actor: User, device: Device, action: Intent.Action, verb: str, remark: str, **details: str) -> None:
    inbox.post(device.node.pool_id, action, None, node_id=device.node.id, uuid=device.gpu.uuid, **details)
    audit.record(actor, verb, "node", device.node, ": ".join(filter(None, (device.name, remark))))


@transaction.atomic
def set_benchmark_on_join(actor: User, pool_name: str, request: BenchmarkOnJoin) -> Pool:
    pool = managed_pool(actor, pool_name, Action.MANAGE_NODES)
    if pool.benchmark_on_join != request.on_join:
        pool.benchmark_on_join = request.on_join
        pool.save(update_fields=["benchmark_on_join"])
        inbox.post(pool.id, Intent.Action.REREAD_POOL)
        audit.record(actor, "changed", "pool", pool, audit.describe({"benchmark_on_join": request.on_join}))
    return pool
