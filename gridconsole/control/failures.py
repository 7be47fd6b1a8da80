"""What is made of a controller's failure, before a new one starts from the database."""

import logging

from gridconsole.control import aside
from gridconsole.control.lease import Tenure
from gridconsole.control.suspects import OUTAGES, REMEMBERED_S, Suspicions

log = logging.getLogger(__name__)


class Failures:
    """Those of one pool's controllers in this process."""

    def __init__(self, pool_id: int) -> None:
        self._pool_id = pool_id
        self._suspicions = Suspicions()
        self.recent_until = 0.0

    def take(self, tenure: Tenure, error: Exception, now: float) -> None:
        if isinstance(error, OUTAGES):
            cause = str(error).partition("\n")[0]
            log.warning("The controller of pool %s stopped, and will start again: %s", self._pool_id, cause)
            return
        log.error("The controller of pool %s failed, and will start again.", self._pool_id, exc_info=error)
        self.recent_until = now + REMEMBERED_S
        if culprit := self._suspicions.culprit(error, aside.suspects_aside(self._pool_id), now):
            with tenure.transaction():
                aside.put_aside(self._pool_id, culprit, error)
            log.error("Set aside %s %s of pool %s.", *culprit, self._pool_id)
