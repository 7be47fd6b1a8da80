"""The steady load: separate submissions at a set rate, whatever the console does, and dashboards that stay open."""

import asyncio
import contextlib
import itertools
import json
import random
import re
import threading
import time
from collections.abc import Coroutine
from typing import Self

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Origin

from benchmarks.scale.plain_http import request
from benchmarks.scale.stand_ins import ASKED_AT

NAME = "steady"
_TASK = ["sleep", "1"]
_RETRY_S = 1.0


class Traffic:
    def __init__(self, url: str, tokens: list[str], pools: list[str], sign_ins: list[dict[str, str]]) -> None:
        """There is a dashboard for each sign-in. The first is of all pools, and the rest are of each pool in turn."""
        self._url, self._tokens, self._pools, self._sign_ins = url, tokens, pools, sign_ins
        self.per_s = 0.0
        self.accepted: set[int] = set()
        self.under_way = 0
        self.dashboards_s: list[float] = []
        self.failed_dashboards = 0
        self._is_over = False
        self._errands: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._thread.join()

    def _soon(self, errand: Coroutine[None, None, None]) -> None:
        self._errands.add(task := asyncio.create_task(errand))
        task.add_done_callback(self._errands.discard)

    async def _run(self) -> None:
        for cookies, pool in zip(self._sign_ins, itertools.cycle(["*", *dict.fromkeys(self._pools)])):
            self._soon(self._watch(cookies, pool))
        due_at = time.time()
        while not self._is_over:
            due_at += random.expovariate(self.per_s) if self.per_s else 0.1
            await asyncio.sleep(due_at - time.time())
            if self.per_s:
                self._soon(self._submit())

    async def _submit(self) -> None:
        """It is repeated under one key until it is answered, as a careful user's would be."""
        job = {"command": _TASK, "name": NAME, "pool": random.choice(self._pools), "env": {ASKED_AT: str(time.time())}}
        headers = {"Authorization": f"Bearer {random.choice(self._tokens)}", "Content-Type": "application/json"}
        headers["Idempotency-Key"] = f"{random.getrandbits(64):x}"
        self.under_way += 1
        body = json.dumps(job).encode()
        while (answer := await request(f"{self._url}/api/v1/jobs", "POST", headers, body))[0] != 201:
            assert answer[0] == 0 or answer[0] >= 500, answer
            await asyncio.sleep(_RETRY_S)
        self.accepted.add(int(re.findall(rb'"id": ?([0-9]+)', answer[1])[0]))
        self.under_way -= 1

    async def _watch(self, cookies: dict[str, str], pool: str) -> None:
        """As static/ui/live.js does: it fetches itself again when nudged, at the pace that the page asks for."""
        cookie = {"Cookie": "; ".join(map("=".join, cookies.items()))}
        await asyncio.sleep(random.uniform(0, 2.5))
        async with httpx.AsyncClient(base_url=self._url, headers=cookie, timeout=60, trust_env=False) as http:
            while True:
                with contextlib.suppress(OSError, WebSocketException, httpx.TransportError):
                    address = f"ws{self._url.removeprefix('http')}/live"
                    async with connect(address, additional_headers=cookie, origin=Origin(self._url)) as socket:
                        nudged = asyncio.Event()
                        self._soon(_hear(socket, nudged))
                        while socket.close_code is None:
                            await self._refresh(http, pool, nudged)
                await asyncio.sleep(_RETRY_S)

    async def _refresh(self, http: httpx.AsyncClient, pool: str, nudged: asyncio.Event) -> None:
        nudged.clear()
        answer = await http.get("/dashboard", params={"pool": pool}, headers={"HX-Request": "true"})
        self.dashboards_s.append(took_s := answer.elapsed.total_seconds())
        self.failed_dashboards += not answer.is_success
        pace = re.search(r'data-pace-ms="(\d+)"', answer.text)
        await asyncio.sleep(rest_s := max(int(pace[1]) / 1000 if pace else 0.25, min(3 * took_s, 3)))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(nudged.wait(), max(0.0, 5 - rest_s))


async def _hear(socket: ClientConnection, nudged: asyncio.Event) -> None:
    with contextlib.suppress(WebSocketException):
        async for _ in socket:
            nudged.set()
