"""Which stored bytes are whose."""

from collections.abc import Collection
from datetime import timedelta

from django.utils import timezone

from gridconsole.accounts.models import User
from gridconsole.storage import collection
from gridconsole.storage.models import Holding
from gridconsole.ui.refusals import Refusal

_RENEWED_EVERY = timedelta(minutes=10)  # Far less than any expiry, and it spares most submissions a write.


def renew(user: User, digests: Collection[str]) -> dict[str, int]:
    """The sizes of those that the user holds, none of which will now expire soon."""
    held, now = Holding.objects.filter(owner=user, blob__in=digests), timezone.now()
    if (stale := held.filter(used_at__lt=now - _RENEWED_EVERY)).exists():
        stale.update(used_at=now)
    return dict(held.values_list("blob", "blob__size"))


def sizes_of_uploads(user: User, digests: Collection[str], field: str = "inputs") -> dict[str, int]:
    """Refuses, under `field`, one that the user has not uploaded, whoever else has."""
    sizes = renew(user, digests)
    if missing := set(digests) - sizes.keys():
        raise Refusal({field: f"{min(missing)} has not been uploaded by you, or has expired. Upload it again"})
    return sizes


def let_go(user: User | str, digests: Collection[str]) -> None:
    """Gives back the room that uploads take, unless a version or a job of the user's needs them."""
    held = Holding.objects.filter(owner__username=str(user), blob__in=digests)
    held.exclude(collection.holding_is_in_use()).delete()
