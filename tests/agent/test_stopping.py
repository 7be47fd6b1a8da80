import asyncio
import signal
import time

import msgspec
import pytest

from gridagent import journal, limits, processes
from gridagent.claim import Claim
from gridagent.platforms import host
from gridconsole.line_protocol import Line
from gridconsole.protocol import Checkpointing, Close, Outcome, Staging, Stream
from gridconsole.stream_protocol import Closed, Hello, OpenShell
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


def test_a_task_takes_callers_again_once_it_has_exited_to_checkpoint(scripted, workspace):
    agent = scripted.agent("a")
    first_run = f"touch state {workspace}/begun; sleep 600 & until [ -e {workspace}/go ]; do sleep 0.05; done; exit 85"
    order = assign(1, f'[ "$GRID_RESUMED" ] || {{ {first_run}; }}; touch {workspace}/resumed; sleep 600', [])
    order.work.staging = Staging(checkpoint=Checkpointing(["state"], "TERM", 1, exit_code=85))
    line = Line(lambda packet: agent.send(Stream(1, 1, "0" * 32, packet=packet)))

    def hear(kind):
        line.flush(time.monotonic())
        heard = [line.receive(each.packet) for each in agent.messages if isinstance(each, Stream)]
        return next((each for each in heard if isinstance(each, kind)), None)

    agent.order(order)
    until((workspace / "begun").exists)
    line.speak_up()
    until(lambda: hear(Hello))
    (workspace / "go").touch()
    until((workspace / "resumed").exists)
    line.send(OpenShell(1, ["true"], None, ""))
    closed = until(lambda: hear(Closed))
    agent.order(Close(1, [1]))  # Or the agent would wait to upload the checkpoint before it stops.
    agent.result(1)
    assert closed == Closed(1, 0)


class Spooled:
    """A claim that an earlier agent left. Its task has run for a day, and has ten minutes to checkpoint."""

    def __init__(self, folder):
        self.folder, self.killed = folder, []
        work = assign(1, "true", []).work
        work.time_limit_s, work.staging = 2 * 86_400, Staging(checkpoint=Checkpointing(["state"], "TERM", 600))
        setup = journal.Setup(work, "a", [0], str(folder / "scratch"), (0, 0), "an earlier boot")
        (folder / journal.SETUP_FILE).write_bytes(msgspec.msgpack.encode(setup))
        records = journal.Ready(4242, 1000, "ada"), journal.Begun(1, time.time() - 86_400, "")
        (folder / journal.JOURNAL_FILE).write_bytes(b"".join(map(journal.frame, records)))

    def runner(self):
        return host.listen(self.folder / journal.SOCKET_FILE)

    def adopt(self, then):
        """Returns what `then` makes of the claim."""

        async def run():
            claim = Claim.adopt(1, self.folder, lambda claim: None, None, None)
            await asyncio.sleep(0)
            try:
                return then(claim)
            finally:
                await claim.dismiss_runner()

        return asyncio.run(run())


@pytest.fixture
def spooled(tmp_path, monkeypatch):
    spooled = Spooled(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(processes, "kill_tree", spooled.killed.append)
    return spooled


@pytest.mark.parametrize("limit_s", [7 * 86_400, None])
def test_a_new_time_limit_outlasts_the_agent(spooled, limit_s):
    with spooled.runner():
        spooled.adopt(lambda claim: claim.set_time_limit(limit_s))
        assert spooled.adopt(lambda claim: claim.time_limit_s) == limit_s


def test_a_time_limit_that_is_cut_leaves_the_task_its_grace(spooled, monkeypatch):
    def cut(claim):
        claim.set_time_limit(60)
        limits._check_runner(claim)
        assert spooled.killed == []
        monkeypatch.setattr(limits, "_RUNNER_PATIENCE_S", -601)
        limits._check_runner(claim)
        assert spooled.killed == [4242]

    with spooled.runner():
        spooled.adopt(cut)


def test_a_journal_torn_by_a_power_cut_does_not_end_whatever_has_its_runners_pid_now(spooled):
    with (spooled.folder / journal.JOURNAL_FILE).open("ab") as file:
        file.write(bytes(4096))
    assert spooled.adopt(lambda claim: claim.uncommitted[1].ended.outcome) is Outcome.LOST
    assert spooled.killed == []
