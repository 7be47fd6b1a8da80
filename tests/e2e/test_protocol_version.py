"""A real agent, made to speak the protocol before this one."""

import signal
import sys

import pytest

from gridagent.config import EXIT_REFUSED
from gridconsole import protocol

OLDER_AGENT = "from gridconsole import protocol; protocol.VERSION -= 1; from gridagent.cli import main; main()"


@pytest.mark.parametrize("has_joined", [False, True])
def test_an_older_agent_is_told_what_to_do_and_stops_trying(console, own_pool, unique, has_joined):
    name = unique("node")
    if has_joined:
        console.node(name, pool=own_pool).stop(signal.SIGTERM)
    options = [f"--url={console.url}", f"--state-dir={console.folder}/agent-{name}", f"--scratch-dir={console.folder}"]
    env = {} if has_joined else {"GRID_JOIN_TOKEN": console.admin.create_join_token(own_pool).token}
    agent = console.spawn([sys.executable, "-c", OLDER_AGENT, "run", f"--name={name}", *options], env)
    assert agent.process.wait(60) == EXIT_REFUSED and "Traceback" not in agent.output
    assert f"agent protocol {protocol.VERSION}" in agent.output and "join line" in agent.output
