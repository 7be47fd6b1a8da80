"""How a machine becomes a node, and how one takes over another's name."""

from collections import Counter
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.dispatch import Signal
from django.utils import timezone

from gridconsole import protocol
from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, allowed, permitted, require_somewhere
from gridconsole.accounts.secrets import bearer, digest_of, new_secret
from gridconsole.pools import inbox
from gridconsole.pools.join_inputs import SCALER, JoinAnswers, NewJoinLines
from gridconsole.pools.models import Intent, JoinRequest, JoinToken, Lease, Node, Pool
from gridconsole.pools.requests import Join, NewJoinToken
from gridconsole.pools.selection import in_brief
from gridconsole.pools.services import managed_pool, update_node
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, Forbidden, NotFound, Refusal

_SHORTEST_CREDENTIAL = 32
_MOST_REQUESTS_PER_NODE = 10
_TIME_TO_CONNECT = timedelta(minutes=2)
_FORGOTTEN_ON_RETIRING = (
    *("retired_at", "labels", "draining", "drain_reason", "open_to_all", "stopped", "moving_to"),
    *("quarantined", "quarantine_reason", "idle_power_w", "busy_power_w"),
)
_WITH_CREDENTIAL = "SELECT * FROM pools_node WHERE credential_digest = %s"  # A whole pool may reconnect at once.

node_admitted = Signal()  # Sent with `node`.


def create_join_token(actor: User, pool_name: str, request: NewJoinLines) -> tuple[JoinToken, str]:
    return issue_join_token(
        actor, managed_pool(actor, pool_name, Action.MANAGE_NODES), request, readmits=request.readmits
    )


@transaction.atomic
def issue_join_token(
    actor: User | str, pool: Pool, request: NewJoinToken, for_console_host: bool = False, readmits: bool = False
) -> tuple[JoinToken, str]:
    secret = new_secret("join")
    token = JoinToken.objects.create(
        pool=pool,
        digest=digest_of(secret),
        node_name=request.node_name or "",
        for_console_host=for_console_host,
        readmits=readmits,
        created_by=str(actor),
        expires_at=timezone.now() + timedelta(seconds=request.expires_in_s),
    )
    admitted = f"node {token.node_name}" if token.node_name else "any new node"
    audit.record(actor, "made a join token for", "pool", pool, f"for {admitted}{', and for wiped ones' * readmits}")
    return token, secret


def join_tokens(actor: User) -> QuerySet[JoinToken]:
    require_somewhere(actor, Action.MANAGE_NODES)
    return JoinToken.objects.filter(
        permitted(actor, Action.MANAGE_NODES, pool_field="pool"), expires_at__gt=timezone.now()
    ).select_related("pool")


@transaction.atomic
def revoke_join_token(actor: User, token_id: int) -> None:
    token = join_tokens(actor).filter(id=token_id).first()
    if token is None:
        raise NotFound(f"There is no join token {token_id}.")
    audit.record(actor, "revoked a join token for", "pool", token.pool)
    token.delete()


def check_version(version: str) -> None:
    if version != str(protocol.VERSION):
        raise Refusal(
            f"This console speaks agent protocol {protocol.VERSION}, and this agent does not. Upgrade the agent by "
            "running a new join line on its machine.",
            HTTPStatus.UPGRADE_REQUIRED,
        )


def authenticate_node(authorization: str) -> Node:
    for node in Node.objects.raw(_WITH_CREDENTIAL, [digest_of(bearer(authorization))]):
        return node
    raise unknown_credential()


def unknown_credential() -> Refusal:
    return Refusal(
        "This node's credential was revoked or replaced. To rejoin, start the agent with a join token.",
        HTTPStatus.UNAUTHORIZED,
    )


def proposed_digest(credential: str) -> str:
    if len(credential) < _SHORTEST_CREDENTIAL:
        raise Refusal({"Authorization": "must carry the credential that the node proposes"})
    return digest_of(credential)


def live_token(secret: str) -> JoinToken | None:
    return JoinToken.objects.filter(digest=digest_of(secret), expires_at__gt=timezone.now()).first()


