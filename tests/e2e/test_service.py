"""Agents that the systemd line has really installed: crashed, wiped and upgraded. It needs the package index."""

import contextlib
import io
import json
import os
import shutil
import signal
import tempfile
import threading
import zipfile
from pathlib import Path

import msgspec
import psutil
import pytest
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Response
from websockets.sync.server import serve

from gridagent.config import CREDENTIAL_FILE
from gridagent.upgrades import build
from gridconsole import protocol
from gridconsole.pools.installers import current_build, light_wheel
from tests.agent.scripted_console import assign
from tests.e2e.service_manager import Machine
from tests.rig import Program, until

PATIENCE_S = 180


@pytest.fixture(scope="module")
def machine(shared_console, need):
    """With the agent installed, and then altered, so that it is of another build than the console's."""
    need("curl")
    with tempfile.TemporaryDirectory(prefix="gridconsole-machine-") as folder:
        os.chmod(folder, 0o755)
        machine = Machine(Path(folder))
        machine.paste(shared_console.admin.create_join_token("default").systemd)
        nowhere = f"{shared_console.url}/nowhere"
        assert machine.prepare(CONSOLE_URL=nowhere).returncode == 1
        installing = machine.prepare()
        assert installing.returncode == 0, installing.stderr
        assert machine.prepare(CONSOLE_URL=nowhere).returncode == 0, "A later boot does not need the console."
        with next(machine.home.glob("lib/*/site-packages/gridagent/__init__.py")).open("a") as source:
            source.write("# An earlier release.\n")
        yield machine


@pytest.fixture
def boot(machine, console):
    """Starts the service as a node of this name, with its own state folder."""
    started = []

    def boot(name, *options):
        extra = [f"--name={name}", f"--state-dir={machine.root / name}", "--cpus=1", *options]
        (machine.root / "etc/default/grid-agent").write_text(f"GRID_AGENT_OPTIONS={' '.join(extra)}\n")
        log = machine.root / f"{name}-{len(started)}.log"
        started.append(Program(machine.command("ExecStart"), machine.environment(), log))
        return started[-1]

    yield boot
    for each in started:
        each.stop(signal.SIGTERM)


def is_online(console, name):
    return console.admin.nodes(q=name, state="online").count


def test_a_wiped_machine_comes_back_as_it_was_and_a_retired_one_stays_away(console, machine, boot, own_pool, unique):
    client, name = console.admin, unique("node")
    made = client.create_join_token(own_pool, readmits=True)
    machine.paste(made.systemd)
    agent = boot(name)
    until(lambda: is_online(console, name))
    assert made.token not in " ".join(psutil.Process(agent.process.pid).cmdline())
    script = f"{machine.home}/bin/grid --help >/dev/null && ! cat {machine.root / name / CREDENTIAL_FILE}"
    if os.geteuid() == 0:
        assert client.wait(client.submit(script=script, pool=own_pool).id, 60).state == "completed"
    client.change_node(name, labels={"Rack": '"r7"'})
    client.drain(name, "new disk")

    agent.stop(signal.SIGKILL)
    shutil.rmtree(machine.root / name)
    agent = boot(name)
    until(lambda: (machine.root / name / CREDENTIAL_FILE).exists() and client.node(name).online)
    node = client.node(name)
    assert (node.pool, node.labels, node.state) == (own_pool, {"Rack": '"r7"'}, "drained")

    assert console.run("grid", "retire", name, "--yes").returncode == 0
    [refused] = map(int, machine.settings("RestartPreventExitStatus"))
    assert agent.process.wait(60) == refused
    agent = boot(name)
    assert agent.process.wait(60) == refused and "was retired" in agent.output


def test_a_rollout_upgrades_an_agent_under_its_task_and_it_stays_upgraded(
    console, machine, boot, own_pool, unique, workspace
):
    client, name, unwilling = console.admin, unique("node"), unique("unwilling")
    machine.paste(client.create_join_token(own_pool, monitor_only=True).systemd)
    boot(unwilling)
    machine.paste(client.create_join_token(own_pool, allow_upgrades=True).systemd)
    agent = boot(name)
    until(lambda: sum(node.online for node in client.nodes(pool=own_pool)) == 2)
    script = f"echo before; until [ -e {workspace}/go ]; do sleep 0.1; done; echo after"
    job = client.submit(script=script, pool=own_pool).id
    until(lambda: client.job(job).state == "running")

    upgrading = console.run("grid", "upgrade", "start", f"--pool={own_pool}", "--wait", timeout=PATIENCE_S)
    assert "completed: 1 upgraded, 1 skipped" in upgrading.stdout, upgrading.stdout + agent.output
    assert "started without --allow-upgrades" in console.run("grid", "upgrade", "show").stdout
    assert agent.process.poll() is None and current_build() in psutil.Process(agent.process.pid).cmdline()[0]

    agent.stop(signal.SIGKILL)
    until(lambda: not client.node(name).online)
    agent = boot(name)
    until(lambda: client.node(name).online)
    assert current_build() in psutil.Process(agent.process.pid).cmdline()[0]
    assert name in client.builds().items[0].names and "already joined" not in agent.output

    (workspace / "go").touch()
    assert client.wait(job, 60).state == "completed" and len(client.task(job).attempts) == 1
    assert client.output(job) == b"before\nafter\n"
    assert client.wait(client.submit(["true"], pool=own_pool).id, 60).state == "completed"


