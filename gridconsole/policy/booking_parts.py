"""Finding the nodes and GPUs that a booking names."""

from django.db.models import QuerySet

from gridconsole.accounts.models import User
from gridconsole.formats.text import counted
from gridconsole.policy.booking_requests import NewBooking
from gridconsole.policy.models import BookedPart
from gridconsole.pools.models import Node
from gridconsole.pools.visibility import in_sight
from gridconsole.ui.refusals import Refusal


def wanted_parts(request: NewBooking, viewer: User | None = None) -> list[BookedPart]:
    """Unsaved, each once, and all in one pool. A whole node takes the place of its GPUs."""
    nodes = Node.objects.filter(in_sight(viewer))
    whole = {name: _joined_node(nodes, "nodes", name) for name in request.nodes}
    found = (_find_gpu(nodes, text) for text in request.gpus)
    gpus = {(node, uuid): None for node, uuid in found if node.name not in whole}
    parts = [BookedPart(node=node) for node in whole.values()]
    parts += [BookedPart(node=node, gpu_uuid=uuid) for node, uuid in gpus]
    if not parts:
        wanted = "the whole pool or at least one node" if request.maintenance else "at least one node or GPU"
        raise Refusal({"nodes": f"give {wanted}"})
    if stranger := next((part.node for part in parts if part.node.pool_id != parts[0].node.pool_id), None):
        raise Refusal({"nodes": f"a booking is within one pool, but {parts[0].node} and {stranger} are in two"})
    return parts


def _joined_node(nodes: QuerySet[Node], field: str, name: str) -> Node:
    node = nodes.filter(name=name).first()
    if node is None:
        raise Refusal({field: f"there is no node named {name!r}"})
    if node.revoked:
        raise Refusal({field: f"node {name} is revoked"})
    return node


def _uuids(node: Node) -> list[str]:
    return [device["uuid"] for device in node.devices]


def _find_gpu(nodes: QuerySet[Node], text: str) -> tuple[Node, str]:
    name, _, which = text.rpartition(":")
    if not name:
        return _node_with(nodes, which), which
    node = _joined_node(nodes, "gpus", name)
    uuids = _uuids(node)
    if which in uuids:
        return node, which
    if which.isdecimal() and int(which) < len(uuids):
        return node, uuids[int(which)]
    has = f"{counted(len(uuids), 'GPU')}, numbered from 0" if uuids else "none"
    raise Refusal({"gpus": f"node {name} has no GPU {which!r}; it has {has}"})


def _node_with(nodes: QuerySet[Node], uuid: str) -> Node:
    candidates = nodes.filter(devices__icontains=uuid, credential_digest__isnull=False)
    for node in candidates.order_by("-online", "-last_seen_at"):  # A card that was moved is still on its old node.
        if uuid in _uuids(node):
            return node
    raise Refusal({"gpus": f"no node has a GPU whose UUID is {uuid!r}; a GPU can also be named as NODE:NUMBER"})


def gpu_number(part: BookedPart) -> int | None:
    """None for a whole node, and for a GPU that its node no longer has."""
    uuids = _uuids(part.node)
    return uuids.index(part.gpu_uuid) if part.gpu_uuid in uuids else None
