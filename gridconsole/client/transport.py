"""Requests to the console, and its refusals as exceptions."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import msgspec

from gridconsole.client.settings import find_login
from gridconsole.client.tls import is_loopback, tls_context

T = TypeVar("T")
_TIMEOUT_S = 60


class GridError(Exception):
    """The console said no. `fields` maps each field at fault to what is wrong with it."""

    def __init__(self, detail: str, status: int | None = None, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.fields = dict(fields or {})


class Unreachable(GridError):
    """The console did not answer, or failed. Trying again later may work."""


class _Problem(msgspec.Struct):
    detail: str
    fields: dict[str, str] = {}


def segment(name: str) -> str:
    return quote(name, safe="")


class Transport:
    def __init__(self, url: str | None = None, token: str | None = None, *, ca_file: str | None = None) -> None:
        """What is not given comes from GRID_URL and GRID_TOKEN, else from `grid login`, else from the local console."""
        login = find_login(url, token, ca_file)
        if login is None:
            raise GridError("No console is known. Run `grid login URL`, or set GRID_URL and GRID_TOKEN.")
        self.login = login
        if not (login.token.isascii() and login.token.isprintable()):
            raise GridError("The API token has characters in it that no token has.")
        try:
            if not login.url.startswith(("http://", "https://")):
                raise ValueError("it must start with http:// or https://")
            self._http = httpx.Client(
                base_url=f"{login.url}/api/v1",
                headers={"Authorization": f"Bearer {login.token}"} if login.token else {},
                verify=tls_context(login.url, login.ca_file) or False,  # Plain HTTP has nothing to verify.
                timeout=_TIMEOUT_S,
                trust_env=not is_loopback(urlsplit(login.url).hostname or ""),
            )
        except (OSError, ValueError, httpx.InvalidURL) as error:
            raise GridError(
                f"Cannot use {login.url}{f' with {login.ca_file}' if login.ca_file else ''}: {error}"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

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
            response = self._http.request(
                method,
                path,
                content=body if body is None or isinstance(body, Iterator) else msgspec.json.encode(body),
                params={name: value for name, value in query.items() if value is not None},
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=patience_s,
            )
        except UnicodeEncodeError:
            raise GridError("The request holds text that is not valid Unicode.") from None
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        if not response.is_success:
            raise self._refusal(response)
        return response

    @contextlib.contextmanager
    def _stream(self, method: str, path: str, headers: Mapping[str, str], **query: Any) -> Iterator[httpx.Response]:
        """The answer, with its body yet to be read."""
        params = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(method, path, params=params, headers=headers) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: httpx.TransportError) -> Unreachable:
        return Unreachable(f"Cannot reach the console at {self.login.url}: {str(error) or 'it timed out'}")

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
