"""For periodic work, which holds no lock on the pools that it has read."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import IntegrityError

from gridconsole.pools.models import Pool


@contextmanager
def unless_removed(*pools: Pool) -> Iterator[None]:
    """Gives up quietly if a write fails and one of these has gone. Any transaction belongs inside it."""
    try:
        yield
    except IntegrityError:
        if Pool.objects.filter(id__in=[pool.id for pool in pools]).count() == len(pools):
            raise
