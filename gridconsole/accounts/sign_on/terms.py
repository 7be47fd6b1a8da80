"""How long a provider's word lasts. It never says that someone has left: they only stop signing in through it."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from gridconsole.accounts.models import Identity, User

SESSION = timedelta(hours=12)


def identity_of(user: User) -> Identity | None:
    """A link to a provider that is no longer in use does not count."""
    return Identity.objects.filter(user=user, issuer=settings.SIGN_ON.issuer).first() if settings.SIGN_ON else None


def next_end() -> datetime | None:
    days = settings.SIGN_ON.recheck_days if settings.SIGN_ON else 0
    return timezone.now() + timedelta(days=days) if days else None


def renew(user: User) -> None:
    """For one whom the provider has let in, or an admin's link has."""
    user.access_ends_at = next_end() if identity_of(user) else None
    user.save(update_fields=["access_ends_at"])


def why_lapsed() -> str:
    remedy = f"Sign in with {settings.SIGN_ON.label} at {settings.PUBLIC_URL}, or ask" if settings.SIGN_ON else "Ask"
    return f"This account's access has lapsed. {remedy} an admin for a password link."


@receiver(user_logged_in)
def _limit_session(request: HttpRequest, user: User, **_: Any) -> None:
    if identity_of(user):
        request.session.set_expiry(timezone.now() + SESSION)  # A moment, since use would keep extending a length.
