"""Only the holder of a pool's lease may act on it, and every transaction of a controller proves that it still does."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import psutil
from django.db import connection, transaction
from django.db.models import Q
from django.db.models.functions import Now

from gridconsole.pools.models import Lease

LEASE_S = 5.0
RENEW_EVERY_S = 1.5
_EXPIRY = Now() + timedelta(seconds=LEASE_S)
# The same, written out, since it opens every transaction.
_EXPIRY_SQL = {
    "sqlite": f"strftime('%%Y-%%m-%%d %%H:%%M:%%f', 'now', '+{LEASE_S} seconds')",
    "postgresql": f"statement_timestamp() + interval '{LEASE_S} seconds'",
}
_RENEW = "UPDATE pools_lease SET expires_at = {} WHERE pool_id = %s AND epoch = %s"

# A transaction that has written a lease leaves its id in the row's `xmax`. One that waits for its client is frozen.
_END_FROZEN = f"""WITH overdue AS (
        SELECT pid FROM pg_stat_activity JOIN pools_lease ON backend_xid = pools_lease.xmax
        WHERE expires_at < statement_timestamp()
    )
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid IN (SELECT unnest(pid || pg_blocking_pids(pid)) FROM overdue)
        AND usename = current_user AND wait_event = 'ClientRead'
        AND state_change < statement_timestamp() - interval '{LEASE_S - RENEW_EVERY_S} seconds'"""


def end_frozen_transactions() -> int:
    """Those that keep an expired lease locked, or keep its holder waiting. Returns how many there were.

    PostgreSQL's own `idle_in_transaction_session_timeout` would miss a client that froze within a pipeline.
    """
    if connection.vendor != "postgresql" or not Lease.objects.filter(expires_at__lt=Now()).exists():
        return 0
    with connection.cursor() as cursor:
        cursor.execute(_END_FROZEN)
        return len(cursor.fetchall())


def free_leases_of_the_dead(host: str) -> None:
    """For a control that starts where one was killed. Were it mistaken, the holder would merely be deposed."""
    for holder in set(Lease.objects.held().filter(holder__startswith=f"{host}:").values_list("holder", flat=True)):
        if (pid := holder.split(":")[1]).isdecimal() and not psutil.pid_exists(int(pid)):
            Lease.objects.filter(holder=holder).update(expires_at=None)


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
        if epoch is None:
            return None
        with transaction.atomic():
            same = free.filter(epoch=epoch)
            if same.select_for_update(skip_locked=True).first():
                same.update(holder=holder, epoch=epoch + 1, expires_at=_EXPIRY)
                return cls(pool_id, epoch + 1)
        return None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with transaction.atomic():
            with connection.cursor() as cursor:
                cursor.execute(_RENEW.format(_EXPIRY_SQL[connection.vendor]), [self.pool_id, self.epoch])
                if not cursor.rowcount:
                    raise Deposed
            yield

    def renew(self) -> None:
        with self.transaction():
            pass

    def release(self) -> None:
        Lease.objects.filter(pool_id=self.pool_id, epoch=self.epoch).update(expires_at=None)
