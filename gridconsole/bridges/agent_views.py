"""What a bridge asks of the console."""

import functools
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar, cast

import msgspec
import pydantic
from django.db import connection
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST
from redis import RedisError

from gridconsole import bridge_protocol as wire
from gridconsole import bus, protocol
from gridconsole.accounts.secrets import bearer
from gridconsole.bridges import orders, output, reports, services
from gridconsole.bridges.models import Bridge
from gridconsole.jobs.download import BINARY, download
from gridconsole.jobs.models import JobBlob
from gridconsole.pools import enrolment
from gridconsole.pools.requests import Join
from gridconsole.storage.reading import Stored
from gridconsole.ui.refusals import NotFound, Refusal

Message = TypeVar("Message")
_WAIT_S = 1.5  # For something to do. It is within Redis's timeout, and keeps no shutdown waiting.
_HEARTBEAT = timedelta(seconds=5)
_READS_AT_ONCE = 20


def _authenticate(request: HttpRequest) -> Bridge:
    enrolment.check_version(request.headers.get(protocol.VERSION_HEADER, ""))
    return services.authenticate(request.headers.get("Authorization", ""))


def _taking(kind: type[Message]) -> Callable[[Callable[[Bridge, Message], object]], Callable[..., HttpResponse]]:
    def decorate(answer: Callable[[Bridge, Message], object]) -> Callable[..., HttpResponse]:
        @csrf_exempt
        @require_POST
        @functools.wraps(answer)
        def view(request: HttpRequest) -> HttpResponse:
            bridge = _authenticate(request)
            try:
                message = msgspec.msgpack.decode(request.body, type=kind)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise Refusal({"body": str(error)}) from None
            return HttpResponse(msgspec.msgpack.encode(answer(bridge, message)), content_type="application/msgpack")

        return view

    return decorate


@csrf_exempt
@require_POST
def join(request: HttpRequest, scheduler: str) -> JsonResponse:
    enrolment.check_version(request.headers.get(protocol.VERSION_HEADER, ""))
    try:
        wanted = Join.model_validate_json(request.body)
    except pydantic.ValidationError as error:
        raise Refusal.from_pydantic(error.errors()) from None
    services.join(
        wanted, scheduler, bearer(request.headers.get("Authorization", "")), request.META.get("REMOTE_ADDR", "")
    )
    return JsonResponse({"detail": "Joined."})


hello = _taking(wire.Hello)(reports.welcome)
report = _taking(wire.Report)(reports.take)


def _wait_on(key: str, most: int) -> list[bytes]:
    if not connection.in_atomic_block:
        connection.close()  # PostgreSQL's connections are few.
    try:
        first = cast(list[bytes] | None, bus.client().blpop([key], _WAIT_S))
        return [first[1], *(cast(list[bytes] | None, bus.client().lpop(key, most)) or ())] if first else []
    except RedisError:
        time.sleep(_WAIT_S)
        return []


@_taking(wire.Asking)
def take_orders(bridge: Bridge, asking: wire.Asking) -> list[wire.AnyOrder]:
    orders.settle(bridge, asking.outcomes)  # Whatever the session, since they were carried out.
    reports.check_session(bridge, asking.session)
    if ready := orders.deliver(bridge):
        return ready
    return orders.deliver(bridge) if _wait_on(orders.channel(bridge.pool_id), 1) else []


@_taking(wire.Asking)
def take_reads(bridge: Bridge, asking: wire.Asking) -> list[wire.Read]:
    reports.check_session(bridge, asking.session)
    if not bridge.heard_at or abs(timezone.now() - bridge.heard_at) > _HEARTBEAT:
        Bridge.objects.filter(pk=bridge.pk).update(heard_at=timezone.now())
    wanted = _wait_on(output.channel(bridge.pool_id), _READS_AT_ONCE)
    return [msgspec.msgpack.decode(each, type=wire.Read) for each in wanted]


@_taking(wire.Piece)
def piece(bridge: Bridge, sent: wire.Piece) -> None:
    output.receive(bridge.pool_id, sent)


@require_GET
def blob(request: HttpRequest, digest: str) -> HttpResponseBase:
    submitting = orders.open_orders(_authenticate(request).pool_id).values("job")
    if (use := JobBlob.objects.filter(job__in=submitting, blob=digest).select_related("blob").first()) is None:
        raise NotFound("No job that is being submitted to this pool needs this file.")
    return download(Stored(digest, use.blob.size), "", digest, BINARY)
