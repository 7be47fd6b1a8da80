"""Connections to a port that the task itself listens on. The node's other ports may be other people's."""

import contextlib
import os
import socket

import psutil

from gridagent.runner.ends import Ends, Sink, Source
from gridconsole.line_protocol import Line
from gridconsole.stream_protocol import IN, OUT, Closed, OpenPort

_CONNECT_WITHIN_S = 1.0
_MOST_NAMED = 10
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def connect(line: Line, ends: Ends, wanted: OpenPort) -> None:
    listening = _listening(wanted.port)
    if wanted.port not in listening:
        others = ", ".join(map(str, sorted(listening)[:_MOST_NAMED]))
        hint = f" It listens on {others}." if others else ""
        line.send(Closed(wanted.call, reason=f"Nothing in the task listens on port {wanted.port}.{hint}"))
        return
    host = listening[wanted.port]
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as connection:
            connection.settimeout(_CONNECT_WITHIN_S)
            connection.connect((host.encode(), wanted.port))  # Text would need a codec that may be out of reach.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ends.add(Source(line, wanted.call, OUT, os.dup(connection.fileno())))
            ends.add(Sink(line, wanted.call, IN, os.dup(connection.fileno()), is_socket=True))
    except OSError as error:
        ends.close(wanted.call)
        line.send(Closed(wanted.call, reason=f"Cannot connect to port {wanted.port}: {error.strerror or error}."))


def _listening(port: int) -> dict[int, str]:
    """The address for each of the task's ports. It looks no further once it has found this one."""
    found: dict[int, str] = {}
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            for each in process.net_connections("tcp"):
                if each.status == psutil.CONN_LISTEN and each.laddr:
                    found.setdefault(each.laddr.port, _LOOPBACK.get(each.laddr.ip, each.laddr.ip))
        if port in found:
            break
    return found
