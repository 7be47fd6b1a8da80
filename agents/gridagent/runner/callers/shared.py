"""The large inputs that calls name. The agent fetches each into the node's cache, and a worker is given a copy."""

import os
import shutil
import time
from collections.abc import Callable, Iterable

from gridagent.journal import Fetched, Wanted
from gridagent.runner.staging.transfers import COPY_BYTES, Transfers

VARIABLE = "GRID_SHARED"
FOLDER = "shared"
_ASK_EVERY_S = 5.0  # An agent that restarts forgets what it was asked.


class SharedFiles:
    def __init__(self, scratch: str, transfers: Transfers, ask: Callable[[Wanted], None]) -> None:
        self.folder = os.path.join(scratch, FOLDER)
        os.makedirs(self.folder, exist_ok=True)
        self._transfers, self._ask = transfers, ask
        self._here = set(os.listdir(self.folder))
        self._problems: dict[str, tuple[str, float]] = {}
        self.ask_at: dict[str, float] = {}  # Those that are being fetched.

    def want(self, digests: Iterable[str]) -> str:
        """Returns why one of them could not be fetched just now, if so."""
        for digest in set(digests) - self._here:
            problem, until = self._problems.get(digest, ("", 0.0))
            if time.monotonic() < until:
                return problem
            self.ask_at.setdefault(digest, 0.0)
        return ""

    def ask(self, now: float) -> None:
        for digest in [digest for digest, at in self.ask_at.items() if at <= now]:
            self.ask_at[digest] = now + _ASK_EVERY_S
            self._ask(Wanted(digest))

    def take(self, news: Fetched) -> None:
        if self.ask_at.pop(news.digest, None) is None:
            return
        if problem := news.problem or self._copy(news.digest):
            self._problems[news.digest] = problem, time.monotonic() + _ASK_EVERY_S
        else:
            self._here.add(news.digest)

    def _copy(self, digest: str) -> str:
        try:
            with self._transfers.open_cached(digest) as source, open(os.path.join(self.folder, digest), "wb") as copy:
                shutil.copyfileobj(source, copy, COPY_BYTES)
        except OSError as error:
            return f"Cannot put a shared input in {self.folder}: {error.strerror}."
        return ""
