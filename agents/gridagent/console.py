"""The agent's HTTP calls. They use urllib because httpx would add a fifth to an idle agent's memory."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, cast

from gridagent.config import Membership
from gridconsole import protocol
from gridconsole.client.addresses import Addresses, split_addresses
from gridconsole.client.tls import tls_context

_TIMEOUT_S = 60
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class Unreachable(Exception):
    """Worth trying again later."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Console:
    def __init__(self, config: Membership) -> None:
        self.addresses = Addresses(split_addresses(config.url))
        self.tls = {url: tls_context(url, config.ca_file) for url in self.addresses.all}
        self.credential = ""
        self._openers = {
            url: urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=context))
            for url, context in self.tls.items()
        }

    @property
    def url(self) -> str:
        return self.addresses.current

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.credential}", protocol.VERSION_HEADER: str(protocol.VERSION)}

    def open(
        self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPResponse:
        """The answer, unread, unless it is one that is worth waiting out."""
        url = self.url
        request = urllib.request.Request(f"{url}/{path}", body, {**self.headers, **(headers or {})}, method=method)
        try:
            try:
                response = self._openers[url].open(request, timeout=_TIMEOUT_S)
            except urllib.error.HTTPError as error:
                if error.code >= 500 or error.code in _PASSING:
                    raise
                response = error
        except (OSError, http.client.HTTPException) as error:
            self.addresses.turn_from(url)
            raise Unreachable(getattr(error, "reason", error)) from error
        return cast(http.client.HTTPResponse, response)

    def call(
        self, method: str, path: str, body: bytes | None = None, content_type: str = "application/json"
    ) -> tuple[int, dict[str, Any]]:
        with self.open(method, path, body, {"Content-Type": content_type}) as response:
            try:
                return response.status, json.load(response)
            except (OSError, http.client.HTTPException) as error:
                raise Unreachable(error) from error
            except ValueError:
                if method == "PUT" and response.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    return response.status, {"detail": "a proxy in front of the console refuses requests of 4 MB"}
                raise Unreachable("what answered is not a gridconsole") from None

    def download(self, path: str, most_bytes: int) -> bytes:
        """From this console and nowhere else. Whatever is beyond `most_bytes` is left unread."""
        url = self.url
        try:
            with self._openers[url].open(f"{url}/{path}", timeout=_TIMEOUT_S) as response:
                return bytes(response.read(most_bytes))
        except (OSError, http.client.HTTPException) as error:
            self.addresses.turn_from(url)
            raise Unreachable(error) from error


def detail_of(refusal: http.client.HTTPResponse) -> str:
    try:
        return str(json.load(refusal)["detail"])
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        return f"the console answered {refusal.status}"
