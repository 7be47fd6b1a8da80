"""`gridconsole doctor`: what is wrong with this machine's settings, and with what they lead to. It mends nothing."""

import stat
import time
import uuid
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
from click import ClickException
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from redis import RedisError, ResponseError

from gridconsole import bus, protocol
from gridconsole.alerts import console_checks
from gridconsole.client.tls import is_loopback, tls_context
from gridconsole.control.wire import WEB_ALIVE_KEY
from gridconsole.jobs.models import OutputChunk
from gridconsole.launcher.setup import explaining_database_errors, has_later_migrations, has_migrations_to_run
from gridconsole.pools.models import Lease, Pool
from gridconsole.storage.models import Piece
from gridconsole.storage.reading import MAX_PIECE_BYTES

_MOST_SKEW_S = 2.0
_PATIENCE_S = 10.0
_UNSAFE_SETTINGS = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'"
_CONNECTIONS = "SELECT count(datname), CAST(current_setting('max_connections') AS int) FROM pg_stat_activity"
_CROWDED = 0.8
_UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}


class Unusable(Exception):
    """What rests on this part cannot be checked."""


class Verdict(NamedTuple):
    part: str
    faults: list[str]
    waits_for: str = ""  # The part without which it was not checked.


def _settings(_: str | None) -> Iterator[str]:
    public = urlsplit(settings.PUBLIC_URL)
    if settings.DEBUG:
        yield "GRIDCONSOLE_DEBUG is on, so an error shows settings and source to anyone."
    if public.scheme != "https" and not is_loopback(public.hostname or ""):
        yield f"GRIDCONSOLE_PUBLIC_URL is {settings.PUBLIC_URL}, so passwords and tokens cross the network unencrypted."
    if settings.DATA_DIR.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield f"Other accounts can enter {settings.DATA_DIR}. Run `chmod 700` on it."
    yield from (each.text for each in console_checks.full_data_disk(set()))


def _database(_: str | None) -> Iterator[str]:
    try:
        with explaining_database_errors():
            executor = MigrationExecutor(connection)
    except ClickException as error:
        raise Unusable(f"Check GRIDCONSOLE_DATABASE_URL. {error.message}") from None
    if has_migrations_to_run(executor):
        raise Unusable("It is empty, or of an older version. Starting the console migrates it.")
    if has_later_migrations(executor):
        yield "A newer version has used it. Upgrade this machine too."
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_UNSAFE_SETTINGS)
            yield from (f"PostgreSQL has {name} off, so a crash can lose jobs." for (name,) in cursor.fetchall())
            cursor.execute(_CONNECTIONS)
            used, most = cursor.fetchone()
            if used > _CROWDED * most:
                yield f"PostgreSQL has {used} of its {most} connections in use. Raise its max_connections."
            cursor.execute("SELECT CAST(extract(epoch FROM clock_timestamp()) AS float)")
            if abs(skew_s := time.time() - cursor.fetchone()[0]) > _MOST_SKEW_S:
                yield f"This machine's clock is {skew_s:+.0f} s from the database's. Have both keep time by NTP."


def _redis(_: str | None) -> Iterator[str]:
    try:
        bus.client().ping()
        memory = bus.client().info("memory")
    except ResponseError:  # A hosted one may not tell.
        return
    except (RedisError, ValueError) as error:
        if settings.PRIVATE_REDIS:
            raise Unusable("None is running. Start `gridconsole up`, or set GRIDCONSOLE_REDIS_URL.") from None
        raise Unusable(f"GRIDCONSOLE_REDIS_URL does not lead to one: {error}") from None
    if memory["maxmemory"] and memory["maxmemory_policy"] != "noeviction":
        yield "It may evict Celery's queues. Set its maxmemory-policy to noeviction."


def _stored_files(_: str | None) -> Iterator[str]:
    try:
        default_storage.delete(default_storage.save(f"doctor-{uuid.uuid4().hex}", ContentFile(b"written")))
    except OSError as error:
        raise Unusable(f"Nothing can be stored: {error}") from None
    for rows in (Piece.objects.exclude(blob=None), OutputChunk.objects.all()):
        if (path := rows.order_by("id").values_list("path", flat=True).last()) and not default_storage.exists(path):
            yield f"The stored file {path} is not here. Every server needs the same data folder, or the same bucket."


