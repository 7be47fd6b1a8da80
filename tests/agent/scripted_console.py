"""Real agents, given orders by the test, so that it can send what a controller sends only after a fault."""

import contextlib
import json
import os
import queue
import signal
import threading
from http import HTTPStatus

import msgspec
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from gridagent.config import CREDENTIAL_FILE
from gridconsole import protocol
from tests.rig import BIN, PATIENCE_S, Program, until


class Agent:
    def __init__(self, program, socket, messages):
        self.program, self._socket, self._messages = program, socket, messages
        self.state = until(lambda: next((each for each in messages if isinstance(each, protocol.State)), None))
        self.gpus = [gpu.uuid for gpu in self.state.facts.gpus]

    def order(self, *commands):
        self.send(protocol.Orders(1, self.state.incarnation, list(commands)))

    def send(self, message):
        self._socket.send(msgspec.msgpack.encode(message))

    @property
    def messages(self):
        return list(self._messages)

    @property
    def health(self):
        return next(each.health for each in reversed(self.messages) if isinstance(each, protocol.State))

    def reading(self, uuid):
        return next(each for each in self.health.gpus if each.uuid == uuid)

    def result(self, attempt):
        def reported():
            reports = [each for each in self._messages if isinstance(each, protocol.Report)]
            return next((each for report in reports for each in report.results if each.attempt == attempt), None)

        return until(reported)


class ScriptedConsole(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        folder.chmod(0o755)
        self._folder, self._arrivals, self._started = folder, queue.Queue(), 0
        self.is_refusing, self.refusals = False, 0
        server = self.enter_context(serve(self._listen, "127.0.0.1", 0, process_request=self._admit))
        self.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def _admit(self, connection, _):
        if not self.is_refusing:
            return None
        self.refusals += 1
        return connection.respond(HTTPStatus.UNAUTHORIZED, "This node was retired.")

    def _listen(self, socket):
        messages = []
        self._arrivals.put((socket, messages))
        with contextlib.suppress(ConnectionClosed):
            for data in socket:
                messages.append(message := msgspec.msgpack.decode(data, type=protocol.FromAgent))
                if isinstance(message, protocol.Gone):
                    return

    def agent(self, name, *options, **env):
        state = self._folder / name
        state.mkdir(exist_ok=True)
        (state / CREDENTIAL_FILE).write_text(json.dumps({"name": name, "credential": "secret"}))
        command = [BIN / "grid-agent", "run", "--url", self.url, "--state-dir", state, "--scratch-dir", self._folder]
        self._started += 1
        program = Program(
            [*command, "--cpus=16", *options], {**os.environ, **env}, self._folder / f"{self._started}.log"
        )
        self.callback(program.stop, signal.SIGTERM)
        return Agent(program, *self._arrivals.get(timeout=PATIENCE_S))


def assign(claim, script, gpus, **env):
    """One task, whose attempt has the claim's number."""
    work = protocol.Work(1, protocol.Account(1, "ada"), [], script, env, "", False, 1, 256, 3600, 10_000, gpus=gpus)
    return protocol.Assign(claim, [protocol.Task(claim, 0, 1)], work)
