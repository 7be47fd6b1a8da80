"""Fetching stored bytes from the console into a file, going on from whatever the file already has."""

import hashlib
import http.client
import os
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from gridagent.console import Console, Unreachable, detail_of
from gridconsole import protocol

_PIECE_BYTES = 256 * 1024
MOST_FRUITLESS_TRIES = 20
LONGEST_PAUSE_S = 5.0


class CannotFetch(Exception):
    """For good. It says why."""


class Abandoned(Exception):
    """Nothing wants it any more."""


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Downloader:
    def __init__(self, console: Console, is_connected: Callable[[], bool]) -> None:
        self._console, self._is_connected = console, is_connected

    def fetch(self, digest: str, size: int, part: Path, abandoned: threading.Event) -> None:
        for _ in range(2):  # The part that it went on from may have been damaged in a crash.
            self._fill(digest, size, part, abandoned)
            if digest_of(part) == digest:
                return
            part.unlink()
        raise CannotFetch("what the console sent does not match its SHA-256")

    def _fill(self, digest: str, size: int, part: Path, abandoned: threading.Event) -> None:
        part.touch()
        fruitless = 0
        while (held := part.stat().st_size) < size:
            try:
                self._append(digest, size, part, abandoned)
                cause = "the answer ended early"
            except Unreachable as error:
                cause = str(error)
            if part.stat().st_size > held and not abandoned.is_set():
                fruitless = 0
                continue
            fruitless += self._is_connected()  # An outage of the whole console is waited out.
            if fruitless >= MOST_FRUITLESS_TRIES:
                raise CannotFetch(f"the console did not send it in {fruitless} tries ({cause})")
            if abandoned.wait(min(LONGEST_PAUSE_S, 0.5 * (fruitless + 1))):
                raise Abandoned

    def _append(self, digest: str, size: int, part: Path, abandoned: threading.Event) -> None:
        held = part.stat().st_size
        headers = {"Range": f"bytes={held}-"} if held else {}
        with self._console.open("GET", f"{protocol.BLOBS_PATH}/{digest}", headers=headers) as response:
            if response.status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
                raise CannotFetch(detail_of(response))
            with part.open("wb" if response.status == HTTPStatus.OK else "ab") as file:
                while not abandoned.is_set() and (piece := _read(response, size - file.seek(0, os.SEEK_END))):
                    file.write(piece)


def _read(response: http.client.HTTPResponse, most: int) -> bytes:
    """The network's troubles pass, unlike those of the disk, which are also `OSError`."""
    try:
        return response.read1(min(most, _PIECE_BYTES)) if most > 0 else b""
    except (OSError, http.client.HTTPException) as error:
        raise Unreachable(error) from error
