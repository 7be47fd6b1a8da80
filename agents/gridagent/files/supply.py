"""Keeping a claim's tasks from its runner until the cache has their files."""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from gridagent.files.cache import Cache, Need
from gridagent.files.download import CannotFetch
from gridagent.files.shelves import Key
from gridagent.journal import End, Setup
from gridconsole.formats.confined import shown
from gridconsole.protocol import MAX_TEXT_LENGTH, Handed, Outcome, Staging, Task, Variant

_FETCHES_AT_ONCE = 4


class Supply:
    def __init__(
        self,
        setup: Setup,
        cache: Cache,
        ask_handed: Callable[[int, int], Awaitable[list[Handed]]],
        on_ready: Callable[[Task, Variant | None], None],
        on_failure: Callable[[End], None],
    ) -> None:
        self._inbox, self._cache, self._on_ready, self._on_failure = setup.inbox, cache, on_ready, on_failure
        staging = setup.work.staging or Staging()
        self._common = [*map(Need.of, staging.packages), *map(Need.of, staging.inputs)]
        self._job_id, self._takes, self._ask_handed = setup.work.job_id, bool(staging.takes), ask_handed
        self._unasked: set[int] = set()
        self._own: dict[int, list[Need]] = {}  # By attempt, until it ends.
        self._linked: set[Key] = set()
        with contextlib.suppress(FileNotFoundError):  # The cache may have been wiped since an earlier agent made it.
            self._linked = {Key("files", digest) for digest in os.listdir(setup.inbox)}
        # An earlier agent linked files for tasks that this one knows nothing of, so those stay as long as the claim.
        self.in_use = Counter(self._linked) + Counter(need.key for need in self._common)
        self.pending: dict[int, tuple[Task, Variant | None]] = {}
        self._fetching: tuple[int, asyncio.Task[None]] | None = None

    def add(self, task: Task, variant: Variant | None) -> None:
        if task.attempt in self._own:
            return
        own = [*(variant.inputs or ()), *filter(None, [variant.resume_from])] if variant else []
        self._own[task.attempt] = [Need.of(each) for each in own]
        self.in_use.update(need.key for need in self._own[task.attempt])
        self.pending[task.attempt] = task, variant
        if self._takes or (variant and variant.takes):
            self._unasked.add(task.attempt)
        self._advance()

    def release(self, attempts: Iterable[int]) -> None:
        """They have ended, or will never start."""
        for attempt in attempts:
            self.pending.pop(attempt, None)
            self._unasked.discard(attempt)
            for need in self._own.pop(attempt, ()):
                self.in_use[need.key] -= 1
                if not self.in_use[need.key]:
                    del self.in_use[need.key]
                    self._linked.discard(need.key)
                    with contextlib.suppress(OSError):
                        os.unlink(os.path.join(self._inbox, need.key.digest))
        if self._fetching and self._fetching[0] not in self.pending:
            self._fetching[1].cancel()
            self._fetching = None
            self._advance()

    async def provide(self, need: Need) -> None:
        """For a task that is running already. The file stays as long as the claim."""
        self.in_use[need.key] += 1
        await self._cache.get(need)
        self._link(need)

    def _advance(self) -> None:
        while self.pending and not self._fetching:
            attempt = next(iter(self.pending))
            if attempt in self._unasked:
                self._fetching = attempt, asyncio.create_task(self._ask(attempt))
                return
            needs = [need for need in (*self._common, *self._own[attempt]) if need.key not in self._linked]
            if lacking := [need for need in needs if not self._cache.has(need)]:
                self._fetching = attempt, asyncio.create_task(self._fetch(attempt, lacking))
                return
            task, variant = self.pending.pop(attempt)
            try:
                for need in needs:
                    self._link(need)
            except OSError as error:
                self._on_failure(_failure(attempt, need, error))
            else:
                self._on_ready(task, variant)

    def _link(self, need: Need) -> None:
        if need.key.shelf == "files" and need.key not in self._linked:
            os.link(self._cache.shelves.path(need.key), os.path.join(self._inbox, need.key.digest))
        self._linked.add(need.key)
        self._cache.note_use(need)

    async def _ask(self, attempt: int) -> None:
        task, variant = self.pending[attempt]
        try:
            handed = await self._ask_handed(self._job_id, task.index)
        except CannotFetch as error:
            del self.pending[attempt]
            reason = f"Cannot take the results of earlier steps: {str(error).rstrip('.')}."
            self._on_failure(End(attempt, Outcome.FAILED, reason[:MAX_TEXT_LENGTH]))
        else:
            self._own[attempt] += (needs := [Need.of(each) for each in handed])
            self.in_use.update(need.key for need in needs)
            self.pending[attempt] = task, replace(variant or Variant(), handed=handed)
        self._unasked.discard(attempt)
        self._fetching = None
        self._advance()

    async def _fetch(self, attempt: int, lacking: list[Need]) -> None:
        failures: list[End] = []

        async def fetch_in_turn() -> None:
            while lacking and not failures:
                need = lacking.pop(0)
                try:
                    await self._cache.get(need)
                except (CannotFetch, OSError) as error:
                    failures.append(_failure(attempt, need, error))

        await asyncio.gather(*(fetch_in_turn() for _ in range(_FETCHES_AT_ONCE)))
        self._fetching = None
        if failures:
            del self.pending[attempt]
            self._on_failure(failures[0])
        self._advance()


def _failure(attempt: int, need: Need, error: Exception) -> End:
    """A full disk is the node's fault, so the task goes elsewhere at no cost in retries."""
    what = f"the {'package' if need.key.shelf == 'packages' else 'file'} {shown(need.name)}"
    if isinstance(error, OSError):
        return End(attempt, Outcome.LOST, f"The node cannot cache {what}: {error.strerror or error}.")
    return End(attempt, Outcome.FAILED, f"Cannot fetch {what}: {str(error).rstrip('.')}."[:MAX_TEXT_LENGTH])
