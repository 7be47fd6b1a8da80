"""Who may do what. Pages, REST and sockets all ask here, and nowhere else compares roles."""

from enum import Enum

from django.contrib.auth.models import AnonymousUser
from django.db.models import Q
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
    MANAGE_POOLS = "manage pools", Role.ADMIN, False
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


def allowed(user: User | AnonymousUser, action: Action, owner_id: int | None = None) -> bool:
    if not isinstance(user, User) or not user.is_active:
        return False
    return user.role in action.roles or (action.owner_may and owner_id == user.id)


def require(user: User, action: Action, owner_id: int | None = None) -> None:
    if not allowed(user, action, owner_id):
        who = ["its owner"] * action.owner_may + [f"an {role}" for role in action.roles[:1]]
        raise Forbidden(f"Only {' or '.join(who)} may {action.phrase}.")


def permitted(user: User, action: Action, owner_field: str = "owner_id") -> Q:
    """`allowed` as a query filter."""
    if allowed(user, action):
        return Q(pk__isnull=False)
    return Q(**{owner_field: user.id}) if allowed(user, action, user.id) else Q(pk__in=[])


def signed_in(request: HttpRequest) -> User:
    if not isinstance(request.user, User):
        raise Forbidden("Sign in first.")
    return request.user
