import asyncio
from types import SimpleNamespace

from gridconsole import bus, protocol
from gridconsole.control import postbox, wire

STATE = protocol.State("boot", protocol.Facts(1, 1, 1, "Linux", "x86_64", "1", ""), protocol.Usage(0, 0, 0), {})
START = protocol.Report(0, [protocol.Started(1, 1, 0, "")], [])
RESULT = protocol.Report(0, [], [protocol.Result(1, 1, protocol.Outcome.COMPLETED)])


def test_heartbeats_gather_and_so_do_starts_while_results_keep_coming(monkeypatch):
    published = []

    async def publish(_, data):
        published.append([each.node_id for each in wire.ENVELOPES.decode(data)])

    async def post_all():
        box = postbox.Postbox(1)
        for node_id, message in enumerate([STATE, STATE, START, RESULT, START, RESULT, STATE, STATE]):
            await box.post(wire.Envelope(node_id, "", "", 0, message))
        assert published == [[0], [1, 2], [3], [4, 5]]
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    monkeypatch.setattr(bus, "async_client", lambda: SimpleNamespace(publish=publish))
    asyncio.run(post_all())
    assert published == [[0], [1, 2], [3], [4, 5], [6, 7]]
