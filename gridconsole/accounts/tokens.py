"""Making, revoking and recognising API tokens."""

from datetime import timedelta

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from gridconsole.accounts import audit
from gridconsole.accounts.models import ApiToken, User
from gridconsole.accounts.permissions import Action, permitted
from gridconsole.accounts.requests import NewToken
from gridconsole.accounts.secrets import digest_of, new_secret
from gridconsole.ui.refusals import NotFound

_LAST_USED_PRECISION = timedelta(minutes=5)
# Written out because every REST call starts with it, and the ORM would spend a millisecond composing it.
_USER_WITH_TOKEN = """SELECT account.*, token.last_used_at > %s AS used_recently
    FROM accounts_apitoken token JOIN accounts_user account ON account.id = token.user_id
    WHERE token.digest = %s AND account.is_active AND (account.access_ends_at IS NULL OR account.access_ends_at > %s)"""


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


def is_lapsed_token(secret: str) -> bool:
    lapsed = ApiToken.objects.filter(user__is_active=True, user__access_ends_at__lte=timezone.now())
    return lapsed.filter(digest=digest_of(secret)).exists()


def user_with_token(secret: str) -> User | None:
    digest, now = digest_of(secret), timezone.now()
    stored = connection.ops.adapt_datetimefield_value
    for user in User.objects.raw(_USER_WITH_TOKEN, [stored(now - _LAST_USED_PRECISION), digest, stored(now)]):
        if not user.used_recently:  # type: ignore[attr-defined]
            ApiToken.objects.filter(digest=digest).update(last_used_at=now)
        return user
    return None
