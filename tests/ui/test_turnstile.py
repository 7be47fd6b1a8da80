import asyncio

import pytest

from gridconsole.ui import turnstile


def most_at_once(requests, application):
    inside, counts = set(), []

    async def counting(scope, *_):
        inside.add(scope["number"])
        counts.append(len(inside))
        try:
            await application(inside)
        finally:
            inside.remove(scope["number"])

    async def rush():
        gate = turnstile.Turnstile(counting)
        async with asyncio.timeout(60):
            await asyncio.gather(*(gate({"number": n}, None, None) for n in range(requests)), return_exceptions=True)

    asyncio.run(rush())
    assert len(counts) == requests
    return max(counts)


@pytest.mark.parametrize("fails", [False, True])
def test_a_rush_goes_in_a_few_at_a_time_however_they_end(monkeypatch, fails):
    async def answer(_):
        await asyncio.sleep(0)
        assert not fails

    monkeypatch.setattr(turnstile, "LOOK_AFTER_S", 3600)
    assert most_at_once(100, answer) == turnstile.AT_ONCE


def test_requests_that_wait_keep_nobody_out():
    requests, all_are_in = 3 * turnstile.AT_ONCE, asyncio.Event()

    async def wait_for_the_rest(inside):
        if len(inside) == requests:
            all_are_in.set()
        await all_are_in.wait()

    assert most_at_once(requests, wait_for_the_rest) == requests
