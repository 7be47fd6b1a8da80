"""Bringing a job's files into a folder. Their names come from a node, so none is trusted."""

import contextlib
import functools
import hashlib
import io
import os
import posixpath
import shutil
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import IO

from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.freshness import Freshness, likeness
from gridconsole.client.paging import every_page
from gridconsole.client.records import Job
from gridconsole.client.results import Fetched, NamedStreams, Result, ResultCalls
from gridconsole.client.transfers import Tell, Ticker
from gridconsole.formats import archives
from gridconsole.formats.confined import Confined, UnsafePath, inner_name, shown
from gridconsole.formats.quantities import format_bytes
from gridconsole.protocol import STREAMS

Read = Callable[[int], Iterable[bytes]]
_READ_BYTES = 1024**2
_SMALL_BYTES = 128 * 1024
_SMALL_AT_ONCE = 200


def fetch(
    client: ResultCalls, job: Job, folder: str | os.PathLike[str], task: int | None, checkpoints: bool, tell: Tell
) -> Fetched:
    client.results(job.id, task=task, limit=1)  # A task that does not exist is refused before a folder is made.
    try:
        inside = Confined(folder)
    except OSError as error:
        raise GridError(f"Cannot write in {os.fspath(folder)}: {error.strerror}.") from None
    with inside:
        fetcher = _Fetcher(client, job, task, inside, tell, Freshness(job.submitted_at.timestamp()))
        if checkpoints:
            fetcher.checkpoints()
        else:
            # Every task's are listed, so that a file lands in the same place whether or not its task is fetched alone.
            fetcher.results(every_page(functools.partial(client.results, job.id)).items)
            fetcher.streams(every_page(functools.partial(client.named_streams, job.id)).items)
        return fetcher.fetched


def fetch_undelivered(
    client: ResultCalls, job: Job, home_of: Callable[[int], str], freshness: Freshness
) -> Iterator[Fetched]:
    """Puts what the nodes could not in each task's own folder, if this machine has that."""
    results, streams = defaultdict[str, list[Result]](list), defaultdict[str, list[NamedStreams]](list)
    for result in every_page(functools.partial(client.results, job.id)):
        results[home_of(result.task)].append(result)
    for named in every_page(functools.partial(client.named_streams, job.id)):
        streams[home_of(named.task)].append(named)
    for home in filter(os.path.isdir, sorted(results.keys() | streams.keys())):
        with Confined(home) as inside:
            fetcher = _Fetcher(client, job, None, inside, lambda text: None, freshness)
            # Where tasks gave one name, their nodes have replaced each other's files, as their schedulers' would.
            is_shared = tasks_clash(results[home])
            fetcher.results(
                [each for each in results[home] if not _is_delivered(each, inside.path, is_shared, freshness)]
            )
            fetcher.streams(streams[home], trusts_nodes=True)
            yield fetcher.fetched


def _is_delivered(result: Result, home: str, is_shared: bool, freshness: Freshness) -> bool:
    """As far as can be told without its digest."""
    path = os.path.join(home, result.to or result.name)
    is_there = freshness.is_from_nodes(path) if result.kind == "file" else os.path.lexists(path)
    return bool(result.to or is_shared) and is_there


def tasks_clash(results: Iterable[Result]) -> bool:
    """Letter case is overlooked, since some disks do so."""
    makers, folders = dict[str, int](), set[str]()
    for each in results:
        name = each.name.casefold()
        folders.update(name[:end] for end, letter in enumerate(name) if letter == "/")
        if each.kind == "folder":
            folders.add(name)
        elif makers.setdefault(name, each.task) != each.task:
            return True
    return not folders.isdisjoint(makers) and len(set(makers.values())) > 1


class _Source:
    """The bytes of results. Small ones come many to a request, which would otherwise cost far more than they do."""

    def __init__(self, client: ResultCalls, job_id: int, results: list[Result], tell: Tell) -> None:
        self._client, self._job_id, self._tell = client, job_id, tell
        self._small = [each.id for each in results if 0 < each.size <= _SMALL_BYTES]
        self._positions = {file_id: position for position, file_id in enumerate(self._small)}
        self._by_digest: dict[str, bytes] = {}

    def read(self, result: Result, start: int) -> Iterable[bytes]:
        if result.digest not in self._by_digest and (first := self._positions.get(result.id)) is not None:
            self._load(self._small[first : first + _SMALL_AT_ONCE])
        if result.digest in self._by_digest:
            return [self._by_digest[result.digest][start:]]
        return self._client.read_result(self._job_id, result.id, start, tell=self._tell)

    def _load(self, ids: list[int]) -> None:
        self._by_digest.clear()
        archive = b"".join(self._client.read_archive(self._job_id, files=ids, tell=self._tell))
        for member in archives.members(io.BytesIO(archive), compressed=False):
            data = archive[member.offset_data : member.offset_data + member.size]
            self._by_digest[hashlib.sha256(data).hexdigest()] = data


