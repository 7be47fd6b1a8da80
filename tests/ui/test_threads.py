import asyncio
import contextlib
import threading

from asgiref.sync import sync_to_async

from gridconsole.ui.threads import ReusedThreads


def test_requests_share_a_thread_only_in_turn_and_not_after_an_exception():
    threads, together = {}, threading.Barrier(2, timeout=60)

    async def application(scope, receive, send):
        threads[scope] = await sync_to_async(threading.current_thread)()
        if scope in ("a", "b"):
            await sync_to_async(together.wait)()
        if scope == "failing":
            raise LookupError

    async def ask():
        serve = ReusedThreads(application)
        await asyncio.gather(serve("a", None, None), serve("b", None, None))
        for scope in ("failing", "last"):
            with contextlib.suppress(LookupError):
                await serve(scope, None, None)

    asyncio.run(ask())
    assert threads["a"] is not threads["b"] and {threads["failing"], threads["last"]} == {threads["a"], threads["b"]}
