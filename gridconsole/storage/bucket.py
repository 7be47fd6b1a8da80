"""Stored files in S3-compatible storage. It is imported only when a bucket is set, and needs the `s3` extra."""

import contextlib
import errno
import functools
from collections.abc import Iterator
from http import HTTPStatus
from typing import IO, Any

from botocore.exceptions import BotoCoreError, ClientError
from django.core.files.base import ContentFile
from storages.backends.s3 import S3Storage

_FILES_KEPT = 4  # Of at most 4 MiB each. A reader opens the same piece for every buffer that it fills.


@contextlib.contextmanager
def _as_a_disk_would(name: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        status = getattr(error, "response", None) and error.response["ResponseMetadata"]["HTTPStatusCode"]
        codes = {HTTPStatus.NOT_FOUND: errno.ENOENT, HTTPStatus.INSUFFICIENT_STORAGE: errno.ENOSPC}
        if "NoSuchBucket" in str(error):  # Which must not pass for one missing file.
            status = None
        raise OSError(codes.get(status, errno.EIO), str(error), name) from None  # type: ignore[arg-type]


class BucketStorage(S3Storage):
    """Its files are small and never change, so each is one request, and may be remembered."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._content = functools.lru_cache(_FILES_KEPT)(self._fetch)

    def _fetch(self, name: str) -> bytes:
        with _as_a_disk_would(name):
            return bytes(self.bucket.Object(self._normalize_name(name)).get()["Body"].read())

    def _open(self, name: str, mode: str = "rb") -> ContentFile:
        return ContentFile(self._content(name), name)

    def _save(self, name: str, content: IO[bytes]) -> str:
        with _as_a_disk_would(name):
            self.bucket.Object(self._normalize_name(name)).put(Body=content.read())
        return name

    def listdir(self, name: str) -> tuple[list[str], list[str]]:
        with _as_a_disk_would(name):
            return super().listdir(name)

    def exists(self, name: str) -> bool:
        with _as_a_disk_would(name):
            return bool(super().exists(name))

    def delete(self, name: str) -> None:
        self._content.cache_clear()
        with _as_a_disk_would(name):
            super().delete(name)
