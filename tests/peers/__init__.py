"""Real Slurm and HTCondor on loopback, and bridges to them."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from gridconsole.client import Client
from tests.rig import PATIENCE_S, Console, Program, until

HERE = Path(__file__).parent
ACCOUNTS = ("gridpeer1", "gridpeer2")


def prefix_of(kind: str) -> Path:
    """Where its script installs it."""
    return Path(f"/var/tmp/gridconsole-{kind}")


HTCONDOR = prefix_of("htcondor")


def why_absent(kind: str) -> str:
    if os.geteuid() != 0:
        return f"only root can start {kind}"
    is_there = shutil.which("slurmdbd") if kind == "slurm" else (prefix_of(kind) / ".installed").exists()
    if is_there and kind in ("slurm", "htcondor"):
        is_there = subprocess.run(["id", ACCOUNTS[0]], capture_output=True).returncode == 0
    return "" if is_there else f"{kind} is not installed: run `tests/peers/{kind} install`"


def _free_ports(count: int) -> int:
    """The first of them. They are below the range from which the kernel picks."""
    for first in range(20_000 + os.getpid() % 1000 * 10, 32_000, 10):
        with ExitStack() as held:
            try:
                for port in range(first, first + count):
                    held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
            return first
    raise OSError("No ports are free.")


class Peer:
    def __init__(self, kind: str, *options: str, configuration: str = "") -> None:
        self.kind, self._options = kind, options
        self.folder = Path(tempfile.mkdtemp(prefix=f"gridconsole-{kind}-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.env = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        if kind == "htcondor":
            path = f"{HTCONDOR}/usr/bin:{HTCONDOR}/usr/sbin:{os.environ['PATH']}"
            self.env = {"CONDOR_CONFIG": str(self.folder / "condor_config"), "PATH": path}
            (self.folder / "config.d").mkdir()
            (self.folder / "config.d" / "10-test").write_text(configuration)

    def _script(self, *arguments: str) -> None:
        # Not a pipe, which the daemons would hold open.
        with tempfile.TemporaryFile("w+") as said:
            command = [str(HERE / self.kind), arguments[0], str(self.folder), *arguments[1:]]
            done = subprocess.run(command, env={**os.environ, **self._ports}, stdout=said, stderr=said, timeout=300)
            said.seek(0)
            assert done.returncode == 0, said.read()

    def start(self) -> None:
        self._script("up", *self._options)

    def __enter__(self) -> Self:
        self._ports = dict.fromkeys(("SLURM_PORT", "CONDOR_PORT"), str(_free_ports(5)))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._script("down")
        shutil.rmtree(self.folder)

    def pid_of(self, daemon: str) -> int:
        return int((self.folder / "run" / f"{daemon}.pid").read_text())

    def run(self, *command: str | bytes, account: str = "", stdin: bytes = b"", timeout_s: float = 300) -> str:
        """One of the scheduler's own commands, as root or as an account."""
        home = os.path.expanduser(f"~{account or 'root'}")
        done = subprocess.run(
            command,
            input=stdin,
            env={"PATH": os.environ["PATH"], "HOME": home, **self.env},
            cwd=home,
            user=account or None,
            group=account or None,
            capture_output=True,
            timeout=timeout_s,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace").strip()


class Bridged:
    """A pool of a console, bridged to a peer."""

    def __init__(self, console: Console, peer: Peer, name: str) -> None:
        self.console, self.peer, self.client = console, peer, console.admin
        self.pool = self.client.add_pool(name, kind=peer.kind).name
        self.bridge: Program

    def launch(self, *options: str, env: dict[str, str] | None = None, every_s: float = 0.5) -> None:
        console = self.console
        state = console.folder / f"bridge-{self.pool}"
        command = [console.bin / "grid-agent", "bridge", self.peer.kind, "--url", console.url, "--state-dir", state]
        variables = {**self.peer.env, "GRID_JOIN_TOKEN": self.client.create_join_token(self.pool).token, **(env or {})}
        self.bridge = console.spawn(
            [*map(str, command), f"--poll-every={every_s}", "--history-days=1", *options], variables
        )

    def start(self, *options: str, env: dict[str, str] | None = None, every_s: float = 0.5) -> None:
        """And waits for the machines and a queue to have been reported."""
        earlier = self.client.bridge(self.pool).as_of
        self.launch(*options, env=env, every_s=every_s)
        until(lambda: (found := self.client.bridge(self.pool)).sources[1:] and found.as_of != earlier, 5 * PATIENCE_S)

    def start_with_control(self, *options: str, env: dict[str, str] | None = None) -> None:
        self.start("--allow-control", *options, env=env)
        self.client.set_control(self.pool, True)

    def stop(self) -> None:
        assert self.bridge.stop() == 0
        assert "Traceback" not in self.bridge.output

    def user(self, name: str, account: str) -> Client:
        """The account is taken from whoever had it, since one that two users share is nobody's."""
        for other in self.client.users():
            if account and other.unix_account == account:
                self.client.change_user(other.name, unix_account="")
        self.client.add_user(name, unix_account=account)
        return Client(self.console.url, self.console.run("gridconsole", "token", name).stdout.strip())
