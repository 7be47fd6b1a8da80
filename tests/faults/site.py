"""A production site on one machine, started from the files in `deploy/`. It needs root, for disks that can fill."""

import contextlib
import getpass
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import psycopg

from gridconsole.client import Client
from tests import postgresql
from tests.relay import Relay
from tests.rig import BIN, STALL_S, until

DEPLOY = Path(__file__).parents[2] / "deploy"
SEARCHED = os.pathsep.join([postgresql.SEARCHED, "/usr/sbin"])
TOOLS = ("initdb", "redis-server", "nginx", "faketime", "openssl", "flock")
NODE_CPUS, NODE_GPUS = 3, 1
NODE_LOST_S = 4 * STALL_S  # Longer than a round of brief faults, and an agent's start after it.
_NOBODY = {"user": 65534, "group": 65534}
_RESTART_EVERY_S = 0.3


def _tool(name: str) -> Path:
    return Path(shutil.which(name, path=SEARCHED) or name)


def _free_ports(count: int) -> list[int]:
    """Below those that the kernel gives to clients, one of which could take a port while its server restarts."""
    ports: list[int] = []
    for port in range(20_000 + os.getpid() % 10_000, 32_000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            break
    return ports


class Service:
    """Kept running, as systemd would."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path, **options: Any) -> None:
        self._command, self._env, self.log, self._options = command, env, log, options
        self._lock = threading.RLock()
        self._held_down = 0
        self.process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(self._command, env=self._env, cwd="/", process_group=0, **streams, **self._options)

    def keep_running(self) -> None:
        with self._lock:
            if self.process.poll() is not None and not self._held_down:
                self.kill()
                self.process = self._start()

    def kill(self) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    @contextlib.contextmanager
    def down(self, how: signal.Signals = signal.SIGKILL) -> Iterator[None]:
        with self._lock:
            self._held_down += 1
            self.process.send_signal(how)
            self.process.wait()
            self.kill()
        try:
            yield
        finally:
            self._held_down -= 1
            self.keep_running()

    def stop(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(15)
        self.kill()


class Node(NamedTuple):
    name: str
    agent: Service
    network: Relay
    disk: Path
    clock: Path


class Site(contextlib.ExitStack):
    """PostgreSQL, Redis, two each of web, control and worker, nginx with a private authority, and some nodes."""

    def __init__(self, node_count: int = 3, prefix: str = "", disk_mb: int = 600) -> None:
        super().__init__()
        self._node_count, self._prefix, self._disk_mb = node_count, prefix, disk_mb
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="gridconsole-site-")))
        self.folder.chmod(0o755)
        self.book = self.folder / "book"  # Where tasks write.
        self._services: list[Service] = []
        self._outside = {name: value for name, value in os.environ.items() if not name.startswith(("GRID", "DJANGO"))}
        self.port, self.plain_port, *self.web_ports = _free_ports(4)
        self.url, self.authority = f"https://127.0.0.1:{self.port}{prefix}", self.folder / "authority.pem"

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self) -> None:
        self.disk = self._disk("server", f"{self._disk_mb}m")
        self._start_stores()
        self.env = self._environment()
        token = subprocess.check_output([BIN / "gridconsole", "token", "admin"], env=self.env, text=True).strip()
        self.webs = [self._unit("web@", port) for port in self.web_ports]
        self.controls = [self._unit("control", each) for each in range(2)]
        self.workers = [self._unit("worker", each) for each in range(2)]
        self._start_nginx()
        self.admin = self.enter_context(Client(self.url, token, ca_file=str(self.authority)))
        join_token = until(lambda: self.admin.create_join_token("default").token, 120)
        self.nodes = [self._node(f"n{number}", join_token) for number in range(self._node_count)]
        is_over = threading.Event()
        (keeper := threading.Thread(target=self._keep_running, args=[is_over])).start()
        self.callback(keeper.join)
        self.callback(is_over.set)
        until(lambda: sum(node.online for node in self.admin.nodes()) == self._node_count, 120)

    def _keep_running(self, is_over: threading.Event) -> None:
        while not is_over.wait(_RESTART_EVERY_S):
            for service in self._services:
                service.keep_running()

    def _service(self, name: str, command: Sequence[str | Path], env: Mapping[str, str], **options: Any) -> Service:
        self._services.append(service := Service(command, env, self.folder / f"{name}.log", **options))
        self.callback(service.stop)
        return service

    def _disk(self, name: str, size: str) -> Path:
        (disk := self.folder / name).mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", disk], check=True)
        self.callback(subprocess.run, ["umount", "--lazy", disk], check=True)
        return disk

    def _start_stores(self) -> None:
        programs, data, self._sockets = _tool("initdb").resolve().parent, self.disk / "pg", self.folder / "sockets"
        for folder in (data, self._sockets):
            folder.mkdir(mode=0o700)
            os.chown(folder, _NOBODY["user"], _NOBODY["group"])
        initdb = [programs / "initdb", "-D", data, "-U", "grid", "-E", "UTF8", "--no-locale", "--wal-segsize=1"]
        subprocess.run(initdb, check=True, cwd="/", capture_output=True, **_NOBODY)  # type: ignore[call-overload]
        postgres = [programs / "postgres", "-D", data, "-k", self._sockets, "-c", "listen_addresses="]
        self.postgres = self._service("postgres", [*postgres, "-c", "max_connections=300"], self._outside, **_NOBODY)
        self.redis_url = f"unix://{self._sockets}/redis"
        redis = [_tool("redis-server"), "--port", "0", "--unixsocket", self._sockets / "redis", "--save", ""]
        self.redis = self._service("redis", redis, self._outside)
        self.database_url = f"postgres://grid@{quote(str(self._sockets), safe='')}/postgres"
        until(lambda: self.ask("SELECT 1"))

    def ask(self, query: str, *parameters: object) -> list[Any] | None:
        """None while the database is away."""
        try:
            with psycopg.connect(self.database_url, autocommit=True) as connection:
                return connection.execute(query.encode(), parameters or None).fetchall()
        except psycopg.OperationalError:
            return None

    def _environment(self) -> dict[str, str]:
        example = dict(re.findall(r"^(\w+)=(.*)$", (DEPLOY / "gridconsole.env").read_text(), re.MULTILINE))
        ours = {"PUBLIC_URL": self.url, "DATABASE_URL": self.database_url, "REDIS_URL": self.redis_url}
        ours |= {"DATA_DIR": str(self.disk / "data"), "NODE_LOST_S": str(NODE_LOST_S)}
        return self._outside | example | {f"GRIDCONSOLE_{name}": value for name, value in ours.items()}

    def _unit(self, name: str, instance: int) -> Service:
        (line,) = re.findall(r"^ExecStart=(.*)$", (DEPLOY / f"gridconsole-{name}.service").read_text(), re.MULTILINE)
        line = line.replace("/opt/gridconsole/bin", shlex.quote(str(BIN))).replace("%i", str(instance))
        command = [re.sub(r"\$\{(\w+)\}", lambda match: self.env[match[1]], word) for word in shlex.split(line)]
        return self._service(f"{name}{instance}", command, self.env | {"PGAPPNAME": f"{name}{instance}"})

    def _start_nginx(self) -> None:
        """The certificates begin a day ago, or a node with a slow clock would rightly refuse them."""
        request = "faketime -f -1d openssl req -x509 -days 9 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        for options in (
            "-subj /CN=authority -addext keyUsage=keyCertSign -keyout authority.key -out authority.pem",
            "-subj /CN=grid -CA authority.pem -CAkey authority.key -keyout key.pem -out certificate.pem "
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
        ):
            subprocess.run(f"{request} {options}".split(), cwd=self.folder, check=True, capture_output=True)
        example = (DEPLOY / "nginx.conf").read_text().replace("/etc/gridconsole", str(self.folder))
        example = example.replace("listen 443", f"listen 127.0.0.1:{self.port}")
        example = example.replace("listen 80", f"listen 127.0.0.1:{self.plain_port}")
        example = example.replace("location /", f"location {self._prefix}/")
        for theirs, ours in zip((8001, 8002), self.web_ports, strict=True):
            example = example.replace(f":{theirs} ", f":{ours} ")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {self.folder}/nginx-{kind};\n" for kind in kinds)
        (config := self.folder / "nginx.conf").write_text(
            f"daemon off; user {getpass.getuser()}; pid {self.folder}/nginx.pid; error_log stderr; events {{}}\n"
            f"http {{\n{temporary}{example}}}"
        )
        self.nginx = self._service("nginx", [_tool("nginx"), "-e", "stderr", "-c", config], self._outside)

    def _node(self, name: str, join_token: str) -> Node:
        disk, network = self._disk(name, "64m"), self.enter_context(Relay(self.port))
        (clock := self.folder / f"{name}.clock").write_text("+0")
        env = self._outside | {"GRID_JOIN_TOKEN": join_token, "GRID_CA_FILE": str(self.authority)}
        env |= {"LD_PRELOAD": glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0], "FAKETIME_TIMESTAMP_FILE": str(clock)}
        env |= {"FAKETIME_CACHE_DURATION": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_DISABLE_SHM": "1"}
        command: list[str | Path] = [
            BIN / "grid-agent",
            "run",
            "--url",
            network.url.replace("http", "https") + self._prefix,
        ]
        command += ["--name", name, "--state-dir", disk / "state", "--scratch-dir", disk]
        command += [f"--cpus={NODE_CPUS}", f"--simulate-gpus={NODE_GPUS}", "--containers=none"]
        return Node(name, self._service(name, command, env), network, disk, clock)

    @property
    def logs(self) -> dict[str, str]:
        return {each.log.stem: each.log.read_text(errors="replace") for each in self._services}
