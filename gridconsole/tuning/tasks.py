import logging
from typing import Any

from celery import shared_task
from django.utils import timezone

from gridconsole.ledger import chores
from gridconsole.ledger.models import Chore
from gridconsole.tuning import steering, studying
from gridconsole.tuning.models import SelfTuning

log = logging.getLogger(__name__)


def _search(chore: Chore, progress: chores.Progress) -> dict[str, Any]:
    return studying.study(chore, progress).model_dump(mode="json")


chores.WORK[steering.SEARCH] = _search


@shared_task
def tune_pools() -> None:
    for tuning in SelfTuning.objects.filter(enabled=True).select_related("pool"):
        try:
            steering.step(tuning.pool, timezone.now())
        except Exception:  # The other pools' trials must still be watched.
            log.exception("Pool %s could not tune itself", tuning.pool)
