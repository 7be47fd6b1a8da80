"""Every change to users and their settings. An actor that is a string is someone at the console's own command line."""

from typing import Any

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.dispatch import Signal

from gridconsole.accounts import audit, links
from gridconsole.accounts.models import Role, SiteSettings, User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.requests import NewUser, PasswordChange, SettingsChange, UserChange
from gridconsole.accounts.sign_on import terms
from gridconsole.formats.text import counted
from gridconsole.ui.refusals import Conflict, NotFound, Refusal

COMMAND_LINE = "(command line)"

role_changed = Signal()


def _require_admin(actor: User | str) -> None:
    if isinstance(actor, User):
        require(actor, Action.MANAGE_USERS)


def all_users(actor: User | str) -> QuerySet[User]:
    _require_admin(actor)
    return User.objects.prefetch_related("role_pools")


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
    described = request.model_dump(exclude={"name", "pools"})
    if request.pools is not None:
        described |= _limit(user, request.pools)
    audit.record(actor, "added", "user", user, audit.describe(described))
    return user


def all_pools() -> QuerySet[Any]:
    """Reached through the relation, since pools are built on accounts and cannot be imported here."""
    return User.role_pools.field.model._default_manager.all()


def _limit(user: User, pool_names: list[str] | None) -> dict[str, str]:
    """Returns the change as the audit trail words it."""
    pools = list(all_pools().filter(name__in=pool_names or ()))
    if unknown := set(pool_names or ()) - {pool.name for pool in pools}:
        raise Refusal({"pools": f"there is no pool named {min(unknown)!r}"})
    user.is_limited = pool_names is not None
    user.save(update_fields=["is_limited"])
    user.role_pools.set(pools)
    return {"pools": "(all)" if pool_names is None else " ".join(sorted(set(pool_names))) or "(none)"}


def is_last_admin(user: User) -> bool:
    """Locks the admins' rows, so that two of them cannot each be demoted on the strength of the other."""
    admins = list(User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True, is_limited=False))
    return user in admins and all(each == user or each.has_lapsed for each in admins)


@transaction.atomic
def change_user(actor: User | str, name: str, request: UserChange) -> User:
    """A limit to some pools outlasts any change of role. Only `pools: None` lifts it."""
    user, given = find_user(actor, name), request.given()
    if request.pools:
        given["pools"] = sorted(set(request.pools))
    now = {field: user.role_pool_names if field == "pools" else getattr(user, field) for field in given}
    changes = {field: value for field, value in given.items() if now[field] != value}
    of_standing = [field for field in ("role", "pools", "is_active") if field in changes]
    if is_last_admin(user) and of_standing:
        whose = " of the whole console" * User.objects.filter(role=Role.ADMIN, is_limited=True).exists()
        raise Conflict({of_standing[0]: f"this is the only admin{whose}; make another first"})
    if changes:
        User.objects.filter(id=user.id).update(**{field: changes[field] for field in changes.keys() - {"pools"}})
        limit = _limit(user, request.pools) if "pools" in changes else {}
        audit.record(actor, "changed", "user", user, audit.describe(changes | limit))
    if of_standing:
        role_changed.send(User)
    return find_user(COMMAND_LINE, name)


def password_link(actor: User | str, name: str) -> str:
    user = find_user(actor, name)
    audit.record(actor, "made a password link for", "user", user)
    return links.SET_PASSWORD.url_for(user)


def change_password(user: User, request: PasswordChange) -> None:
    if terms.identity_of(user):
        raise Conflict("You sign in through your site's provider, so your password is changed there.")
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


def remove_password(user: User) -> None:
    """This also ends their sessions and spoils their links, which are all signed with it."""
    user.set_unusable_password()
    user.save(update_fields=["password"])


def site_settings(actor: User) -> SiteSettings:
    _require_admin(actor)
    return SiteSettings.current()


def _refuse_untrusted_names() -> None:
    """Someone who chose their name at the provider would get the Unix account of their choice."""
    if settings.SIGN_ON and settings.SIGN_ON.trusts_names:
        return
    exposed = User.objects.filter(identity__named_the_account=True, unix_account="")
    if count := exposed.count():
        names = ", ".join(exposed.values_list("username", flat=True)[:5]) + ", …" * (count > 5)
        raise Conflict(
            f"The single sign-on provider named {counted(count, 'account')} with no Unix account set ({names}). "
            "Set theirs first, or, if nobody can choose their own name there, set GRIDCONSOLE_OIDC_TRUST_NAMES=true."
        )


@transaction.atomic
def change_settings(actor: User, request: SettingsChange) -> SiteSettings:
    _require_admin(actor)
    if request.map_by_same_name and not SiteSettings.current().map_by_same_name:
        _refuse_untrusted_names()
    audit.record(actor, "changed", "settings", "accounts", audit.describe(request.given()))
    return SiteSettings.objects.update_or_create(pk=1, defaults=request.given())[0]
