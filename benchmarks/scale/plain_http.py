"""One request on a connection of its own. A client library would cost as much as the console that is being measured."""

import asyncio
import contextlib
from collections.abc import Mapping
from urllib.parse import urlsplit


async def request(url: str, method: str, headers: Mapping[str, str], body: bytes = b"") -> tuple[int, bytes]:
    """The status is 0 if no answer came. The answer's body is as it was sent, in chunks or not."""
    address, answer = urlsplit(url), b""
    headers = {**headers, "Host": address.netloc, "Connection": "close", "Content-Length": str(len(body))}
    lines = [f"{method} {address.path}?{address.query} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    with contextlib.suppress(OSError):
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        with contextlib.closing(writer):
            writer.write("\r\n".join(lines).encode() + body)
            answer = await reader.read()
    head, _, content = answer.partition(b"\r\n\r\n")
    return int(head.split()[1]) if content else 0, content
