"""Only the holder of a pool's lease may act on it, and every transaction of a controller proves that it still does."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from gridconsole.pools.models import Lease

LEASE_S = 5.0
RENEW_EVERY_S = 1.5
_EXPIRY = Now() + timedelta(seconds=LEASE_S)


class Deposed(Exception):
    """Another controller has taken the pool."""


@dataclass(frozen=True)
class Tenure:
    pool_id: int
    epoch: int

    @classmethod
    def acquire(cls, pool_id: int, holder: str) -> "Tenure | None":
        """Reads first, so that standing by costs the database no writes."""
        free = Lease.objects.filter(Q(expires_at=None) | Q(expires_at__lt=Now()) | Q(holder=holder), pool_id=pool_id)
        epoch = free.values_list("epoch", flat=True).first()
        if epoch is not None and free.filter(epoch=epoch).update(holder=holder, epoch=epoch + 1, expires_at=_EXPIRY):
            return cls(pool_id, epoch + 1)
        return None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with transaction.atomic():
            if not self._row().update(expires_at=_EXPIRY):
                raise Deposed
            yield

    def release(self) -> None:
        self._row().update(expires_at=None)

    def _row(self) -> QuerySet[Lease]:
        return Lease.objects.filter(pool_id=self.pool_id, epoch=self.epoch)
