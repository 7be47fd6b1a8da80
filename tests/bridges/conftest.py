from datetime import timedelta

import pytest
from django.utils import timezone

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.models import User
from gridconsole.bridges import agent_views, orders
from tests.bridges.scripted import QUEUE, ScriptedBridge, node, ok


@pytest.fixture(autouse=True)
def nothing_waits(monkeypatch):
    """The scripted bridge answers only between requests."""
    monkeypatch.setattr(orders, "CONFIRM_WITHIN_S", 0)
    monkeypatch.setattr(agent_views, "_WAIT_S", 0)


@pytest.fixture
def later(monkeypatch):
    def move(**span):
        now = timezone.now
        monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(**span))

    return move


@pytest.fixture
def alice(alice):
    User.objects.filter(id=alice.user.id).update(unix_account="ali")
    return alice


def in_control(admin, pool, kind):
    bridge = ScriptedBridge.of_new_pool(admin, pool, kind)
    ok(bridge.join())
    bridge.hello()
    bridge.switch(True)
    return bridge


@pytest.fixture
def slurm(admin):
    bridge = in_control(admin, "cluster", "slurm")
    partitions = wire.Partition("main", is_default=True), wire.Partition("short", max_time_s=1800)
    settings = wire.Settings(partitions, has_limits=True, enforces_limits=True)
    bridge.has(node("n1", gpus=4), node("n2", gpus=4, partitions="main,short"), settings=settings)
    bridge.poll(QUEUE)
    return bridge


@pytest.fixture
def htcondor(admin):
    bridge = in_control(admin, "flock", "htcondor")
    slots = (wire.Slot("slot1", "partitionable", "unclaimed, idle", 4, 8192, 2),)
    bridge.has(node("h1", gpus=2, start="true", slots=slots), node("h2", start="KeyboardIdle > 60"))
    bridge.poll(QUEUE)
    return bridge
