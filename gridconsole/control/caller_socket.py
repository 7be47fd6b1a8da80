"""A caller's WebSocket. Only a job's owner may open it, with an API token, and only for as long as that is good."""

import asyncio
import contextlib
from http import HTTPStatus

import msgspec
from django.db import DatabaseError
from redis import RedisError

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action
from gridconsole.accounts.secrets import bearer
from gridconsole.accounts.tokens import user_with_token
from gridconsole.control import tethers
from gridconsole.control.junction import LOOK_EVERY_S, Junction
from gridconsole.control.relay import from_database
from gridconsole.jobs.queries import find_job
from gridconsole.stream_protocol import TETHER_S, FromCaller, Load, ToCaller
from gridconsole.ui.body_limit import Message, Receive, Send
from gridconsole.ui.refusals import Conflict, Refusal

_decoder: msgspec.msgpack.Decoder[FromCaller] = msgspec.msgpack.Decoder(FromCaller)
_DONE, _NOT_OF_THE_PROTOCOL, _RESTARTING = 1000, 1007, 1012
_CAME_BACK_WITHIN_S = 1.5 * TETHER_S  # After a tethered job has been cancelled, which is then the reason on record.


def _owner(authorization: str, job_id: int) -> User:
    if (user := user_with_token(bearer(authorization))) is None:
        raise Refusal({"Authorization": "needs a valid API token, as `Bearer TOKEN`"}, HTTPStatus.UNAUTHORIZED)
    if (job := find_job(user, job_id, Action.ENTER_JOB)).pool.is_bridged:
        raise Conflict(f"Job {job.id} is in pool {job.pool}, which another scheduler runs. Use that one's tools.")
    return user


async def serve_caller(scope: Message, receive: Receive, send: Send) -> None:
    route, authorization = scope["url_route"]["kwargs"], dict(scope["headers"]).get(b"authorization", b"")
    job_id, credential = int(route["job_id"]), authorization.decode("latin-1")
    await receive()
    try:
        user = await from_database(_owner)(credential, job_id)
    except Refusal as refusal:
        await send({"type": "websocket.http.response.start", "status": refusal.status, "headers": []})
        await send({"type": "websocket.http.response.body", "body": str(refusal).encode()})
        return
    await send({"type": "websocket.accept"})

    async def deliver(message: ToCaller) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # It has closed, as `_listen` is about to hear.
            await send({"type": "websocket.send", "bytes": msgspec.msgpack.encode(message)})

    junction, code = Junction(user, job_id, route["caller"], deliver), _RESTARTING
    with contextlib.suppress(RedisError):
        async with junction.opened() as duties:
            own = asyncio.create_task(_listen(receive, junction)), asyncio.create_task(_hold(credential, job_id))
            try:
                done, _ = await asyncio.wait([*own, *duties], return_when="FIRST_COMPLETED")
            finally:
                for task in own:
                    task.cancel()
            code = done.pop().result() or _DONE
        if code != _RESTARTING:
            await junction.accept(Load(0, 0, 0, {}, is_last=True))
            await junction.say_gone(0 if code == _DONE else _CAME_BACK_WITHIN_S)
    with contextlib.suppress(OSError, RuntimeError):
        await send({"type": "websocket.close", "code": code if code == _NOT_OF_THE_PROTOCOL else _RESTARTING})


async def _listen(receive: Receive, junction: Junction) -> int:
    """Returns the code that the socket closes with."""
    while (event := await receive())["type"] == "websocket.receive":
        try:
            message = _decoder.decode(event.get("bytes") or b"")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _NOT_OF_THE_PROTOCOL
        await junction.accept(message)
    return int(event["code"])


async def _hold(authorization: str, job_id: int) -> None:
    """Keeps the job's tether, and returns once the token is no longer good."""
    while True:
        await tethers.hold(job_id)
        await asyncio.sleep(LOOK_EVERY_S)
        with contextlib.suppress(DatabaseError):
            if await from_database(user_with_token)(bearer(authorization)) is None:
                return