def _processes(_: str | None) -> Iterator[str]:
    if not bus.client().exists(WEB_ALIVE_KEY):
        yield "No web is heard. Either none runs, or it has another Redis or secret key than this machine."
    if foreign := Lease.objects.held().exclude(holder__endswith=settings.CONSOLE_ID).first():
        yield f"The control that leads pool {foreign.pool.name} has another secret key than this machine."
    if unled := Pool.objects.exclude(id__in=Lease.objects.held().values("pool")).values_list("name", flat=True):
        yield f"No controller leads pool {', '.join(unled)}. Start `gridconsole control`."
    else:
        yield from (each.text for each in console_checks.workers_stalled(timezone.now(), is_explained=False).troubles)


def _public_address(ca_file: str | None) -> Iterator[str]:
    url = settings.PUBLIC_URL
    is_local = is_loopback(urlsplit(url).hostname or "")
    try:
        trust = tls_context(url, ca_file) or False
        with httpx.Client(base_url=url, verify=trust, timeout=_PATIENCE_S, trust_env=not is_local) as http:
            yield from _through_the_proxy(http)
    except (httpx.HTTPError, OSError) as error:
        advice = " For a private authority, give --ca-file." if "CERTIFICATE" in str(error) else ""
        raise Unusable(f"{url}, the GRIDCONSOLE_PUBLIC_URL, cannot be reached: {error}.{advice}") from None


def _through_the_proxy(http: httpx.Client) -> Iterator[str]:
    health = http.get("/healthz")
    if health.status_code == HTTPStatus.BAD_REQUEST:
        raise Unusable("Web refuses the name that it is asked by. Have the proxy pass on the Host header.")
    if health.status_code == HTTPStatus.NOT_FOUND and settings.URL_PREFIX:
        raise Unusable(f"{health.url} is not found. Have the proxy pass on the whole path, with {settings.URL_PREFIX}.")
    if not health.is_success:
        raise Unusable(f"{health.url} answers {health.status_code} {health.reason_phrase}.")
    if getattr(settings, "SECURE_HSTS_SECONDS", 0) and "Strict-Transport-Security" not in health.headers:
        yield "Web does not believe the proxy. Send X-Forwarded-Proto, and list its address in FORWARDED_ALLOW_IPS."
    knock = http.get(f"/{protocol.SOCKET_PATH}", headers=_UPGRADE | {"Sec-WebSocket-Key": "A" * 22 + "=="})
    if knock.status_code != HTTPStatus.UPGRADE_REQUIRED:  # As an agent of no version is told.
        yield "WebSockets do not get through, so no node can connect. Have the proxy pass on the Upgrade header."
    try:
        is_refused = http.post(f"/{protocol.JOIN_PATH}", content=bytes(MAX_PIECE_BYTES)).status_code == 413
    except httpx.TransportError:
        is_refused = True
    if is_refused:
        yield "The proxy refuses requests of 4 MiB, so files cannot be sent. In nginx, raise client_max_body_size."


_CHECKS: dict[str, tuple[Callable[[str | None], Iterator[str]], tuple[str, ...]]] = {
    "Settings": (_settings, ()),
    "Database": (_database, ()),
    "Redis": (_redis, ()),
    "Stored files": (_stored_files, ("Database",)),
    "Processes": (_processes, ("Database", "Redis")),
    "Public address": (_public_address, ()),
}


def examine(ca_file: str | None) -> Iterator[Verdict]:
    unusable: set[str] = set()
    for part, (check, needed) in _CHECKS.items():
        if missing := next((each for each in needed if each in unusable), ""):
            yield Verdict(part, [], missing)
            continue
        faults: list[str] = []
        try:
            faults.extend(check(ca_file))
        except Unusable as fault:
            faults.append(str(fault))
            unusable.add(part)
        yield Verdict(part, faults)
