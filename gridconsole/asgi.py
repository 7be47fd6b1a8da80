import os

import django
from asgiref.sync import AsyncToSync
from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler

from gridconsole.ui.body_limit import BodyLimit
from gridconsole.ui.threads import ReusedThreads
from gridconsole.ui.turnstile import Turnstile


class _OneHopHandler(ASGIHandler):
    """Every view is synchronous, so a request stays in its thread from the first middleware to the last.

    Django's own handler would go back to the event loop before the view, and for each `process_view`.
    """

    _middleware_chain: object

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)
        assert isinstance(self._middleware_chain, AsyncToSync), "The first middleware, for static files, is async."
        self._middleware_chain = self._middleware_chain.awaitable


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridconsole.settings")
django.setup(set_prefix=False)
_http = BodyLimit(Turnstile(ReusedThreads(_OneHopHandler())), settings.DATA_UPLOAD_MAX_MEMORY_SIZE)

from gridconsole.control import health, sockets  # noqa: E402  They import models, so Django must be set up first.

application = ProtocolTypeRouter({"http": _http, "websocket": sockets.router, "lifespan": health.lifespan})
