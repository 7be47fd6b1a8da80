"""Requests to the console, and its refusals as exceptions."""

import contextlib
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import msgspec

from gridconsole.client.addresses import Addresses
from gridconsole.client.errors import GridError, Unreachable
from gridconsole.client.settings import Login, find_login
from gridconsole.client.tls import is_loopback, tls_context

T = TypeVar("T")
_TIMEOUT_S = 60
_CONNECT_S = 5  # When there is another address to try.
_FROM_A_PROXY = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class _Problem(msgspec.Struct):
    detail: str
    fields: dict[str, str] = {}


def segment(name: str) -> str:
    if name in (".", ".."):  # A URL would resolve it, and the request would go to what holds the thing meant.
        raise GridError(f"Nothing can be named {name!r}.", HTTPStatus.NOT_FOUND)
    return quote(name, safe="")


def _client_for(url: str, login: Login) -> httpx.Client:
    try:
        if not url.startswith(("http://", "https://")):
            raise ValueError("it must start with http:// or https://")
        return httpx.Client(
            base_url=f"{url}/api/v1",
            headers={"Authorization": f"Bearer {login.token}"} if login.token else {},
            verify=tls_context(url, login.ca_file) or False,  # Plain HTTP has nothing to verify.
            trust_env=not is_loopback(urlsplit(url).hostname or ""),
        )
    except (OSError, ValueError, httpx.InvalidURL) as error:
        raise GridError(f"Cannot use {url}{f' with {login.ca_file}' if login.ca_file else ''}: {error}") from None


class Transport:
    def __init__(self, url: str | None = None, token: str | None = None, *, ca_file: str | None = None) -> None:
        """What is not given comes from GRID_URL and GRID_TOKEN, else from `grid login`, else from the local console."""
        login = find_login(url, token, ca_file)
        if login is None:
            raise GridError("No console is known. Run `grid login URL`, or set GRID_URL and GRID_TOKEN.")
        self.login = login
        if not (login.token.isascii() and login.token.isprintable()):
            raise GridError("The API token has characters in it that no token has.")
        self._addresses = Addresses(login.urls)
        self._has_tried_addresses = not login.other_urls
        self._clients = {url: _client_for(url, login) for url in login.urls}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _send(
        self,
        method: str,
        path: str,
        body: object = None,
        headers: Any = None,
        patience_s: float = _TIMEOUT_S,
        **query: Any,
    ) -> httpx.Response:
        try:
            options = {
                "content": body if body is None or isinstance(body, Iterator) else msgspec.json.encode(body),
                "headers": {"Content-Type": "application/json", **(headers or {})},
            }
            with self._answer(method, path, query, patience_s, options) as response:
                response.read()
        except UnicodeEncodeError:
            raise GridError("The request holds text that is not valid Unicode.") from None
        return response

    def _stream(
        self, method: str, path: str, headers: Mapping[str, str], **query: Any
    ) -> contextlib.AbstractContextManager[httpx.Response]:
        """The answer, with its body yet to be read."""
        return self._answer(method, path, query, _TIMEOUT_S, {"headers": headers})

    @contextlib.contextmanager
    def _answer(
        self, method: str, path: str, query: Mapping[str, Any], patience_s: float, options: Mapping[str, Any]
    ) -> Iterator[httpx.Response]:
        """The next address is tried at once if that can do nothing twice. Otherwise the next call goes there."""
        params = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(patience_s, connect=_CONNECT_S if self.login.other_urls else patience_s)
        may_repeat = method == "GET" or options["headers"].get("Idempotency-Key")
        if not (may_repeat or self._has_tried_addresses):  # Or each command would fail at the same dead address.
            with contextlib.suppress(GridError):
                self._send("GET", "/me")
        self._has_tried_addresses = True
        for url in (urls := self._addresses.in_turn()):
            is_last = url == urls[-1]
            try:
                with self._clients[url].stream(method, path, params=params, timeout=timeout, **options) as response:
                    if response.status_code in _FROM_A_PROXY:
                        self._addresses.turn_from(url)
                        if may_repeat and not is_last:
                            continue
                    if not response.is_success:
                        response.read()
                        raise self._refusal(response)
                    is_last = True  # Its reader has begun.
                    yield response
                    return
            except httpx.InvalidURL:
                raise GridError("That is too long for one request. Name fewer things at once.") from None
            except httpx.TransportError as error:
                self._addresses.turn_from(url)
                if is_last or not (may_repeat or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)):
                    raise Unreachable(f"Cannot reach the console at {url}: {str(error) or 'it timed out'}") from None

    def _refusal(self, response: httpx.Response) -> GridError:
        kind = Unreachable if response.is_server_error else GridError
        try:
            problem = msgspec.json.decode(response.content, type=_Problem)
        except msgspec.DecodeError:
            problem = _Problem(f"{self.login.url} answered {response.status_code} {response.reason_phrase}.")
        return kind(problem.detail, response.status_code, problem.fields)

    def _call(
        self, answer: type[T], method: str, path: str, body: object = None, headers: Any = None, **query: Any
    ) -> T:
        content = self._send(method, path, body, headers, **query).content
        try:
            return msgspec.json.decode(content, type=answer)
        except msgspec.DecodeError as error:
            raise GridError(f"{self.login.url} did not answer as a gridconsole does: {error}") from None