class WheelServer(contextlib.ExitStack):
    """A console that serves whatever wheel the test makes."""

    def __init__(self):
        super().__init__()
        self.wheel, self.socket, self.state = b"", None, None
        server = self.enter_context(serve(self._listen, "127.0.0.1", 0, process_request=self._answer))
        self.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def _answer(self, connection, request):
        if request.path == f"/{build.WHEEL_PATH}":
            return Response(200, "OK", Headers({"Content-Length": str(len(self.wheel))}), self.wheel)
        return None

    def _listen(self, socket):
        self.socket = socket
        with contextlib.suppress(ConnectionClosed):
            for data in socket:
                message = msgspec.msgpack.decode(data, type=protocol.FromAgent)
                if isinstance(message, protocol.State):
                    self.state = message
                elif isinstance(message, protocol.Gone):
                    return

    def send(self, message):
        self.socket.send(msgspec.msgpack.encode(message))

    def serve_with(self, name, added):
        """The console's wheel, with a line added to one file. Returns its build."""
        with zipfile.ZipFile(io.BytesIO(light_wheel())) as original:
            files = {each: original.read(each) for each in original.namelist()}
        files[name] += added.encode()
        with zipfile.ZipFile(wheel := io.BytesIO(), "w") as altered:
            for each, content in files.items():
                altered.writestr(each, content)
        self.wheel = wheel.getvalue()
        return build.digest_of({each: content for each, content in files.items() if ".dist-info/" not in each})

    def why_it_fails(self, request, wanted):
        self.send(protocol.Upgrade(request, wanted))
        until(lambda: self.state.facts.failed_upgrade == request, PATIENCE_S)
        return self.state.facts.upgrade_note


def test_a_bad_build_leaves_the_old_agent_and_its_task_running(machine, tmp_path):
    (tmp_path / CREDENTIAL_FILE).write_text(json.dumps({"name": "n1", "credential": "secret"}))
    with WheelServer() as server:
        options = [f"--url={server.url}", f"--state-dir={tmp_path}", "--allow-upgrades"]
        agent = Program([machine.home / "bin/grid-agent", "run", *options], machine.env, tmp_path / "log")
        server.callback(agent.stop, signal.SIGTERM)
        old = until(lambda: server.state).facts.agent_build
        order = assign(1, "sleep 6000", [])
        order.work.time_limit_s = None
        server.send(protocol.Orders(1, server.state.incarnation, [order]))
        task = until(lambda: next((each for each in agent.descendants() if each.name() == "sleep"), None))

        assert "not a build" in server.why_it_fails(1, "../elsewhere")
        server.serve_with("gridagent/node.py", "# Not what was announced.\n")
        assert "but was served" in server.why_it_fails(2, current_build())
        broken = server.serve_with("gridagent/runner/loop.py", "import missing_module\n")
        assert "Could not start it: ModuleNotFoundError" in server.why_it_fails(3, broken)
        foreign = server.serve_with("gridagent/upgrades/rehearsal.py", "JOURNAL_VERSION += 1\n")
        assert "Drain the node" in server.why_it_fails(4, foreign)
        crashing = server.serve_with("gridagent/node.py", "Node._adopt_claims = lambda self: 1 / 0\n")
        assert "took over again: division by zero" in server.why_it_fails(5, crashing)
        dying = server.serve_with("gridagent/node.py", "Node._adopt_claims = lambda self: signal.raise_signal(9)\n")
        server.send(protocol.Upgrade(6, dying))
        assert agent.process.wait(PATIENCE_S) == -signal.SIGKILL
        agent = Program([machine.home / "bin/grid-agent", "run", *options], machine.env, tmp_path / "log")
        server.callback(agent.stop, signal.SIGTERM)
        until(lambda: server.state.facts.failed_upgrade == 6)

        facts = server.state.facts
        assert (facts.agent_build, facts.can_upgrade) == (old, True) and "before it had proved" in facts.upgrade_note
        assert task.is_running() and server.state.claims[1].attempts == [1]
        until(lambda: not any((tmp_path / "builds").iterdir()))
