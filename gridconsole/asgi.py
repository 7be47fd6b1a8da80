import os

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.asgi import get_asgi_application

from gridconsole.ui.body_limit import BodyLimit

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridconsole.settings")
_http = BodyLimit(get_asgi_application(), settings.DATA_UPLOAD_MAX_MEMORY_SIZE)

from gridconsole.control import health, sockets  # noqa: E402  They import models, so Django must be set up first.

application = ProtocolTypeRouter({"http": _http, "websocket": sockets.router, "lifespan": health.lifespan})
