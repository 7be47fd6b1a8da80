"""Which row a controller's failure was about.

It is read off the traceback, from the arguments of the calls that were under way. That costs a healthy controller
nothing, and covers the scheduler too, which knows nothing of rows.
"""

import inspect
import traceback
from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db import InterfaceError, OperationalError
from redis import RedisError

from gridconsole.control.loading import JobRow
from gridconsole.control.model import LiveAttempt, LiveClaim
from gridconsole.control.wire import Envelope
from gridconsole.jobs.models import Job
from gridconsole.policy.current import policy_in_force
from gridconsole.pools.models import Intent, Node, SetAside
from gridconsole.scheduler import model as scheduling

Kind = SetAside.Kind
OUTAGES = (OperationalError, InterfaceError, RedisError, MemoryError, OSError)
REMEMBERED_S = 600.0


class Suspect(NamedTuple):
    kind: SetAside.Kind
    row_id: int


POLICY = Suspect(Kind.POLICY, 0)


def _as_suspect(value: object) -> Suspect | None:
    match value:
        case Suspect():
            return value
        case Intent():
            return Suspect(Kind.INTENT, value.id)
        case Job() | JobRow() | scheduling.Job():
            return Suspect(Kind.JOB, value.id)
        case LiveClaim() | scheduling.Claim():
            return Suspect(Kind.JOB, value.job.id)
        case LiveAttempt():
            return Suspect(Kind.JOB, value.claim.job.id)
        case Node() | scheduling.Node():
            return Suspect(Kind.NODE, value.id)
        case Envelope():
            return Suspect(Kind.NODE, value.node_id)
    return None


def _in_traceback(error: BaseException) -> Iterator[Suspect]:
    """Innermost first."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_code is policy_in_force.__code__:
            yield POLICY
        called = inspect.getargvalues(frame)
        yield from filter(None, (_as_suspect(called.locals.get(name)) for name in called.args))


class Suspicions:
    """One failure may have been of the controller's memory, which starting again has cured. Two are the row's."""

    def __init__(self) -> None:
        self._suspected_at: dict[Suspect, float] = {}

    def culprit(self, error: BaseException, already_aside: Collection[Suspect], now: float) -> Suspect | None:
        suspects = [each for each in _in_traceback(error) if each not in already_aside]
        if isinstance(error, OUTAGES) or not suspects:
            return None
        # Whatever an intent is applied to has been read without fault, so the intent comes first.
        suspect = min(suspects, key=lambda each: each.kind != Kind.INTENT)
        self._suspected_at = {each: at for each, at in self._suspected_at.items() if now - at < REMEMBERED_S}
        if self._suspected_at.pop(suspect, None) is not None:
            return suspect
        self._suspected_at[suspect] = now
        return None
