"""Which account, if any, someone whom the provider has verified may enter, and in what role."""

from django.db import transaction
from django.utils import timezone

from gridconsole.accounts import audit, services
from gridconsole.accounts.models import Identity, Role, SiteSettings, User
from gridconsole.accounts.requests import NewUser
from gridconsole.accounts.sign_on import terms
from gridconsole.accounts.sign_on.claims import Visitor
from gridconsole.accounts.sign_on.config import SignOn
from gridconsole.ui.refusals import Conflict, Forbidden, Refusal

ACTOR = "(single sign-on)"
_MOST_GROUPS_NAMED = 20


def admit(visitor: Visitor, config: SignOn) -> User:
    with transaction.atomic():
        outcome = _decide(visitor, config)
    if isinstance(outcome, Refusal):  # Raised only now, since what a refusal records must be kept.
        raise outcome
    return outcome


def _decide(visitor: Visitor, config: SignOn) -> User | Refusal:
    role, key = config.role_for(visitor.groups), {"issuer": config.issuer, "subject": visitor.subject}
    if role is None:
        return _turn_away(Identity.objects.select_for_update().filter(**key).first(), visitor, config)
    seen = {"name": visitor.name, "email": visitor.email, "seen_at": timezone.now()}
    # Its row is locked from here on.
    identity, _ = Identity.objects.update_or_create(defaults=seen, create_defaults=seen, **key)
    user = identity.user or _open_account(identity, role, config)
    if user is None:
        return Forbidden(
            f"{identity.obstacle} An admin of this console therefore has to approve you, on the Users page. "
            "Once one has, sign in again."
        )
    if not user.is_active:
        return Forbidden(f"The account {user} is disabled. An admin of this console can enable it.")
    if config.decides_roles:
        _give_role(user, role, visitor)
    if user.has_usable_password():  # It was an admin's stopgap while the provider was down.
        services.remove_password(user)
    terms.renew(user)
    audit.record(user, "signed in as", "user", user, f"with {config.label}")
    return user


def _turn_away(identity: Identity | None, visitor: Visitor, config: SignOn) -> Refusal:
    if identity and (user := identity.user):
        if not user.has_lapsed:
            audit.record(ACTOR, "suspended", "user", user, f"no group may sign in; {_groups_of(visitor)}")
        if config.decides_roles:
            _give_role(user, Role.USER, visitor)
        user.access_ends_at = timezone.now()
        user.save(update_fields=["access_ends_at"])
        services.remove_password(user)
    elif identity:
        identity.delete()
    return Forbidden(
        f"{config.label} knows you, but you are in no group that may use this console. "
        f"If you should be, tell an admin that {_groups_of(visitor)} in the claim “{config.groups_claim}”."
    )


def _open_account(identity: Identity, role: str, config: SignOn) -> User | None:
    """None if an admin must decide, and then the identity says why."""
    try:
        wanted = NewUser.checked(name=identity.name, role=role)
        if not (obstacle := _unix_obstacle(wanted.name, config)):
            identity.user = services.add_user(ACTOR, wanted)
    except Conflict:
        obstacle = f"There is already an account named {identity.name}."
    except Refusal:
        obstacle = f"The claim “{config.name_claim}” holds no name that an account can have."
    identity.obstacle, identity.named_the_account = obstacle, not obstacle
    identity.save()
    return identity.user


def _unix_obstacle(name: str, config: SignOn) -> str:
    if not SiteSettings.current().map_by_same_name or User.objects.filter(username__iexact=name).exists():
        return ""
    if User.objects.filter(unix_account=name).exists():
        return f"The Unix account {name} is another user's."
    return "" if config.trusts_names else f"The name would give the use of the Unix account {name}."


def _give_role(user: User, role: str, visitor: Visitor) -> None:
    if user.role == role:
        return
    if services.is_last_admin(user):
        audit.record(ACTOR, "kept the role of", "user", user, f"the only admin, though {_groups_of(visitor)}")
        return
    audit.record(ACTOR, "changed", "user", user, f"role = {role}, from {user.role}; {_groups_of(visitor)}")
    user.role = role
    user.save(update_fields=["role"])
    services.role_changed.send(User)


def _groups_of(visitor: Visitor) -> str:
    names = [repr(name[:100]) for name in sorted(visitor.groups)]
    if len(names) > _MOST_GROUPS_NAMED:
        names[_MOST_GROUPS_NAMED:] = [f"and {len(names) - _MOST_GROUPS_NAMED} more"]
    return f"the provider sent {', '.join(names) or 'no groups'}"
