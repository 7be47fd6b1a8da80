"""Which node an agent that dials in is. Those that come while the database is being asked are then asked for together.

When thousands reconnect at once, a query each would keep the last waiting until it had given up and dialled again.
"""

import asyncio
from itertools import islice
from typing import NamedTuple

from gridconsole.control.relay import from_database
from gridconsole.rows import sql_at_once

_MOST_PER_QUERY = 500
_GATHER_S = 0.05
_HOLDERS = "SELECT credential_digest, id, pool_id FROM pools_node WHERE credential_digest IN ({})"


class Arrival(NamedTuple):
    credential_digest: str
    id: int
    pool_id: int


def _holders(digests: list[str]) -> dict[str, Arrival]:
    rows = sql_at_once(_HOLDERS.format(", ".join(["%s"] * len(digests))), digests, len(Arrival._fields))
    return {row[0]: Arrival(*row) for row in rows}


class Arrivals:
    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[Arrival | None], str] = {}
        self._asking: asyncio.Task[None] | None = None

    async def holder_of(self, credential_digest: str) -> Arrival | None:
        answer: asyncio.Future[Arrival | None] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = credential_digest
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        return await asyncio.shield(answer)

    async def _ask(self) -> None:
        while self._waiting:
            asked = {each: self._waiting.pop(each) for each in list(islice(self._waiting, _MOST_PER_QUERY))}
            try:
                found = await from_database(_holders)(list(asked.values()))
            except Exception as error:
                for answer in asked:
                    answer.set_exception(error)
            else:
                for answer, digest in asked.items():
                    answer.set_result(found.get(digest))
            await asyncio.sleep(_GATHER_S)
