"""Real consoles and agents, started as a user would start them. The benchmarks use these too."""

import contextlib
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
import psutil

from gridagent.platforms.posix import remove_tree
from gridconsole.client import Client, Unreachable
from gridconsole.client.records import Job
from gridconsole.client.settings import LOCAL_LOGIN_FILE, Login
from tests import schemas

T = TypeVar("T")
BIN = Path(sys.executable).parent
PATIENCE_S = 60.0
STALL_S = 10  # How long a busy machine may take over a moment's work. No shorter clock may run against a test.
DATABASE_SERVER = "GRIDCONSOLE_TESTS_DATABASE_URL"
ON_SQLITE = {"GRIDCONSOLE_DATABASE_URL": ""}


def until(condition: Callable[[], T | None], timeout_s: float = PATIENCE_S, every_s: float = 0.03) -> T:
    """The condition's first true value. A console that is restarting counts as not yet."""
    give_up_at = time.monotonic() + timeout_s
    while time.monotonic() < give_up_at:
        with contextlib.suppress(Unreachable):
            if value := condition():
                return value
        time.sleep(every_s)
    raise TimeoutError(f"Still not true after {timeout_s:.0f} s.")


def finished(client: Client, job_id: int) -> Job:
    """However long a large array takes, so long as its tasks keep ending."""

    def ended(job: Job) -> int:
        return job.counts["completed"] + job.counts["failed"]

    def further_than(before: Job) -> Job:
        def look() -> Job | None:
            job = client.job(job_id)
            return job if job.is_finished or ended(job) > ended(before) else None

        return until(look, 2 * PATIENCE_S)

    job = until(lambda: client.job(job_id))
    while not job.is_finished:
        job = further_than(job)
    return job


def is_alive(process: psutil.Process | int) -> bool:
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Program:
    """A process whose output goes to a file."""

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path, **options: Any) -> None:
        self._log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd="/", **options
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, how: signal.Signals = signal.SIGINT) -> int:
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)


class Console:
    """`gridconsole up` on a free port, in a data folder of its own, and a database of its own on any server."""

    def __init__(self, *options: str, env: Mapping[str, str] | None = None, bin_folder: Path = BIN) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="gridconsole-test-"))
        self.folder.chmod(0o755)
        self.data = self.folder / "data"
        outside = ("GRID", "DJANGO_", "XDG_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(outside)}
        self.env |= {"GRIDCONSOLE_DATA_DIR": str(self.data), "XDG_CONFIG_HOME": str(self.folder), **(env or {})}
        self._own_database = ""
        if "GRIDCONSOLE_DATABASE_URL" not in self.env and (server := os.environ.get(DATABASE_SERVER)):
            self._own_database = f"console_{uuid.uuid4().hex}"
            schemas.ask_postgresql(server, f"CREATE DATABASE {self._own_database}")
            self.env["GRIDCONSOLE_DATABASE_URL"] = schemas.beside(server, self._own_database)
        self.bin = bin_folder
        self.port = 0
        self.url = self.sign_in_link = ""
        self.popen_options: dict[str, Any] = {}
        self.up: Program
        self.admin: Client
        self._options = options
        self._programs: list[Program] = []

    def __enter__(self) -> Self:
        try:
            self._skip_migrating()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def _skip_migrating(self) -> None:
        """Not for the demo, which takes only an empty database, nor for another installation, whose own must work."""
        if "--demo" in self._options or self.bin != BIN or self.data.exists():
            return
        if self._own_database:
            schemas.copy_postgresql(os.environ[DATABASE_SERVER], self._own_database)
        elif not self.env.get("GRIDCONSOLE_DATABASE_URL"):
            schemas.copy_sqlite(self.data / "db.sqlite3")

    def __exit__(self, *_: object) -> None:
        self.close()

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, **options: Any) -> Program:
        log = self.folder / f"program-{len(self._programs)}.log"
        self._programs.append(Program(command, {**self.env, **(env or {})}, log, **options))
        return self._programs[-1]

    def start(self) -> None:
        command = [str(self.bin / "gridconsole"), "up", f"--port={self.port}", *self._options]
        self.up = self.spawn(command, **self.popen_options)
        until(lambda: "install/grid" in self.up.output or self.up.process.poll() is not None, 2 * PATIENCE_S)
        link, login = re.search(r"\S+/sign-in/\S+", self.up.output), Login.read(self.data / LOCAL_LOGIN_FILE)
        assert link and login, self.up.output
        self.sign_in_link, self.url, self.port = link[0], login.url, httpx.URL(login.url).port or 0
        self.admin = Client(login.url, login.token, ca_file=login.ca_file)
        until(lambda: not (self.data / "starting").exists())

    def close(self) -> None:
        for program in reversed(self._programs):
            program.stop(signal.SIGTERM)
        for spool_id in self.data.glob("**/claims/id"):  # The caches of its own nodes outlast them.
            remove_tree(f"/var/tmp/gridcache-{spool_id.read_text()}")
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._own_database:
            schemas.ask_postgresql(
                os.environ[DATABASE_SERVER], f"DROP DATABASE IF EXISTS {self._own_database} WITH (FORCE)"
            )

    def tamper(self, statement: str) -> None:
        """Changes its database behind its back."""
        if url := self.env.get("GRIDCONSOLE_DATABASE_URL"):
            schemas.ask_postgresql(url, statement)
            return
        with contextlib.closing(sqlite3.connect(self.data / "db.sqlite3", timeout=PATIENCE_S)) as database, database:
            database.execute(statement)

    @property
    def logs(self) -> str:
        return "\n".join(program.output for program in self._programs)

    def child(self, word: str) -> psutil.Process:
        """The process of `up` that has this in its command line."""
        children = psutil.Process(self.up.process.pid).children()
        return next(each for each in children if is_alive(each) and re.search(word, " ".join(each.cmdline())))

    def run(self, program: str, *arguments: str, env: Mapping[str, str] | None = None, **options: Any) -> Any:
        options = {"capture_output": True, "text": True, "timeout": PATIENCE_S, "cwd": self.folder, **options}
        return subprocess.run([self.bin / program, *arguments], env={**self.env, **(env or {})}, **options)

    def http(self, client: Client | None = None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {(client or self.admin).login.token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False)

    def agent(self, name: str, *options: str, pool: str = "default", folder: str = "", token: str = "") -> Program:
        """Starts it, without waiting for it to join."""
        state = self.folder / f"agent-{folder or name}"
        command = [str(self.bin / "grid-agent"), "run", "--url", self.url, "--state-dir", str(state), "--name", name]
        token = token or self.admin.create_join_token(pool).token
        return self.spawn([*command, "--scratch-dir", str(self.folder), *options], {"GRID_JOIN_TOKEN": token})

    def node(self, name: str, *options: str, pool: str = "default") -> Program:
        agent = self.agent(name, *options, pool=pool)
        until(lambda: any(node.name == name and node.online for node in self.admin.nodes(q=name)))
        return agent