def _mirrored_name(pool: Pool, name: str) -> str:
    """An agent in a bridged pool monitors one of the scheduler's nodes, which may know its machine by another name."""
    listed, short = pool.nodes.filter(retired_at=None), name.partition(".")[0]
    exact = Q(name=name) | Q(outside_name__iexact=name) | Q(outside_host__iexact=name)
    nearly = Q(outside_name__iexact=short) | Q(outside_host__iexact=short) | Q(outside_name__istartswith=f"{name}.")
    for condition in (exact, nearly):
        if len(found := listed.filter(condition).values_list("name", flat=True)[:2]) == 1:
            return found[0]
    raise Conflict(
        f"{pool.get_kind_display()} runs pool {pool}, so an agent can only monitor one of the nodes that it lists, and "
        f"{name} is not one. Give the node's name with --name. For the front end, use `grid-agent bridge {pool.kind}`."
    )


@transaction.atomic
def join(request: Join, credential: str, address: str) -> bool:
    """True once the credential belongs to the named node; false while that waits for an operator. Safe to repeat."""
    digest, token = proposed_digest(credential), live_token(request.token)
    if token and token.pool.is_bridged:
        request = Join(name=_mirrored_name(token.pool, request.name), token=request.token)
    # Locked first, so that an approval cannot fall between the questions below.
    node = Node.objects.select_for_update().filter(name=request.name).first()
    if token and token.node_name:  # It is for one use, which another machine may have made while this one waited.
        token = live_token(request.token)
    if known := Node.objects.filter(credential_digest=digest).first():
        if known.name != request.name and not known.outside_name:
            raise Conflict(f"This agent has already joined as {known}. Start it with --name {known}.")
        return True

    asked = JoinRequest.objects.filter(credential_digest=digest, node__name=request.name, node__retired_at=None).first()
    if asked and not (token and token.node_name):
        if asked.denied:
            raise Forbidden(f"An operator refused this machine the name {request.name}. Choose another with --name.")
        if not (token and node and _may_readmit(token, node)):
            return False
    if token is None:
        raise Forbidden("The join token is wrong or has expired. Copy a new join line from the console's Nodes page.")
    _check_token_covers(token, request.name, node)
    JoinRequest.objects.filter(credential_digest=digest).delete()
    if node is None or token.node_name or node.retired_at or (node.outside_name and not node.joined_through_id):
        _admit(token, request.name, node, digest, address)
    elif _may_readmit(token, node):
        update_node(address, node, "rejoined as", f"with a token from {token.created_by}", **_handed_to(digest))
    else:
        _ask_for_name(node, digest, address)
        return False
    return True


def _check_token_covers(token: JoinToken, name: str, node: Node | None) -> None:
    if token.node_name and token.node_name != name:
        raise Forbidden(f"This join token is only for the node {token.node_name}. Use --name {token.node_name}.")
    if node is None:
        return
    if node.revoked and token.created_by == SCALER:  # Only a person may undo that.
        raise Forbidden(f"The node {name} was revoked or retired while it was being started.")
    # A retired machine's service still has the token that it joined with, and would use it at the next boot.
    if node.retired_at and token.created_at <= node.retired_at:
        raise Forbidden(f"The node {name} was retired after this join token was made. To join again, make a new line.")
    if node.pool_id == token.pool_id:
        return
    if node.outside_name and node.pool.is_restricted:
        raise Conflict(f"{name} is a node of another pool. To monitor it, make a join line for that pool.")
    if node.outside_name:
        raise Conflict(f"{name} is a node of pool {node.pool}. To monitor it, make a join line for that pool.")
    if token.node_name or node.retired_at:
        # It moves to the token's pool. Its old controller must have let go, since a node is in one pool at a time.
        is_covered = node.revoked and _is_vacant(node) and _maker_reaches(token, node)
    else:
        is_covered = token.readmits or node.joined_through_id == token.pool_id  # It stays where it is.
    if not is_covered:
        raise Conflict(
            f"The name {name} belongs to a node of another pool. Choose another with --name; or to move the node, "
            "revoke it and make a join line for its name."
        )


def _maker_reaches(token: JoinToken, node: Node) -> bool:
    """One whose role is limited cannot use a token of their own pool to take a node of another."""
    if token.pool_id == node.pool_id:
        return True
    maker = User.objects.filter(username=token.created_by, is_limited=True).first()
    return maker is None or allowed(maker, Action.MANAGE_NODES, pool_id=node.pool_id)


def _is_vacant(node: Node) -> bool:
    """A node that still holds claims may only be restarting its agent, with its tasks running on."""
    return not node.online and not node.claims.exists()


