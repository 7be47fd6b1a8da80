"""Where the console listens, and the URLs that follow from that."""

import errno
import os
import re
import socket
import ssl
from dataclasses import dataclass

import psutil
from click import ClickException

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_PUBLIC_URL = re.compile(
    r"(?P<origin>https?://(\[[0-9a-f:]+\]|[a-z0-9.-]+)(:\d{1,5})?)(?P<prefix>(/[\w~-][\w.~-]*)*)",
    re.ASCII | re.IGNORECASE,
)
_BACKLOG = 4096


@dataclass
class Address:
    host: str
    port: int
    public_url: str | None
    tls_cert: str | None
    tls_key: str | None

    def __post_init__(self) -> None:
        self._prefix = ""
        if self.public_url:
            if not (parts := _PUBLIC_URL.fullmatch(self.public_url.strip().rstrip("/"))):
                raise ClickException(
                    "The public URL must be like https://grid.example.org:8443 or https://example.org/grid."
                )
            self.public_url, self._prefix = parts["origin"].lower() + parts["prefix"], parts["prefix"]
        if self.tls_key and not self.tls_cert:
            raise ClickException("--tls-key needs --tls-cert.")
        if self.tls_cert:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
            except OSError as error:
                raise ClickException(
                    f"--tls-cert and --tls-key must be a PEM certificate and its key, with no passphrase ({error})."
                ) from None

    @property
    def _family(self) -> socket.AddressFamily:
        """It listens on this one alone."""
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def listen(self) -> socket.socket:
        try:
            listener = socket.create_server((self.host, self.port), family=self._family, backlog=_BACKLOG)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise ClickException(f"Port {self.port} is already in use. Choose another with --port.") from None
            cause = str(error.strerror).partition(" (while")[0]
            raise ClickException(f"Cannot listen on {self.host} port {self.port}: {cause}.") from None
        self.port = listener.getsockname()[1]
        return listener

    @property
    def local_url(self) -> str:
        """How this machine reaches the console, whatever stands in front of it."""
        return self._url(_WILDCARDS.get(self.host, self.host)) + self._prefix

    @property
    def tls_options(self) -> list[str]:
        given = {"--tls-cert": self.tls_cert, "--tls-key": self.tls_key}
        return [f"{option}={path}" for option, path in given.items() if path]

    def export(self) -> str:
        """Hands the public URL and this machine's names to Django's settings. Returns the former."""
        names = [self.host]
        if self.host in _WILDCARDS:
            names = [*_own_addresses(self._family), socket.gethostname()]
        public_url = os.environ["GRIDCONSOLE_PUBLIC_URL"] = self.public_url or self._url(names[0])
        allowed = [os.environ.get("GRIDCONSOLE_ALLOWED_HOSTS", ""), *map(_bracketed, names)]
        os.environ["GRIDCONSOLE_ALLOWED_HOSTS"] = ",".join(filter(None, allowed))
        return public_url

    def _url(self, host: str) -> str:
        return f"{'https' if self.tls_cert else 'http'}://{_bracketed(host)}:{self.port}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _own_addresses(family: socket.AddressFamily) -> list[str]:
    """Those that another machine can put in a URL."""
    up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    found = [each for name, addresses in psutil.net_if_addrs().items() if name in up for each in addresses]
    return [
        each.address
        for each in found
        if each.family == family and not each.address.startswith(("127.", "::1", "fe80:"))
    ]
