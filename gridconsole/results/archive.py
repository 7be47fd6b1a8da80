"""All of a job's results as one tar archive, which is put together as it is sent."""

import hashlib
import itertools
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import QuerySet

from gridconsole.jobs.models import Job
from gridconsole.results.models import ResultFile
from gridconsole.storage.models import Piece
from gridconsole.storage.reading import Span, read_spans
from gridconsole.ui.refusals import Refusal

MAX_FILES = 100_000
_SENT_AT_ONCE = 512 * 1024
_TYPES = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}


class _Part(NamedTuple):
    """`text`, or else `size` bytes of a blob from `offset` on."""

    size: int
    text: bytes = b""
    digest: str = ""
    offset: int = 0


class Archive:
    """Everything is in a folder `job-ID`, and there, for an array, in one for each task."""

    def __init__(self, job: Job, rows: QuerySet[ResultFile]) -> None:
        if rows.count() > MAX_FILES:
            raise Refusal(f"An archive holds at most {MAX_FILES:,} files. Use `grid fetch {job.id}`, or choose a task.")
        self._parts = [part for row in rows.iterator() for part in _parts_of(job, row)]
        self._parts.append(_Part(2 * tarfile.BLOCKSIZE, bytes(2 * tarfile.BLOCKSIZE)))
        self.size = sum(part.size for part in self._parts)
        self.version = _version_of(self._parts)
        self._spans = defaultdict[str, list[Span]](list)
        pieces = Piece.objects.filter(blob__in=rows.values("bundle__blob")).order_by("offset")
        for digest, offset, size, path in pieces.values_list("blob", "offset", "size", "path"):
            self._spans[digest].append(Span(offset, size, path))

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        gathered = bytearray()
        for end, part in zip(itertools.accumulate(part.size for part in self._parts), self._parts, strict=True):
            first, last = max(0, start - end + part.size), min(part.size, stop - end + part.size)
            if first >= last:
                continue
            stored = read_spans(self._spans[part.digest], part.offset + first, part.offset + last)
            for data in stored if part.digest else [part.text[first:last]]:
                gathered += data
                if len(gathered) >= _SENT_AT_ONCE:
                    yield bytes(gathered)
                    gathered.clear()
        yield bytes(gathered)


def _version_of(parts: list[_Part]) -> str:
    sha = hashlib.sha256()
    for part in parts:
        sha.update(part.text or f"{part.digest} {part.offset} {part.size}".encode())
    return sha.hexdigest()


def _parts_of(job: Job, row: ResultFile) -> list[_Part]:
    folder = f"job-{job.id}/task-{row.bundle.task_index}" if job.task_count > 1 else f"job-{job.id}"
    member = tarfile.TarInfo(f"{folder}/{row.name}")
    member.type, member.size, member.linkname = _TYPES[row.kind], row.size, row.target
    member.mode = 0o755 if row.executable or not member.isreg() else 0o644
    member.mtime = int(row.bundle.saved_at.timestamp())
    header, padding = member.tobuf(encoding="utf-8"), bytes(-row.size % tarfile.BLOCKSIZE)
    return [
        _Part(len(header), header),
        _Part(row.size, b"", row.bundle.blob_id, row.offset),
        _Part(len(padding), padding),
    ]
