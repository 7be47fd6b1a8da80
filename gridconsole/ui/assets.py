"""Static files, served straight from the installed packages: compressed, and cached for good."""

import functools
import os

from django.conf import settings
from django.contrib.staticfiles import finders
from django.contrib.staticfiles.storage import StaticFilesStorage
from django.http import HttpRequest, HttpResponseBase
from django.middleware.gzip import GZipMiddleware
from servestatic.middleware import ServeStaticMiddleware


class VersionedStaticStorage(StaticFilesStorage):
    def url(self, name: str | None) -> str:
        path = _locate(name or "")
        return f"{super().url(name)}?v={os.stat(path).st_mtime_ns:x}" if path else super().url(name)


@functools.cache
def _locate(name: str) -> str | None:
    return finders.find(name)


class CompressedStaticMiddleware(ServeStaticMiddleware):
    async def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = await super().__call__(request)
        if request.path.startswith(settings.STATIC_URL) and response.status_code == 200:
            return GZipMiddleware(lambda _: response).process_response(request, response)
        return response
