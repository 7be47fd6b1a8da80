"""The three kinds of server process."""

import ctypes
import os
import platform
import resource
import socket
import threading
import warnings

from click import ClickException
from django.conf import settings

from gridconsole import protocol
from gridconsole.datadir import DataDir
from gridconsole.launcher.address import Address
from gridconsole.launcher.pauses import shorten_pauses
from gridconsole.launcher.setup import load_django, prepare_database

_MOST_CONTROL_CONNECTIONS = 10_000
_M_ARENA_MAX = -8  # From malloc.h.
_OPEN_FILES = 65_536
_WAITING_CONNECTIONS = 4096  # Linux's usual most.
# Longer than httpx (5 s) and nginx (60 s) keep an idle connection, or a request could be sent on one as it closes.
_KEEP_ALIVE_S = 75


def _get_ready() -> None:
    load_django()
    if settings.STARTING_FILE:
        return  # `up` has seen to the rest.
    if settings.PRIVATE_REDIS and not DataDir().redis_socket.exists():
        raise ClickException("Set GRIDCONSOLE_REDIS_URL. Only `gridconsole up` starts a Redis of its own.")
    prepare_database()


def _share_one_heap() -> None:
    """glibc would give each thread its own, which would stay as large as the largest report that it had served."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def run_web(address: Address, inherited_fd: int | None) -> None:
    import uvicorn
    from django.urls import get_resolver

    _share_one_heap()
    if inherited_fd is None:
        listener = address.listen()
        address.export()
    else:
        listener = socket.socket(fileno=inherited_fd)
    _get_ready()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    config = uvicorn.Config(
        "gridconsole.asgi:application",
        ws="websockets-sansio",
        ws_max_size=protocol.MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        # By default uvicorn believes loopback, where any job could then forge its way round the sign-in throttle.
        proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,
        timeout_graceful_shutdown=3,
        backlog=_WAITING_CONNECTIONS,
        timeout_keep_alive=_KEEP_ALIVE_S,
        ssl_certfile=address.tls_cert,
        ssl_keyfile=address.tls_key,
    )
    config.load()
    get_resolver().reverse_dict  # noqa: B018  Imports every view now, rather than in the first request.
    shorten_pauses()
    uvicorn.Server(config).run([listener])


def run_control() -> None:
    load_django()
    if connections := settings.DATABASES["default"]["OPTIONS"].get("pool"):
        # Each pool that it leads keeps one, and would otherwise starve the rest. Its threads bound how many it opens.
        connections["max_size"] = _MOST_CONTROL_CONNECTIONS
    _get_ready()
    from celery.beat import Service

    from gridconsole.celery import CONTROL_QUEUE, app
    from gridconsole.control.bootstep import Controllers

    app.steps["worker"].add(Controllers)
    # A thread, because Celery's own embedded beat is a fork, which a killed worker would leave behind.
    beat = Service(app, scheduler_cls="celery.beat:Scheduler")
    threading.Thread(target=beat.start, name="beat", daemon=True).start()
    _run_celery(CONTROL_QUEUE, "--pool=threads", "--concurrency=4")


def run_worker() -> None:
    _get_ready()
    from gridconsole.celery import BACKGROUND_QUEUE

    # Two may be on imports or replays, one may wait for minutes on a git server, and one may be expiring files.
    _run_celery(BACKGROUND_QUEUE, "--pool=prefork", "--concurrency=5")


def _run_celery(queue: str, *options: str) -> None:
    from celery import signals
    from celery.exceptions import SecurityWarning

    from gridconsole.celery import app

    warnings.simplefilter("ignore", SecurityWarning)  # `up` runs as root in order to give each job its own account.
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Django's logging.
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    shorten_pauses()
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.start(["--quiet", "worker", f"--queues={queue}", f"--hostname={queue}-{os.getpid()}@%h", *quiet, *options])
