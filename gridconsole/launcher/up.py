"""`gridconsole up`: starts every process, restarts any that dies, and stops them all."""

import contextlib
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime

import click
from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout
from redis import RedisError

from gridconsole.datadir import DataDir
from gridconsole.launcher.address import Address
from gridconsole.launcher.children import Child
from gridconsole.launcher.demo import isolation
from gridconsole.launcher.private_redis import redis_command
from gridconsole.launcher.setup import await_redis, load_django, open_data_dir, prepare_database

_POLL_S = 0.1
_START_PATIENCE_S = 60.0
_STOP_PATIENCE_S = 15.0
log = logging.getLogger("up")


class Supervisor:
    def __init__(self) -> None:
        self._stages: list[list[Child]] = []
        self._stop_requests = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respects nohup.
                signal.signal(number, self._on_signal)

    def _on_signal(self, *_: object) -> None:
        self._stop_requests += 1

    def start(self, *children: Child) -> None:
        """Children that are started later are stopped earlier."""
        self._stages.append(list(children))
        for child in children:
            child.start()

    def join_last_stage(self, child: Child) -> None:
        self._stages[-1].append(child)
        child.start()

    def run_until(self, condition: Callable[[], bool]) -> bool:
        """False if asked to stop first."""
        while not self._stop_requests:
            if condition():
                return True
            time.sleep(_POLL_S)
            for child in (child for stage in self._stages for child in stage if not self._stop_requests):
                child.keep_running()
        return False

    def close(self) -> None:
        """Hurries on a second Ctrl-C."""
        for stage in reversed(self._stages):
            give_up_at = time.monotonic() + _STOP_PATIENCE_S
            for child in stage:
                child.ask_to_stop()
            while any(child.is_running for child in stage) and time.monotonic() < give_up_at:
                if self._stop_requests > 1 and stage is not self._stages[-1]:
                    break  # The last stage is never hurried: an agent cut short would leave its tasks running.
                time.sleep(_POLL_S / 5)
            for child in stage:
                child.kill()


def run_everything(address: Address, *, with_agent: bool, is_demo: bool) -> None:
    if is_demo:
        isolation.choose_folder()
    data = open_data_dir()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data.lock, timeout=0))
        except Timeout:
            raise click.ClickException(
                f"Another console is using {data.path}. Stop it, or set GRIDCONSOLE_DATA_DIR to another folder."
            ) from None
        listener = stack.enter_context(address.listen())
        public_url = address.export()
        os.environ["GRIDCONSOLE_STARTING_FILE"] = str(data.starting)
        load_django()
        prepare_database(lambda: isolation.claim(data) if is_demo else None)
        data.public_url.write_text(public_url)
        data.starting.touch()
        supervisor = stack.enter_context(contextlib.closing(Supervisor()))
        if settings.PRIVATE_REDIS:
            supervisor.start(Child("Redis", redis_command(data)))
        await_redis(patience_s=10 if settings.PRIVATE_REDIS else 0)
        _serve(supervisor, data, address, listener.fileno(), with_agent, is_demo)
        click.echo("Stopping ...", err=True)


def _serve(
    supervisor: Supervisor, data: DataDir, address: Address, listener_fd: int, with_agent: bool, is_demo: bool
) -> None:
    from gridconsole.launcher import this_machine
    from gridconsole.launcher.demo import grid as demo

    if is_demo:
        demo.furnish()
    began = datetime.now(UTC)
    role = [sys.executable, "-P", "-m", "gridconsole.launcher"]
    supervisor.start(
        Child("The web server", [*role, "web", f"--fd={listener_fd}", *address.tls_options], pass_fds=[listener_fd]),
        Child("The control worker", [*role, "control"]),
        Child("The background worker", [*role, "worker"]),
    )
    this_machine.save_login(data, address)
    agents = demo.agents(data, address) if is_demo else this_machine.agents(data, address) if with_agent else {}
    if agents:
        supervisor.start(*agents.values())

    def is_ready() -> bool:
        if (datetime.now(UTC) - began).total_seconds() > _START_PATIENCE_S:
            log.warning("Not everything has started; the messages above should say why.")
            return True
        with contextlib.suppress(DatabaseError, RedisError):
            return this_machine.is_serving(began, [name for name, agent in agents.items() if not agent.has_given_up])
        return False

    if supervisor.run_until(is_ready):
        if is_demo:
            demo.describe_new_nodes()
            supervisor.join_last_stage(demo.submitter(data, address))
        elif any(agent.has_given_up for agent in agents.values()):
            log.warning("This machine is not a node now. To make it one again, delete %s and restart.", data.agent)
        click.echo(this_machine.greeting(data, address))
        data.starting.unlink(missing_ok=True)
        if is_demo:
            demo.add_history()  # After the greeting, which it would hold up.
        connection.close()
        supervisor.run_until(lambda: False)
