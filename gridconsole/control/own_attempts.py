"""Which attempts a node may speak for, in what web relays without the controller seeing it."""

from typing import NamedTuple

from django.db import DatabaseError

from gridconsole.control.relay import from_database
from gridconsole.jobs.models import Attempt
from gridconsole.protocol import Stream, Tail

_ATTEMPTS_REMEMBERED = 2000


class _Known(NamedTuple):
    job_id: int
    claim_id: int | None  # None if it had ended before the node first spoke of it here.


class OwnAttempts:
    """For one node's socket. An attempt is on record before its node hears of it and never moves, so is read once."""

    def __init__(self, node_id: int) -> None:
        self._node_id = node_id
        self._known: dict[int, _Known | None] = {}

    async def include(self, message: Tail | Stream) -> bool:
        if (known := await self._look_up(message.attempt)) is None:
            return False
        if isinstance(message, Stream):
            return True  # Its last packets may follow its result.
        return known.claim_id is not None and known.job_id == message.job_id

    async def _look_up(self, attempt_id: int) -> _Known | None:
        if attempt_id not in self._known:
            try:
                self._known[attempt_id] = await from_database(self._read)(attempt_id)
            except DatabaseError:
                return None
            if len(self._known) > _ATTEMPTS_REMEMBERED:
                del self._known[next(iter(self._known))]
        return self._known[attempt_id]

    def _read(self, attempt_id: int) -> _Known | None:
        row = Attempt.objects.filter(id=attempt_id, node=self._node_id).values_list("job_id", "claim_id").first()
        return _Known(*row) if row else None
