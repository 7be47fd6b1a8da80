"""How `grid` and the agent decide to trust a console."""

import ipaddress
import ssl
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def tls_context(url: str, ca_file: str | None) -> ssl.SSLContext | None:
    """None for plain HTTP. With `ca_file`, only that authority, or that very certificate, is trusted."""
    address = urlsplit(url)
    if address.scheme != "https":
        return None
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # On the console's own machine it is reached over loopback, which its certificate does not name.
        context.check_hostname = not is_loopback(address.hostname or "")
    return context
