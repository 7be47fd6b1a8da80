"""The WebSocket routes."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.routing import URLRouter
from django.conf import settings
from django.urls import path, re_path

from gridconsole import protocol, stream_protocol
from gridconsole.control.agent_socket import AgentSocket
from gridconsole.control.caller_socket import serve_caller
from gridconsole.control.page_socket import PageSocket
from gridconsole.ui.body_limit import Message, Receive, Send

Application = Callable[[Message, Receive, Send], Awaitable[None]]


async def _refuse(scope: Message, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})


def _from_own_pages(application: Application) -> Any:
    """Stricter than Channels' validator, which would admit a page on any other port of this host."""

    async def check(scope: Message, receive: Receive, send: Send) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        origin = headers.get(b"origin", "")
        own = origin in settings.CSRF_TRUSTED_ORIGINS or origin.partition("://")[2] == headers.get(b"host")
        await (application if own else _refuse)(scope, receive, send)

    return check


_pages = _from_own_pages(AuthMiddlewareStack(PageSocket.as_asgi()))
_callers: Any = serve_caller
_anything_else: Any = _refuse
_root = f"{settings.URL_PREFIX}/".lstrip("/")
router = URLRouter(
    [
        path(_root + protocol.SOCKET_PATH, AgentSocket.as_asgi()),
        re_path(
            rf"^{re.escape(_root)}{stream_protocol.SOCKET_PATH}/(?P<job_id>[0-9]{{1,18}})/(?P<caller>[0-9a-f]{{32}})$",
            _callers,
        ),
        path(f"{_root}live", _pages),
        path(f"{_root}live/jobs/<int:job_id>", _pages),
        re_path("", _anything_else),
    ]
)
