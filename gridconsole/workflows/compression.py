"""A large workflow repeats itself, so it fits within the limit on a request once it is compressed."""

import functools
import zlib
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.http import HttpRequest, HttpResponseBase

from gridconsole.accounts.api import TokenAuth
from gridconsole.formats.quantities import format_bytes
from gridconsole.ui.refusals import Refusal

MAX_UNPACKED_BYTES = 128 * 1024**2
MAX_UNPACKED_VALUES = 10_000_000  # Parsed, a value can take twenty times the memory that its text does.
_GZIP = 16 + zlib.MAX_WBITS
View = Callable[..., HttpResponseBase]


def takes_gzip(view: View) -> View:
    @functools.wraps(view)
    def unpacking(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        # This runs before the route's own check of the token, and a stranger must not be able to cause the work.
        if request.headers.get("Content-Encoding", "").lower() == "gzip" and TokenAuth()(request):
            vars(request)["_body"] = _unpacked(request.body)
        return view(request, **arguments)

    return unpacking


def _unpacked(data: bytes) -> bytes:
    try:
        body = zlib.decompressobj(_GZIP).decompress(data, MAX_UNPACKED_BYTES + 1)
    except zlib.error:
        raise Refusal({"body": "is not gzip, though Content-Encoding says so"}, HTTPStatus.BAD_REQUEST) from None
    if len(body) > MAX_UNPACKED_BYTES:
        problem = f"must be at most {format_bytes(MAX_UNPACKED_BYTES)} when unpacked"
        raise Refusal({"body": problem}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    if sum(map(body.count, b",[{")) > MAX_UNPACKED_VALUES:
        problem = f"must have at most {MAX_UNPACKED_VALUES:,} commas and opening brackets when unpacked"
        raise Refusal({"body": problem}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    return body
