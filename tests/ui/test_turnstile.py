import asyncio

import pytest

from gridconsole.ui import turnstile

CROWD = 5 * turnstile.AT_ONCE


def most_at_once(view, path="/jobs", more_body=False):
    """`view` is given `send`, and an event that is set once the whole crowd has been inside."""
    inside, counts, all_have_come = set(), [], asyncio.Event()

    async def application(scope, receive, send):
        await receive()
        inside.add(scope["number"])
        counts.append(len(inside))
        if len(counts) == CROWD:
            all_have_come.set()
        try:
            await view(send, all_have_come)
        finally:
            inside.remove(scope["number"])

    async def receive():
        return {"type": "http.request", "more_body": more_body}

    async def send(_):
        pass

    async def rush():
        gate = turnstile.Turnstile(application)
        async with asyncio.timeout(60):
            requests = (gate({"number": number, "path": path}, receive, send) for number in range(CROWD))
            await asyncio.gather(*requests, return_exceptions=True)

    asyncio.run(rush())
    assert len(counts) == CROWD
    return max(counts)


async def wait_for_the_rest(_, all_have_come):
    await all_have_come.wait()


@pytest.fixture
def places_never_lapse(monkeypatch):
    monkeypatch.setattr(turnstile, "LOOK_AFTER_S", 3600)


@pytest.mark.parametrize("fails", [False, True])
def test_a_rush_goes_in_a_few_at_a_time_however_they_end(places_never_lapse, fails):
    async def answer(*_):
        await asyncio.sleep(0)
        assert not fails

    assert most_at_once(answer) == turnstile.AT_ONCE


def test_requests_that_only_wait_stop_counting():
    assert most_at_once(wait_for_the_rest) == CROWD


def test_slow_uploads_long_downloads_and_health_checks_hold_no_place(places_never_lapse):
    async def download(send, all_have_come):
        await send({"type": "http.response.start"})
        await all_have_come.wait()

    assert most_at_once(download) == CROWD
    assert most_at_once(wait_for_the_rest, more_body=True) == CROWD
    assert most_at_once(wait_for_the_rest, path="/grid/healthz") == CROWD
