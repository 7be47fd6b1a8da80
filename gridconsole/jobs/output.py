"""An attempt's output: stored chunks, then an end that is in its row once it has ended, and in Redis until then."""

import contextlib
import secrets
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple, cast

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import IntegrityError, transaction
from django.db.models import F
from redis import RedisError

from gridconsole import bus
from gridconsole.jobs.models import Attempt, Job, OutputChunk
from gridconsole.pools.models import Node
from gridconsole.protocol import MAX_CHUNK_BYTES, StreamName, Tail
from gridconsole.storage import quotas
from gridconsole.storage.models import JobFiles
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal

_LIVE_END_TTL_S = 900
_OFFSET_BYTES = 8


class End(NamedTuple):
    offset: int
    data: bytes


def stream_limit_bytes() -> int:
    return int(settings.OUTPUT_LIMIT_BYTES) // 2


def _live_key(node_id: int, attempt_id: int, stream: StreamName) -> str:
    # With the sender in the key, a node cannot put words into another node's attempts.
    return bus.key("output", node_id, attempt_id, stream)


async def show_live(node_id: int, tail: Tail) -> None:
    value = tail.offset.to_bytes(_OFFSET_BYTES) + tail.data
    await bus.async_client().set(_live_key(node_id, tail.attempt, tail.stream), value, ex=_LIVE_END_TTL_S)
    await live.send(live.output_group(tail.job_id), live.changed([tail.job_id]))


def live_end(node_id: int, attempt_id: int, stream: StreamName) -> End:
    value = b""
    with contextlib.suppress(RedisError):
        value = cast(bytes | None, bus.client().get(_live_key(node_id, attempt_id, stream))) or b""
    return End(int.from_bytes(value[:_OFFSET_BYTES]), value[_OFFSET_BYTES:])


def _stored_size(attempt_id: int, stream: StreamName) -> int:
    last = OutputChunk.objects.filter(attempt_id=attempt_id, stream=stream).order_by("-offset").first()
    return last.offset + last.size if last else 0


def store_chunk(node: Node, attempt_id: int, stream: StreamName, offset: int, data: bytes) -> int:
    """Stores whatever part of `data` is new, and returns how much of the stream is now stored."""
    live_attempts = Attempt.objects.filter(id=attempt_id, node=node, claim_id__isnull=False)
    job_id, owner_id = live_attempts.values_list("job_id", "job__owner_id").first() or (0, 0)
    stored = max(_stored_size(attempt_id, stream), offset)  # After a restore, what came between is gone.
    if not job_id or offset + len(data) > stream_limit_bytes():
        raise Refusal("This output is not wanted.", HTTPStatus.GONE)
    if not (fresh := data[stored - offset :]):
        return stored
    name = f"{attempt_id}-{stream}-{stored}-{secrets.token_hex(4)}"  # A bucket would let a repeat overwrite it.
    path = default_storage.save(f"output/{job_id}/{name}", ContentFile(fresh))
    try:
        with transaction.atomic():
            quotas.lock_files(job_id, owner_id)
            quotas.charge(job_id, "output", len(fresh))
            OutputChunk.objects.create(attempt_id=attempt_id, stream=stream, offset=stored, size=len(fresh), path=path)
    except IntegrityError:
        default_storage.delete(path)  # A repeat of this request got there first.
        return _stored_size(attempt_id, stream)
    live.send_on_commit(live.output_group(job_id), live.changed([job_id]))
    return stored + len(fresh)


def _blank(size: int) -> Iterator[bytes]:
    return (bytes(min(MAX_CHUNK_BYTES, size - done)) for done in range(0, size, MAX_CHUNK_BYTES))


class Output:
    """One stream as it stands now. If it has expired or been deleted, `loss` says so."""

    def __init__(self, attempt: Attempt, stream: StreamName) -> None:
        if attempt.claim_id is None:
            last = bytes(getattr(attempt, stream) or b"")
            end = End(getattr(attempt, f"{stream}_size") - len(last), last)
        else:
            end = live_end(attempt.node_id, attempt.id, stream)
        self._chunks = OutputChunk.objects.filter(attempt=attempt, stream=stream)
        before_end = min(end.offset, stream_limit_bytes()) if end.data else 0
        self._stored = max(_stored_size(attempt.id, stream), before_end)
        self._end = end.data[max(0, self._stored - end.offset) :]
        self.size = self._stored + len(self._end)
        self.loss = ""
        if attempt.claim_id is None and end.offset and not self.size:
            files = JobFiles.objects.filter(job=attempt.job_id, output_gone_at__isnull=False).first()
            if files:
                self.size, self.loss = end.offset, f"This output {files.fate_of('output')}."

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        """Queries now, so that iterating touches only storage."""
        if self.loss:
            raise Refusal(self.loss, HTTPStatus.GONE)
        overlapping = self._chunks.filter(offset__lt=min(stop, self._stored), offset__gt=start - F("size"))
        return self._pieces(list(overlapping.order_by("offset")) if start < self._stored else [], start, stop)

    def _pieces(self, chunks: list[OutputChunk], start: int, stop: int) -> Iterator[bytes]:
        """What was stored after a backup, and so lost in its restore, reads as NUL bytes."""
        position = start
        for chunk in chunks:
            yield from _blank(chunk.offset - position)
            position = chunk.offset + chunk.size
            skipped = max(0, start - chunk.offset)
            with default_storage.open(chunk.path) as file:
                file.seek(skipped)
                yield file.read(stop - chunk.offset - skipped)
        yield from _blank(min(stop, self._stored) - position)
        yield self._end[max(0, start - self._stored) : max(0, stop - self._stored)]

    def last(self, most: int) -> bytes:
        """For showing."""
        return self.loss.encode() or b"".join(self.read(max(0, self.size - most), self.size))


def output_of(job: Job, attempt: Attempt, stream: StreamName, *, may_wait: bool) -> Output:
    """A bridged job's comes from its front end. Unless it `may_wait` for that, it is the last copy, if there is one."""
    outside = job.pool.outside
    return cast(Output, outside.output(job, attempt, stream, may_wait=may_wait)) if outside else Output(attempt, stream)
