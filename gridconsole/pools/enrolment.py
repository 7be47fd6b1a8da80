"""How a machine becomes a node, and how one takes over another's name."""

from datetime import timedelta
from http import HTTPStatus

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from gridconsole import protocol
from gridconsole.accounts import audit
from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.secrets import bearer, digest_of, new_secret
from gridconsole.pools.models import JoinRequest, JoinToken, Node, Pool
from gridconsole.pools.requests import Join, NewJoinToken
from gridconsole.pools.services import find_pool, update_node
from gridconsole.ui import live
from gridconsole.ui.refusals import Conflict, Forbidden, NotFound, Refusal

_SHORTEST_CREDENTIAL = 32
_MOST_REQUESTS_PER_NODE = 10

node_admitted = Signal()  # Sent with `node`.


def create_join_token(actor: User, pool_name: str, request: NewJoinToken) -> tuple[JoinToken, str]:
    require(actor, Action.MANAGE_NODES)
    return issue_join_token(actor, find_pool(pool_name), request)


@transaction.atomic
def issue_join_token(
    actor: User | str, pool: Pool, request: NewJoinToken, for_console_host: bool = False
) -> tuple[JoinToken, str]:
    secret = new_secret("join")
    token = JoinToken.objects.create(
        pool=pool,
        digest=digest_of(secret),
        node_name=request.node_name or "",
        for_console_host=for_console_host,
        created_by=str(actor),
        expires_at=timezone.now() + timedelta(seconds=request.expires_in_s),
    )
    audit.record(actor, "made a join token for", "pool", pool, token.node_name and f"for node {token.node_name}")
    return token, secret


def join_tokens(actor: User) -> QuerySet[JoinToken]:
    require(actor, Action.MANAGE_NODES)
    return JoinToken.objects.filter(expires_at__gt=timezone.now()).select_related("pool")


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
            f"This console speaks agent protocol {protocol.VERSION}. Install the agent again from its join line.",
            HTTPStatus.UPGRADE_REQUIRED,
        )


def authenticate_node(authorization: str) -> Node:
    if node := Node.objects.filter(credential_digest=digest_of(bearer(authorization))).first():
        return node
    raise Refusal(
        "This node's credential was revoked or replaced. To rejoin, start the agent with a join token.",
        HTTPStatus.UNAUTHORIZED,
    )


@transaction.atomic
def join(request: Join, credential: str, address: str) -> bool:
    """True once the credential belongs to the named node; false while that waits for an operator. Safe to repeat."""
    if len(credential) < _SHORTEST_CREDENTIAL:
        raise Refusal({"Authorization": "must carry the credential that the node proposes"})
    digest = digest_of(credential)
    if known := Node.objects.filter(credential_digest=digest).first():
        if known.name != request.name:
            raise Conflict(f"This agent has already joined as {known}. Start it with --name {known}.")
        return True

    token = JoinToken.objects.filter(digest=digest_of(request.token), expires_at__gt=timezone.now()).first()
    node = Node.objects.filter(name=request.name).first()
    asked = JoinRequest.objects.filter(credential_digest=digest, node__name=request.name).first()
    if asked and not (token and token.node_name):
        if asked.denied:
            raise Forbidden(f"An operator refused this machine the name {request.name}. Choose another with --name.")
        return False
    if token is None:
        raise Forbidden("The join token is wrong or has expired. Copy a new join line from the console's Nodes page.")
    _check_token_covers(token, request.name, node)
    JoinRequest.objects.filter(credential_digest=digest).delete()
    if node and not token.node_name:
        _ask_for_name(node, digest, address)
        return False
    _admit(token, request.name, node, digest, address)
    return True


def _check_token_covers(token: JoinToken, name: str, node: Node | None) -> None:
    if token.node_name and token.node_name != name:
        raise Forbidden(f"This join token is only for the node {token.node_name}. Use --name {token.node_name}.")
    # Its old pool's controller must have let go of it, since a node is in one pool at a time.
    is_free_to_move = node and token.node_name and node.revoked and not node.online and not node.claims.exists()
    if node and node.pool_id != token.pool_id and not is_free_to_move:
        raise Conflict(
            f"The name {name} belongs to a node of another pool. Choose another with --name; or to move the node, "
            "revoke it and make a join line for its name."
        )


def _ask_for_name(node: Node, digest: str, address: str) -> None:
    if node.join_requests.filter(denied=False).count() >= _MOST_REQUESTS_PER_NODE:
        raise Conflict(f"Too many machines are waiting for the name {node}. Choose another with --name.")
    JoinRequest.objects.create(node=node, credential_digest=digest, address=address)
    live.send_on_commit(live.PAGES_GROUP, live.changed([]))


def _admit(token: JoinToken, name: str, node: Node | None, digest: str, address: str) -> None:
    action = "replaced" if node else "joined as"
    try:
        node = node or Node.objects.create(name=name, pool_id=token.pool_id)
    except IntegrityError:
        raise Conflict(f"Another machine has just joined as {name}. Choose another name with --name.") from None
    node.pool_id = token.pool_id
    detail = f"with a token from {token.created_by}"
    fields = {"credential_digest": digest, "is_console_host": token.for_console_host, "pool": token.pool_id}
    node_admitted.send(Node, node=update_node(address, node, action, detail, **fields))
    if token.node_name:
        token.delete()


def join_requests(actor: User) -> QuerySet[JoinRequest]:
    require(actor, Action.MANAGE_NODES)
    return JoinRequest.objects.filter(denied=False).select_related("node")


@transaction.atomic
def answer_join_request(actor: User, request_id: int, *, approve: bool) -> None:
    asked = join_requests(actor).filter(id=request_id).first()
    if asked is None:
        raise NotFound(f"There is no open join request {request_id}.")
    detail = f"by the machine at {asked.address}"
    if approve:
        update_node(actor, asked.node, "approved a takeover of", detail, credential_digest=asked.credential_digest)
        asked.delete()
    else:
        JoinRequest.objects.filter(id=asked.id).update(denied=True)
        audit.record(actor, "refused a takeover of", "node", asked.node, detail)
