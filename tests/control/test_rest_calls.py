"""What web tells the meter of calls that came over REST."""

import asyncio
import contextlib

import pytest

from gridconsole.client.streams.master import Master
from gridconsole.control import rest_calls
from gridconsole.stream_protocol import Load, Parcel


@pytest.mark.parametrize("ends_during", [Parcel, Load])
def test_a_report_that_the_last_answer_overtakes_is_still_counted(ends_during, monkeypatch):
    class SlowJunction:
        def __init__(self, *_, **__):
            pass

        def opened(self):
            master._outbox.extend([Parcel(1, 0, b""), Load(0, 1, 1, {0: 7})])
            return contextlib.nullcontext([])

        async def say_gone(self, for_s):
            pass

        async def accept(self, message):
            if isinstance(message, ends_during) and getattr(message, "answered", True):
                batch.is_over.set()
                for _ in range(20):
                    await asyncio.sleep(0)
            counted.extend(getattr(message, "answered", {}).values())

    master, batch, counted = Master(1, reruns=0), rest_calls._Batch(8), []
    monkeypatch.setattr(rest_calls, "Junction", SlowJunction)
    asyncio.run(rest_calls._see_through(None, master, batch, 600))
    assert counted == [7]
