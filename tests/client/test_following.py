"""The commands that follow a job or a workflow."""

import httpx
import pytest
from click.testing import CliRunner

from gridconsole.client import Client, api
from gridconsole.client.cli import main
from gridconsole.client.commands import following, jobs, workflows
from tests.storage.conftest import Wire


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 20, "It never gave up."


@pytest.fixture
def wire(monkeypatch):
    wire = Wire()
    monkeypatch.setattr(httpx.Client, "_transport_for_url", lambda *_: wire)
    return wire


@pytest.fixture
def grid(wire, alice):
    runner = CliRunner(env={"GRID_URL": "http://127.0.0.1", "GRID_TOKEN": alice.token})
    return lambda command: runner.invoke(main, command, catch_exceptions=False)


@pytest.mark.parametrize("follow", ["", "-f"])
def test_a_stream_that_is_asked_for_alone_goes_to_standard_output(grid, alice, bench, monkeypatch, follow):
    bench.node()
    job_id = alice.submit()
    bench.run_to_the_end()
    monkeypatch.setattr(Client, "output", lambda self, job, index, stream, **_: f"to {stream}".encode())
    assert grid(f"logs {job_id} --stderr {follow}").stdout == "to stderr"
    both = grid(f"logs {job_id} {follow}")
    assert (both.stdout, both.stderr) == ("to stdout", "to stderr")


@pytest.mark.parametrize("down_at", [0.1, 1.0, 3.0])
@pytest.mark.parametrize("command", ["wait", "workflow wait"])
def test_a_timeout_holds_while_the_console_is_down(grid, wire, alice, monkeypatch, command, down_at):
    steps = [{"name": "only", "job": {"command": ["true"]}}]
    made = alice.rest("POST", "/workflows", {"name": "flow", "steps": steps}).json()
    clock = Clock()
    for module in (api, following, jobs, workflows):
        monkeypatch.setattr(module, "time", clock)
    wire.tamper = lambda request, response: httpx.Response(503) if clock.now > down_at else response
    result = grid(f"{command} {made['jobs']['only'] if command == 'wait' else made['id']} --timeout 5s")
    assert (result.exit_code, int(clock.now)) == (following.TIMED_OUT, 5)
