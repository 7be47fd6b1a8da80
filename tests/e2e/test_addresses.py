"""A console with several addresses, each of which may fail."""

import contextlib

import pytest

from gridconsole.client import Client, Unreachable
from tests.relay import Relay
from tests.rig import PATIENCE_S


@pytest.fixture
def ways(console):
    with Relay(console.port) as first, Relay(console.port) as second:
        yield first, second, f"{first.url},{second.url}/"


def test_an_agent_joins_and_works_through_whichever_answers(console, ways, own_pool, unique):
    first, second, both = ways
    with first.severed(silently=False):
        agent = console.node(unique("far"), "--url", both, pool=own_pool)
    with second.severed(silently=False):
        job = console.admin.submit(["seq", "50000"], pool=own_pool)
        assert console.admin.wait(job.id, PATIENCE_S).state == "completed"
        assert console.admin.output(job.id).split() == [b"%d" % each for each in range(1, 50001)]
        agent.stop()


def test_grid_remembers_them_all_and_uses_the_next(console, ways, tmp_path):
    first, _, both = ways
    env = {"XDG_CONFIG_HOME": str(tmp_path), "GRIDCONSOLE_DATA_DIR": str(tmp_path)}
    assert console.run("grid", "login", both, "--token", console.admin.login.token, env=env).returncode == 0
    first.shutdown()
    first.server_close()
    done = console.run("grid", "shell", "--", "echo", "through", env=env, input="")
    assert (done.returncode, done.stdout) == (0, "through\n"), done.stderr


def test_a_first_request_that_changes_something_goes_to_an_address_that_works(console, ways, unique):
    first, _, both = ways
    with first.severed(silently=False), Client(both, console.admin.login.token) as client:
        client.submit(["true"], name=(name := unique("job")))
        assert client.jobs(q=name).count == 1


@pytest.mark.parametrize("key", [None, "once"])
def test_a_request_that_may_have_arrived_is_sent_again_only_if_that_is_harmless(console, ways, key, unique):
    first, _, both = ways
    client, name = Client(both, console.admin.login.token), unique("job")
    client.me()
    with first.severed(silently=False):
        with contextlib.nullcontext() if key else pytest.raises(Unreachable):
            client.submit(["true"], name=name, idempotency_key=key)
        assert client.jobs(q=name).count == bool(key)