class _Fetcher:
    def __init__(
        self, client: ResultCalls, job: Job, task: int | None, inside: Confined, tell: Tell, freshness: Freshness
    ) -> None:
        self._client, self._job_id, self._task, self._inside, self._tell = client, job.id, task, inside, tell
        self._freshness, self._appends = freshness, bool((job.staging or {}).get("append"))
        self.fetched = Fetched(inside.path)

    @contextlib.contextmanager
    def _going_on_after(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except UnsafePath as error:
            self.fetched.problems.append(f"Not fetched: {error}.")
        except (OSError, ValueError, GridError) as error:
            cause = str(getattr(error, "strerror", None) or error).removesuffix(".")
            is_gone = isinstance(error, GridError) and error.status == HTTPStatus.GONE
            (self.fetched.notes if is_gone else self.fetched.problems).append(f"Not fetched: {shown(name)}: {cause}.")

    def results(self, results: list[Result]) -> None:
        if apart := tasks_clash(results):
            self.fetched.notes.append("Tasks gave files the same names, so each task has a folder of its own.")
        wanted = [each for each in results if self._task in (None, each.task)]
        source = _Source(self._client, self._job_id, wanted, self._tell)
        for each in wanted:
            with self._going_on_after(each.name):
                self._result(each, f"task-{each.task}/" * apart + inner_name(each.name), source)

    def _result(self, result: Result, name: str, source: _Source) -> None:
        if result.kind == "folder":
            self._inside.make_folder(name)
        elif result.kind == "link":
            self._inside.symlink(name, result.target)
        else:
            self._file(name, result.size, result.digest, functools.partial(source.read, result), result.executable)
        if result.to:
            self.fetched.notes.append(f"{name} was meant for {result.to}, which is outside this folder.")

    def checkpoints(self) -> None:
        for each in every_page(functools.partial(self._client.checkpoints, self._job_id)):
            if self._task in (None, each.task):
                with self._going_on_after(name := f"job-{self._job_id}-task-{each.task}-checkpoint.tar"):
                    read = functools.partial(self._client.read_checkpoint, self._job_id, each.task, tell=self._tell)
                    self._file(name, each.size, each.digest, read)

    def _file(self, name: str, size: int, digest: str, read: Read, executable: bool = False) -> None:
        found = self._inside.status(name)
        if found and stat.S_ISDIR(found.st_mode):
            raise UnsafePath(f"{shown(name)} is already a folder")
        self._freshness.record_made(self._path(name), digest)
        if found and stat.S_ISREG(found.st_mode) and self._is_kept(name, digest, found.st_size == size):
            self.fetched.present.append(name)
            return
        partial = _partial_name(name, digest)
        begun = self._inside.status(partial)
        going_on = f", going on from {format_bytes(begun.st_size)}" if begun and begun.st_size else ""
        self._tell(f"{name} ({format_bytes(size)}){going_on}{', replacing the one that was here' if found else ''}")
        for _ in range(2):  # What an earlier run left may be damaged.
            with self._inside.resume(partial, executable=executable) as file:
                is_whole = _complete(file, size, read, Ticker(self._tell, size)) == digest
            if is_whole:
                self._finish(partial, name, size)
                return
            self._inside.remove(partial)
        raise GridError("what arrived does not match its SHA-256")

    def _is_kept(self, name: str, digest: str, is_same_size: bool) -> bool:
        may_be_later = self._freshness.may_be_later_steps(self._path(name))
        if not (is_same_size or may_be_later):
            return False
        with self._inside.read(name) as file:
            own = _hash_of(file).hexdigest()
        if may_be_later and not self._freshness.was_made(self._path(name), own):
            self.fetched.notes.append(f"{name} has changed since job {self._job_id} made it, and is left as it is.")
            return True
        return own == digest

    def _path(self, name: str) -> str:
        return os.path.join(self._inside.path, name)

    def _finish(self, partial: str, name: str, size: int) -> None:
        self._inside.rename(partial, name)
        self._freshness.record_brought(self._path(name))
        self.fetched.written.append(name)
        self.fetched.size += size

    def streams(self, named: list[NamedStreams], *, trusts_nodes: bool = False) -> None:
        """With `trusts_nodes`, a file that has been written since the submission is not compared with its stream."""
        parts = defaultdict[tuple[int, str], list[tuple[str, int]]](list)
        for each in named:
            for stream in STREAMS:
                if path := getattr(each, stream):
                    parts[each.task, path] += [(stream, each.attempt)] if getattr(each, f"{stream}_size") else []
        askers = Counter(_stream_name(path).casefold() for _, path in parts)
        for (task, path), sources in parts.items():
            is_delivered = (trusts_nodes or os.path.isabs(path)) and self._freshness.is_from_nodes(self._path(path))
            if self._task in (None, task) and not is_delivered:
                name = f"task-{task}/" * (askers[_stream_name(path).casefold()] > 1) + _stream_name(path)
                with self._going_on_after(path):
                    self._stream(name, task, sources, is_as_asked=name == path or name.startswith(f"task-{task}/"))
                    if name != path and name in self.fetched.written[-1:]:
                        self._note_elsewhere(path, name)

    def _note_elsewhere(self, path: str, name: str) -> None:
        if os.path.isfile(self._path(path)) and not self._freshness.is_from_nodes(self._path(path)):
            self.fetched.notes.append(f"{path} is not from job {self._job_id}, whose output is in {name}.")

    def _stream(self, name: str, task: int, sources: list[tuple[str, int]], *, is_as_asked: bool) -> None:
        """Under any other name than it asked for, what is here may have nothing to do with the job."""
        found, partial = self._inside.status(name), _partial_name(name, "stream")
        if found and not stat.S_ISREG(found.st_mode):
            self._keep_other(name, task)
            return
        try:
            with self._inside.create(partial) as file:
                for stream, attempt in sources:
                    file.writelines(self._client.read_stream(self._job_id, task, stream, attempt, tell=self._tell))
                size = file.tell()
            if found and not self._gives_way(name, partial, task, is_as_asked):
                return
            self._tell(f"{name} ({format_bytes(size)}){', over the one that was here' if found else ''}")
            self._finish(partial, name, size)
        finally:
            with contextlib.suppress(FileNotFoundError):
                self._inside.remove(partial)

    def _gives_way(self, name: str, partial: str, task: int, is_as_asked: bool) -> bool:
        """Whether the file that is here is to be replaced. For a job that appends, `partial` first takes it in."""
        is_stale = is_as_asked and not self._freshness.is_from_nodes(self._path(name))
        with self._inside.read(name) as here, self._inside.read(partial) as stream:
            if is_stale and self._appends:
                with self._inside.create(joined := _partial_name(name, "joined")) as file:
                    shutil.copyfileobj(here, file)
                    shutil.copyfileobj(stream, file)
                self._inside.rename(joined, partial)
                return True
            found = likeness(here, stream, may_follow=self._appends)
        if found == "begins" or (found == "differs" and is_stale):
            return True
        if found == "holds":
            self.fetched.present.append(name)
        else:
            self._keep_other(name, task)
        return False

    def _keep_other(self, name: str, task: int) -> None:
        self.fetched.present.append(name)
        self.fetched.notes.append(
            f"{name} is left as it is, though it is not what the console has for task {task} of job {self._job_id}."
        )


def _stream_name(path: str) -> str:
    """Of one that leads outside the folder, only the last part is kept."""
    return posixpath.basename(path) if path.startswith("/") or ".." in path.split("/") else path


def _partial_name(name: str, version: str) -> str:
    key = hashlib.sha256(f"{name} {version}".encode(errors="replace")).hexdigest()[:16]
    return posixpath.join(posixpath.dirname(name), f".grid-{key}.part")


def _hash_of(file: IO[bytes]) -> "hashlib._Hash":
    sha = hashlib.sha256()
    while data := file.read(_READ_BYTES):
        sha.update(data)
    return sha


def _complete(file: IO[bytes], size: int, read: Read, ticker: Ticker) -> str:
    """Adds what is missing, and returns the digest of the whole."""
    sha = _hash_of(file)
    for data in read(file.tell()) if file.tell() < size else ():
        sha.update(data)
        file.write(data)
        ticker.reach(file.tell())
        if file.tell() > size:
            break
    return sha.hexdigest()
