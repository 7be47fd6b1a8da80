"""Who may do what. Pages, REST and sockets all ask here, and nowhere else compares roles."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from gridconsole.accounts.models import Role, User
from gridconsole.ui.refusals import Forbidden

_ROLES = list(Role.values)


class Action(Enum):
    """Each is what it allows, the least role that may do it to anything, and whether an owner may to their own."""

    SEE_QUEUE = "see the queue and the nodes", Role.USER, False
    SUBMIT = "submit jobs", Role.USER, False
    INSPECT_JOB = "see a job's command, tasks and output", Role.OPERATOR, True
    MANAGE_JOB = "change a job", Role.OPERATOR, True
    REWRITE_JOB = "change what a job runs", None, True  # It would run under the owner's account.
    ENTER_JOB = "enter a job, reach its ports or call its workers", None, True  # So would these.
    EXTEND_JOB = "change the time limit of a running job", Role.OPERATOR, False
    PUBLISH_PACKAGE = "say what goes into a package", None, True  # It would run under its users' accounts.
    MANAGE_PACKAGE = "change or remove a package", Role.OPERATOR, True
    SPREAD_PACKAGE = "offer a package to everyone, or put it on every node", Role.OPERATOR, False
    WATCH_REPOSITORY = "watch a git repository", Role.ADMIN, False
    REWRITE_TEMPLATE = "change a template", None, True  # Others run it under their own accounts.
    DELETE_TEMPLATE = "delete a template", Role.ADMIN, True
    MANAGE_NODES = "manage nodes", Role.OPERATOR, False
    SEE_PROCESSES = "see what is run on a GPU outside the grid", Role.OPERATOR, False
    OPEN_NODE = "open the console's machine to every user's jobs", Role.ADMIN, False
    RUN_AS_CONSOLE = "run jobs under the console's own account", Role.ADMIN, False
    ADD_POOLS = "add or remove pools", Role.ADMIN, False
    MANAGE_POOLS = "manage pools", Role.ADMIN, False
    SEE_RESTRICTED_POOL = "see a pool without being named for it", Role.OPERATOR, False
    MANAGE_ALERTS = "acknowledge an alert", Role.OPERATOR, False
    ROUTE_ALERTS = "choose where alerts are sent", Role.ADMIN, False
    SEE_POLICY = "see the policy and the bookings", Role.USER, False
    MANAGE_POLICY = "change the policy", Role.ADMIN, False
    MANAGE_BOOKINGS = "make or cancel a booking", Role.OPERATOR, False
    SEE_USAGE = "see reports on the pools' usage", Role.USER, False
    SEE_DATASETS = "see imported history", Role.OPERATOR, False
    MANAGE_DATASETS = "import or delete history", Role.OPERATOR, False
    STUDY_HISTORY = "replay history or search it for recommendations", Role.OPERATOR, False
    MANAGE_USERS = "manage users", Role.ADMIN, False
    MANAGE_FILES = "see or delete a user's stored files", Role.OPERATOR, True
    MANAGE_QUOTAS = "set a storage quota", Role.ADMIN, False
    MANAGE_TOKENS = "manage an API token", Role.ADMIN, True
    READ_AUDIT = "read the audit trail", Role.ADMIN, False

    def __init__(self, phrase: str, least_role: Role | None, owner_may: bool) -> None:
        self.phrase = phrase
        self.roles = _ROLES[_ROLES.index(least_role) :] if least_role else []
        self.owner_may = owner_may


# What a role that is limited to some pools allows in them. Anything else belongs to no pool, and needs the whole role.
_WITHIN_A_POOL = frozenset(
    {
        *(Action.INSPECT_JOB, Action.MANAGE_JOB, Action.EXTEND_JOB, Action.MANAGE_NODES, Action.SEE_PROCESSES),
        *(Action.MANAGE_POOLS, Action.SEE_RESTRICTED_POOL, Action.MANAGE_ALERTS, Action.MANAGE_POLICY),
        *(Action.MANAGE_BOOKINGS, Action.STUDY_HISTORY),
    }
)

Rows = TypeVar("Rows", bound=QuerySet[Any])


def _pools_where(user: User | AnonymousUser, action: Action) -> frozenset[int]:
    """Those in which a limited role allows it."""
    if isinstance(user, User) and user.is_active and user.role in action.roles and action in _WITHIN_A_POOL:
        return user.role_pool_ids
    return frozenset()


def allowed(
    user: User | AnonymousUser, action: Action, owner_id: int | None = None, pool_id: int | None = None
) -> bool:
    """Unless the pool is named, a limited role allows no more than a user's."""
    if not isinstance(user, User) or not user.is_active:
        return False
    if (Role.USER if user.is_limited else user.role) in action.roles or (action.owner_may and owner_id == user.id):
        return True
    return pool_id is not None and pool_id in _pools_where(user, action)


def allowed_somewhere(user: User | AnonymousUser, action: Action) -> bool:
    """For offering a page or a list. Whatever is then shown or changed must still be asked about with its pool."""
    return allowed(user, action) or bool(_pools_where(user, action))


def allowed_in_all(user: User, action: Action, pool_ids: Iterable[int], owner_id: int | None = None) -> bool:
    """For what spans pools. `pool_ids` is read only for a limited role."""
    if allowed(user, action, owner_id):
        return True
    return bool((own := _pools_where(user, action)) and (spanned := set(pool_ids)) and spanned <= own)


def _refusal(user: User, action: Action) -> Forbidden:
    role = action.roles[0] if action.roles else ""
    if user.is_limited and user.role in action.roles:
        role += " of every pool that this concerns" if action in _WITHIN_A_POOL else " of the whole console"
    who = ["its owner"] * action.owner_may + [f"an {role}"] * bool(role)
    return Forbidden(f"Only {' or '.join(who)} may {action.phrase}.")


def require(user: User, action: Action, owner_id: int | None = None, pool_id: int | None = None) -> None:
    if not allowed(user, action, owner_id, pool_id):
        raise _refusal(user, action)


def require_somewhere(user: User, action: Action) -> None:
    if not allowed_somewhere(user, action):
        raise _refusal(user, action)


def require_in_all(user: User, action: Action, pool_ids: Iterable[int], owner_id: int | None = None) -> None:
    if not allowed_in_all(user, action, pool_ids, owner_id):
        raise _refusal(user, action)


def permitted(user: User, action: Action, owner_field: str = "owner_id", pool_field: str = "") -> Q:
    """`allowed` as a query filter."""
    if allowed(user, action):
        return Q(pk__isnull=False)
    own = Q(**{owner_field: user.id}) if allowed(user, action, user.id) else Q(pk__in=[])
    pool_ids = _pools_where(user, action) if pool_field else ()
    return own | Q(**{f"{pool_field}__in": sorted(pool_ids)}) if pool_ids else own


def narrowed(user: User, action: Action, chosen: Rows) -> Rows:
    """For acting on many: those of the rows whose `pool` allows it. It refuses if that leaves out all of them."""
    if allowed(user, action):
        return chosen
    require_somewhere(user, action)
    kept = chosen.filter(permitted(user, action, pool_field="pool"))
    if not kept.exists() and chosen.exists():
        raise _refusal(user, action)
    return kept


def signed_in(request: HttpRequest) -> User:
    if not isinstance(request.user, User):
        raise Forbidden("Sign in first.")
    return request.user
