"""Every change to users and tokens. An actor that is a string is someone at the console's own command line."""

from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from gridconsole.accounts import audit, links
from gridconsole.accounts.models import ApiToken, Role, SiteSettings, User
from gridconsole.accounts.permissions import Action, permitted, require
from gridconsole.accounts.requests import NewToken, NewUser, PasswordChange, SettingsChange, UserChange
from gridconsole.accounts.secrets import digest_of, new_secret
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

COMMAND_LINE = "(command line)"
_LAST_USED_PRECISION = timedelta(minutes=5)
# Written out because every REST call starts with it, and the ORM would spend a millisecond composing it.
_USER_WITH_TOKEN = """SELECT account.*, token.last_used_at > %s AS used_recently
    FROM accounts_apitoken token JOIN accounts_user account ON account.id = token.user_id
    WHERE token.digest = %s AND account.is_active"""

role_changed = Signal()


def _require_admin(actor: User | str) -> None:
    if isinstance(actor, User):
        require(actor, Action.MANAGE_USERS)


def all_users(actor: User | str) -> QuerySet[User]:
    _require_admin(actor)
    return User.objects.all()


def find_user(actor: User | str, name: str) -> User:
    _require_admin(actor)
    return user_named(name)


def user_named(name: str) -> User:
    if user := User.objects.filter(username=name).first():
        return user
    raise NotFound(f"There is no user named {name[:100]!r}.")


@transaction.atomic
def add_user(actor: User | str, request: NewUser) -> User:
    _require_admin(actor)
    try:
        user = User.objects.create_user(request.name, role=request.role, unix_account=request.unix_account)
    except IntegrityError:
        raise Conflict({"name": f"there is already a user named {request.name!r}"}) from None
    audit.record(actor, "added", "user", user, audit.describe(request.model_dump(exclude={"name"})))
    return user


@transaction.atomic
def change_user(actor: User, name: str, request: UserChange) -> User:
    user = find_user(actor, name)
    admins = list(User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True))
    changes = {field: value for field, value in request.given().items() if getattr(user, field) != value}
    if admins == [user] and (field := next((each for each in ("role", "is_active") if each in changes), None)):
        raise Conflict({field: "this is the only admin; make another first"})
    if changes:
        User.objects.filter(id=user.id).update(**changes)
        audit.record(actor, "changed", "user", user, audit.describe(changes))
    if changes.keys() & {"role", "is_active"}:
        role_changed.send(User)
    return find_user(COMMAND_LINE, name)


def password_link(actor: User | str, name: str) -> str:
    user = find_user(actor, name)
    audit.record(actor, "made a password link for", "user", user)
    return links.SET_PASSWORD.url_for(user)


def change_password(user: User, request: PasswordChange) -> None:
    if user.has_usable_password() and not user.check_password(request.current_password):
        raise Refusal({"current_password": "is not your current password"})
    set_password(user, request.password)


def set_password(user: User, password: str) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise Refusal({"password": " ".join(error.messages)}) from None
    user.set_password(password)
    with transaction.atomic():
        user.save(update_fields=["password"])
        audit.record(user, "set the password of", "user", user)


def site_settings(actor: User) -> SiteSettings:
    _require_admin(actor)
    return SiteSettings.current()


@transaction.atomic
def change_settings(actor: User, request: SettingsChange) -> SiteSettings:
    _require_admin(actor)
    audit.record(actor, "changed", "settings", "accounts", audit.describe(request.given()))
    return SiteSettings.objects.update_or_create(pk=1, defaults=request.given())[0]


@transaction.atomic
def create_token(user: User, request: NewToken, actor: str | None = None) -> tuple[ApiToken, str]:
    """The secret is returned once, and only its digest is kept."""
    secret = new_secret("grid")
    token = ApiToken.objects.create(user=user, label=request.label or "unnamed", digest=digest_of(secret))
    audit.record(actor or user, "created", "token", token.id, f"{token.label}, for {user}")
    return token, secret


def tokens_for(user: User) -> QuerySet[ApiToken]:
    return ApiToken.objects.filter(permitted(user, Action.MANAGE_TOKENS, "user_id")).select_related("user")


@transaction.atomic
def revoke_token(actor: User, token_id: int) -> None:
    token = tokens_for(actor).filter(id=token_id).first()
    if token is None:
        raise NotFound(f"You have no token {token_id}.")
    audit.record(actor, "revoked", "token", token.id, f"{token.label}, of {token.user}")
    token.delete()


def user_with_token(secret: str) -> User | None:
    digest, now = digest_of(secret), timezone.now()
    recently = connection.ops.adapt_datetimefield_value(now - _LAST_USED_PRECISION)
    for user in User.objects.raw(_USER_WITH_TOKEN, [recently, digest]):
        if not user.used_recently:  # type: ignore[attr-defined]
            ApiToken.objects.filter(digest=digest).update(last_used_at=now)
        return user
    return None
