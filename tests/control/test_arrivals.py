import asyncio

import pytest
from django.db import OperationalError

from gridconsole.control import arrivals
from gridconsole.pools.models import Node


def test_a_credential_finds_its_own_node_or_none(pool):
    node = Node.objects.create(name="n1", pool=pool, credential_digest="one")
    Node.objects.create(name="n2", pool=pool, credential_digest="two")
    assert arrivals._holders(["one", "wrong"]) == {"one": ("one", node.id, pool.id)}


def test_a_crowd_is_asked_for_in_a_few_queries_and_an_outage_fails_only_those_that_met_it(monkeypatch):
    queries = []

    async def holders(digests):
        queries.append(len(digests))
        if "unlucky" in digests:
            raise OperationalError
        return {each: arrivals.Arrival(each, int(each), 1) for each in digests if each.isdigit()}

    async def dial():
        desk = arrivals.Arrivals()
        with pytest.raises(OperationalError):
            await desk.holder_of("unlucky")
        return await asyncio.gather(*map(desk.holder_of, ["wrong", *map(str, range(1200))]))

    monkeypatch.setattr(arrivals, "from_database", lambda _: holders)
    unknown, *found = asyncio.run(dial())
    assert unknown is None and [each.id for each in found] == list(range(1200))
    assert queries == [1, 500, 500, 201]