def _may_readmit(token: JoinToken, node: Node) -> bool:
    if not token.readmits or node.revoked or node.is_console_host or not _is_vacant(node):
        return False
    # A machine that has only just been given the name is offline too, until it first connects.
    has_connected = node.last_seen_at is not None and node.last_seen_at > node.joined_at
    if not has_connected and timezone.now() - node.joined_at < _TIME_TO_CONNECT:
        return False
    # Otherwise one pool's token would be a key to every pool's jobs.
    return token.pool_id in (node.pool_id, node.joined_through_id) and _maker_reaches(token, node)


def _handed_to(digest: str) -> dict[str, Any]:
    return {"credential_digest": digest, "joined_at": timezone.now()}


def _ask_for_name(node: Node, digest: str, address: str) -> None:
    if node.join_requests.filter(denied=False).count() >= _MOST_REQUESTS_PER_NODE:
        raise Conflict(f"Too many machines are waiting for the name {node}. Choose another with --name.")
    JoinRequest.objects.create(node=node, credential_digest=digest, address=address)
    live.nudge_pages()


def as_new() -> dict[str, Any]:
    """What a retired node's row is given when its name is used again."""
    blank = Node()
    return {field: getattr(blank, field) for field in _FORGOTTEN_ON_RETIRING}


def _admit(token: JoinToken, name: str, node: Node | None, digest: str, address: str) -> None:
    action = "replaced" if node and not node.retired_at else "joined as"
    try:
        node = node or Node.objects.create(name=name, pool_id=token.pool_id)
    except IntegrityError:
        raise Conflict(f"Another machine has just joined as {name}. Choose another name with --name.") from None
    if node.pool_id != token.pool_id:  # Its old controller has to forget it.
        inbox.post(node.pool_id, Intent.Action.REREAD_NODE, node_id=node.id)
    node.pool_id = token.pool_id
    fields = {**_handed_to(digest), "is_console_host": token.for_console_host}
    fields |= {"pool": token.pool_id, "joined_through": token.pool_id}
    if node.retired_at:
        node.join_requests.all().delete()
        fields |= as_new()
    node_admitted.send(Node, node=update_node(address, node, action, f"with a token from {token.created_by}", **fields))
    if token.node_name:
        token.delete()


def join_requests(actor: User) -> QuerySet[JoinRequest]:
    require_somewhere(actor, Action.MANAGE_NODES)
    own = permitted(actor, Action.MANAGE_NODES, pool_field="node__pool")
    return JoinRequest.objects.filter(own, denied=False, node__retired_at=None).select_related("node")


def answer_join_request(actor: User, request_id: int, *, approve: bool) -> None:
    # Unlike `id=`, `id__in` fails on a number that is too large for the column.
    if not (join_requests(actor).filter(id=request_id).exists() and _answer(actor, [request_id], approve)):
        raise NotFound(f"There is no open join request {request_id}.")


def answer_join_requests(actor: User, request: JoinAnswers, *, approve: bool) -> list[str]:
    """The names that were asked for. A request that is no longer open is passed over."""
    return _answer(actor, request.ids, approve)


@transaction.atomic
def _answer(actor: User, request_ids: list[int], approve: bool) -> list[str]:
    requests = join_requests(actor).filter(id__in=request_ids)
    Lease.objects.filter(pool__in=requests.values("node__pool")).lock()
    if not (asking := list(requests.select_for_update())):
        return []
    action = "approved a takeover of" if approve else "refused a takeover of"
    if approve:
        _hand_over(asking)
        requests.delete()
    else:
        requests.update(denied=True)
    AuditEvent.objects.bulk_create(
        audit.entry(actor, action, "node", each.node, f"by the machine at {each.address}") for each in asking
    )
    return [each.node.name for each in asking]


def _hand_over(asking: list[JoinRequest]) -> None:
    if contested := [name for name, count in Counter(each.node.name for each in asking).items() if count > 1]:
        raise Conflict({"ids": f"several of these machines want the name {in_brief(contested)}; approve only one"})
    proposed = JoinRequest.objects.filter(id__in=[each.id for each in asking], node=OuterRef("id"))
    Node.objects.filter(id__in=[each.node_id for each in asking]).update(
        credential_digest=Subquery(proposed.values("credential_digest")), joined_at=timezone.now()
    )
    for pool_id in {each.node.pool_id for each in asking}:
        node_ids = [each.node_id for each in asking if each.node.pool_id == pool_id]
        inbox.post(pool_id, Intent.Action.REREAD_NODES, node_ids=node_ids)
