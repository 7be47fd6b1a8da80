import signal

from gridconsole.protocol import Checkpointing, Staging
from tests.agent.scripted_console import assign
from tests.rig import PATIENCE_S, until


def test_an_agent_that_is_refused_while_it_stops_leaves_quietly(scripted, workspace):
    agent = scripted.agent("a")
    order = assign(1, f"trap '' TERM; cd {workspace}; touch begun; until [ -e go ]; do sleep 0.05; done", [])
    order.work.staging = Staging(checkpoint=Checkpointing(["state"], "TERM", 600))  # So the agent waits for it.
    agent.order(order)
    until((workspace / "begun").exists)
    scripted.is_refusing = True
    agent.program.process.send_signal(signal.SIGTERM)
    until(lambda: scripted.refusals)  # The console hung up at its farewell, so it has dialled again.
    (workspace / "go").touch()
    assert agent.program.process.wait(PATIENCE_S) == 0
    assert "Traceback" not in agent.program.output
