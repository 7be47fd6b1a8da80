"""Uploading what a claim's runner has packed. An attempt's result waits until its bundles are stored or refused."""

import asyncio
import contextlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus

from gridagent.attempt import Attempt
from gridagent.bundle import Bundle
from gridagent.console import Console, Unreachable
from gridagent.files.threads import in_own_thread
from gridagent.platforms import host
from gridconsole import protocol

_PIECE_BYTES = 4_000_000
_RETRY_S = 1.0
_UPLOADS_AT_ONCE = 2
_CHECKPOINT_REST_S = 1.0  # After one of a task that is still running, which may make several a second.
_MOST_LISTED = 20_000
_MOST_FRUITLESS_PIECES = 10
_FRESH_S = 10.0


class Outbox:
    """The folder belongs to the job's account, so nothing in it is taken on trust."""

    def __init__(
        self, folder: str, console: Console, attempts: Mapping[int, Attempt], on_settled: Callable[[], None]
    ) -> None:
        self._folder, self._console, self._attempts, self._on_settled = folder, console, attempts, on_settled
        self._known: set[Bundle] = set()
        self._turns = asyncio.Semaphore(_UPLOADS_AT_ONCE)
        self._uploads: dict[int, asyncio.Task[None]] = {}  # By attempt.
        self._deadline: asyncio.TimerHandle | None = None
        self._has_given_up = False

    @property
    def is_being_filled(self) -> bool:
        try:
            return time.time() - os.stat(self._folder).st_mtime < _FRESH_S
        except OSError:
            return False

    def look(self) -> None:
        """Follows each reading of the journal: a runner names a bundle before it records its attempt's end."""
        present: set[Bundle] = set()
        with contextlib.suppress(OSError), os.scandir(self._folder) as found:
            present.update(filter(None, (Bundle.named(each.name) for each in itertools.islice(found, _MOST_LISTED))))
        self._known &= present
        for bundle in sorted(present - self._known):
            if attempt := self._attempts.get(bundle.attempt):
                self._known.add(bundle)
                attempt.bundles[bundle.kind] = bundle
                if self._has_given_up:
                    _drop_bundles(attempt)
                elif attempt.id not in self._uploads:
                    self._uploads[attempt.id] = asyncio.create_task(self._upload_all(attempt))

    def forget(self, attempts: Collection[int]) -> None:
        """Their results are committed, so whatever of theirs was refused need not be kept."""
        for bundle in self._known:
            if bundle.attempt in attempts:
                self._delete(bundle)

    def give_up_in(self, delay_s: float) -> None:
        """So that a cancellation is not held up by a large upload, and does not waste one that is nearly done."""
        self._deadline = self._deadline or asyncio.get_running_loop().call_later(delay_s, self._give_up)

    def close(self) -> None:
        for each in filter(None, [self._deadline, *self._uploads.values()]):
            each.cancel()

    def _give_up(self) -> None:
        self._has_given_up = True
        self.close()
        for attempt in self._attempts.values():
            if attempt.bundles:
                _drop_bundles(attempt)
        self._on_settled()

    def _delete(self, bundle: Bundle) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self._folder, bundle.name))

    async def _upload_all(self, attempt: Attempt) -> None:
        while attempt.bundles:
            bundle = next(iter(attempt.bundles.values()))
            async with self._turns:
                refusal = await self._upload(attempt, bundle)
            if refusal:  # The file stays, so that an agent that takes over would be refused too.
                attempt.refusals[bundle.kind] = refusal
            else:
                attempt.refusals.pop(bundle.kind, None)
                self._delete(bundle)
            if attempt.bundles[bundle.kind] == bundle:
                del attempt.bundles[bundle.kind]
            if not attempt.ended:
                await asyncio.sleep(_CHECKPOINT_REST_S)
            if attempt.ended and not attempt.bundles:
                attempt.reported_at = None
                self._on_settled()
        del self._uploads[attempt.id]

    async def _upload(self, attempt: Attempt, bundle: Bundle) -> str:
        """Returns why it was refused."""
        try:
            path = os.path.join(self._folder, bundle.name)
            with open(host.open_plain(path), "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if not stat.S_ISREG(status.st_mode) or status.st_uid != os.stat(self._folder).st_uid:
                    return "the archive on the node was tampered with"
                return await self._send(attempt, bundle, file.fileno(), status.st_size)
        except FileNotFoundError:
            return ""  # The runner has withdrawn it.
        except OSError as error:
            return f"the node cannot read the archive ({error.strerror})"

    async def _send(self, attempt: Attempt, bundle: Bundle, file: int, size: int) -> str:
        address = f"{protocol.BUNDLES_PATH}/{bundle.attempt}/{bundle.kind}/{bundle.digest}?size={size}"
        offset = setbacks = 0

        def put_piece() -> tuple[int, dict[str, object]]:
            piece = host.read_at(file, _PIECE_BYTES, offset)
            return self._console.call("PUT", f"{address}&offset={offset}", piece, "application/octet-stream")

        while setbacks < _MOST_FRUITLESS_PIECES:
            # Withdrawn. Until the end it is seen through anyway, or each checkpoint could be overtaken by the next.
            if attempt.ended and not os.fstat(file).st_nlink:
                return ""
            try:
                status, answer = await in_own_thread(put_piece)
            except Unreachable:
                await asyncio.sleep(_RETRY_S)
                continue
            stored = answer.get("stored")
            if status == HTTPStatus.GONE or (status == HTTPStatus.OK and stored == size):
                return ""
            if status != HTTPStatus.OK or not isinstance(stored, int):
                return str(answer.get("detail") or f"the console answered {status}").rstrip(".")
            setbacks, offset = setbacks + (stored <= offset), stored
        return "the console kept losing its place in the upload"


def _drop_bundles(attempt: Attempt) -> None:
    attempt.were_outputs_dropped |= "outputs" in attempt.bundles
    attempt.bundles.clear()
    attempt.reported_at = None
