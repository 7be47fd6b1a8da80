"""A bridged job's output, which stays on the front end. Requests and copies pass through Redis, and may be lost."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import cast

import msgspec
from redis import RedisError

from gridconsole import bus
from gridconsole.bridge_protocol import MAX_READ_BYTES, Piece, Read
from gridconsole.jobs.models import Attempt, Job
from gridconsole.protocol import STREAMS, StreamName
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal

_TAIL_BYTES = 64 * 1024
_COPY_KEPT_S = 120
_ASKED_AGAIN_AFTER_S = 10
_PATIENCE_S = 30.0
_FIRST_GLANCE_S = 0.4  # How long a page waits when it has nothing to show yet.
_NO_ANSWER = "The bridge has not sent this output yet."


def channel(pool_id: int) -> str:
    return bus.key("reads", pool_id)


def _copy_key(pool_id: int, ticket: str) -> str:
    return bus.key("piece", pool_id, ticket)


def _copy(pool_id: int, ticket: str) -> tuple[float, Piece] | None:
    stored = cast(bytes | None, bus.client().get(_copy_key(pool_id, ticket)))
    return msgspec.msgpack.decode(stored, type=tuple[float, Piece]) if stored else None


def receive(pool_id: int, piece: Piece) -> None:
    with contextlib.suppress(RedisError):
        earlier, key = _copy(pool_id, piece.ticket), _copy_key(pool_id, piece.ticket)
        bus.client().set(key, msgspec.msgpack.encode((time.time(), piece)), ex=_COPY_KEPT_S)
        bus.client().delete(f"{key}:asked")
        job_id = piece.ticket.partition("-")[0]
        if job_id.isdecimal() and (earlier is None or earlier[1] != piece):
            live.send_on_commit(live.output_group(int(job_id)), live.changed([int(job_id)]))


def _fetch(pool_id: int, wanted: Read, *, good_for_s: float, patience_s: float, is_fussy: bool) -> Piece | None:
    """Viewers of one stream share a request. Unless `is_fussy`, an old copy will do while a new one is on its way."""
    asked_at, redis = time.time(), bus.client()
    try:
        copy = _copy(pool_id, wanted.ticket)
        if copy and asked_at - copy[0] < good_for_s:
            return copy[1]
        if redis.set(f"{_copy_key(pool_id, wanted.ticket)}:asked", b"", nx=True, ex=_ASKED_AGAIN_AFTER_S):
            redis.rpush(channel(pool_id), msgspec.msgpack.encode(wanted))
            redis.expire(channel(pool_id), _ASKED_AGAIN_AFTER_S)
        while not (copy and (copy[0] >= asked_at or not is_fussy)):
            if time.time() - asked_at > patience_s:
                return None
            time.sleep(0.02)
            copy = _copy(pool_id, wanted.ticket)
    except RedisError:
        return None
    return copy[1]


def _overwriting(job: Job, attempt: Attempt) -> str:
    later = job.attempts.filter(task_index=attempt.task_index, number__gt=attempt.number)
    if attempt.current or attempt.output_paths not in later.values_list("output_paths", flat=True):
        return ""
    return "A later attempt wrote to the same file, so see that one's output."


class RemoteOutput:
    """One stream as it stands now. If it cannot be read, `loss` says why."""

    def __init__(self, job: Job, attempt: Attempt, stream: StreamName, obstacle: str, *, may_wait: bool) -> None:
        self.size, self.loss, self._tail = 0, "", b""
        path = attempt.output_paths[STREAMS.index(stream)] if attempt.output_paths else ""
        ticket = f"{job.id}-{attempt.id}-{stream}-{attempt.state}"
        self._pool_id, self._read = job.pool_id, Read(ticket, job.outside_source, job.account, path, -1, _TAIL_BYTES)
        if path and (obstacle := obstacle or _overwriting(job, attempt)):
            self.loss = obstacle
        elif path:
            good_for_s = 10 if attempt.ended_at else 0.5 if may_wait else 2
            patience_s = _PATIENCE_S if may_wait else _FIRST_GLANCE_S
            piece = _fetch(job.pool_id, self._read, good_for_s=good_for_s, patience_s=patience_s, is_fussy=may_wait)
            if piece is None or (piece.problem and (attempt.ended_at or not piece.is_absent)):
                self.loss = piece.problem if piece else _NO_ANSWER
            else:
                self.size, self._tail = piece.size, piece.data
        if self.loss and may_wait:
            raise Refusal(self.loss, HTTPStatus.CONFLICT)

    def last(self, most: int) -> bytes:
        return self._tail[-most:]

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        tail_at = self.size - len(self._tail)
        while start < min(stop, tail_at):
            length = min(MAX_READ_BYTES, min(stop, tail_at) - start)
            wanted = msgspec.structs.replace(self._read, ticket=f"x{secrets.token_hex(8)}", start=start, length=length)
            piece = _fetch(self._pool_id, wanted, good_for_s=0, patience_s=_PATIENCE_S, is_fussy=False)
            with contextlib.suppress(RedisError):
                bus.client().delete(_copy_key(self._pool_id, wanted.ticket))
            if piece is None or len(piece.data) != length:
                raise Refusal((piece and piece.problem) or _NO_ANSWER, HTTPStatus.CONFLICT)
            yield piece.data
            start += length
        yield self._tail[max(0, start - tail_at) : max(0, stop - tail_at)]
