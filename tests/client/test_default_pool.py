"""A command that is given no pool takes the oldest that its user sees."""

import httpx
import pytest
from click.testing import CliRunner

from gridconsole.client.cli import main
from tests.storage.conftest import Wire


@pytest.mark.parametrize("command", ["queues", "policy show", "share", "power-budget", "scavenge", "join line"])
def test_someone_who_sees_no_pool_is_told_so(command, admin, alice, monkeypatch):
    assert admin.rest("PUT", "/pools/default/visibility", {"restricted": True}).status_code == 200
    monkeypatch.setattr(httpx.Client, "_transport_for_url", lambda *_: Wire())
    signed_in = {"GRID_URL": "http://127.0.0.1", "GRID_TOKEN": alice.token}
    result = CliRunner(env=signed_in).invoke(main, command, catch_exceptions=False)
    assert (result.exit_code, result.stderr.partition(".")[0]) == (1, "Error: There is no pool that you can see")
