import os
import socket
import subprocess

import pytest
from django.db import connections

from gridconsole import batches
from gridconsole.accounts.sign_on import config
from gridconsole.bridges import agent_views, orders
from gridconsole.health import census, twins
from gridconsole.jobs import snapshot
from tests.access.world import World
from tests.e2e.conftest import own_pool  # noqa: F401
from tests.receivers import Webhook

WAYS_OUT = (
    (socket.socket, ("connect", "connect_ex", "sendto", "sendmsg")),
    (socket, ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo")),
    (subprocess.Popen, ("_execute_child",)),
    (os, ("fork", "posix_spawn", "posix_spawnp", "system")),
)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def sealed(webhook, monkeypatch):
    """Whatever a request names, this process can neither connect to it nor run it."""

    def refuse(*arguments, **options):
        raise ConnectionRefusedError("This test lets nothing out.")

    with monkeypatch.context() as patch:
        for holder, names in WAYS_OUT:
            for name in names:
                patch.setattr(holder, name, refuse)
        yield


@pytest.fixture
def world(alice, bob, operator, admin, bench, webhook, sealed, tmp_path, settings, monkeypatch):
    settings.CONFIG_FILE = tmp_path / "gridconsole.toml"
    settings.CONFIG_FILE.write_text('[provisioners.cloud]\nstart = ["true"]\nstop = ["true"]\n')
    settings.MAIL_URL = f"mailto://127.0.0.1:{webhook.server_port}?from=grid@example.org"
    provider = {"ISSUER": f"http://127.0.0.1:{webhook.server_port}", "CLIENT_ID": "grid", "USER_GROUPS": "*"}
    settings.SIGN_ON = config.read({config.PREFIX + name: value for name, value in provider.items()})
    # Nothing answers while a request waits, and the test's transaction must outlast one that gives up its connection.
    monkeypatch.setattr(orders, "CONFIRM_WITHIN_S", 0)
    monkeypatch.setattr(agent_views, "_WAIT_S", 0)
    monkeypatch.setattr(batches, "PAUSE_S", 0)
    with monkeypatch.context() as patch:
        patch.setattr(connections["default"], "close", lambda: None)
        yield World(alice, bob, operator, admin, bench, webhook.url, tmp_path)
    census.reusable.forget()
    twins.reusable.forget()
    snapshot.survey_of.forget()
