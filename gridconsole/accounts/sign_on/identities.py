"""What admins do with a provider's identities: link one to an account, or remove it."""

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from gridconsole.accounts import audit, services, tokens
from gridconsole.accounts.models import Identity, User
from gridconsole.accounts.permissions import Action, require
from gridconsole.accounts.requests import NewLink, NewUser
from gridconsole.accounts.sign_on import terms
from gridconsole.ui.refusals import Conflict, NotFound, Refusal


def listed(actor: User) -> QuerySet[Identity]:
    require(actor, Action.MANAGE_USERS)
    return Identity.objects.select_related("user")


def waiting(actor: User) -> QuerySet[Identity]:
    found = listed(actor).filter(user=None)
    return found.filter(issuer=settings.SIGN_ON.issuer) if settings.SIGN_ON else found.none()


def find(identities: QuerySet[Identity], identity_id: int) -> Identity:
    if identity := identities.filter(id=identity_id).first():
        return identity
    raise NotFound(f"There is no identity {identity_id}, or another admin has dealt with it.")


@transaction.atomic
def link(actor: User, request: NewLink) -> Identity:
    require(actor, Action.MANAGE_USERS)
    if not settings.SIGN_ON:
        raise Conflict("This console has no provider. An admin can name one in GRIDCONSOLE_OIDC_ISSUER.")
    issuer, user = settings.SIGN_ON.issuer, User.objects.filter(username=request.user).first()
    if user is None:
        raise Refusal({"user": f"there is no user named {request.user!r}"})
    identity = Identity.objects.select_for_update().get_or_create(issuer=issuer, subject=request.subject)[0]
    if identity.user:
        raise Conflict({"subject": f"is already linked to {identity.user}"})
    Identity.objects.filter(user=user).exclude(issuer=issuer).delete()
    identity.user, identity.obstacle = user, ""
    try:
        identity.save()
    except IntegrityError:
        raise Conflict({"user": "that account is linked to someone else; unlink it first"}) from None
    services.remove_password(user)  # Or it would outlast their place at the provider.
    terms.renew(user)
    audit.record(actor, "linked", "user", user, _described(identity))
    return identity


@transaction.atomic
def link_to_new_account(actor: User, request: NewLink) -> Identity:
    try:
        services.add_user(actor, NewUser(name=request.user))
    except Conflict as conflict:
        raise Conflict({"user": conflict.problems["name"]}) from None
    return link(actor, request)


@transaction.atomic
def remove(actor: User, identity_id: int) -> Identity:
    """Whoever it was keeps no way into the account, since the link may have been a mistake."""
    identity = find(listed(actor), identity_id)
    if user := identity.user:
        for token in user.tokens.all():
            tokens.revoke_token(actor, token.id)
        services.remove_password(user)
        User.objects.filter(id=user.id).update(access_ends_at=None)
        audit.record(actor, "unlinked", "user", user, _described(identity))
    else:
        audit.record(actor, "dismissed", "identity", identity.id, _described(identity))
    identity.delete()
    return identity


def _described(identity: Identity) -> str:
    return f"{identity.name or 'someone'}, who is {identity.subject} at {identity.issuer}"
