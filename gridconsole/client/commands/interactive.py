"""`grid shell` and `grid forward`. They import their streams late, since most commands have no use for asyncio."""

import contextlib
import functools
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.describing import warn
from gridconsole.client.commands.display import say
from gridconsole.client.commands.request_options import given, one_attempt_options
from gridconsole.client.commands.submit_options import assignment
from gridconsole.client.environment import carried
from gridconsole.client.errors import GridError
from gridconsole.client.tls import is_loopback
from gridconsole.formats.quantities import exact_duration_s, parse_duration_s
from gridconsole.formats.text import inert

if TYPE_CHECKING:
    from gridconsole.client.streams.visit import Visit

T = TypeVar("T")
OWN_SHELL = ["sh", "-c", 'exec "$(command -v "$SHELL" || command -v bash || echo sh)"']
_USUAL_IDLE_S = 1800
_CUT_OFF = 255  # As from ssh.
_RECORDED_WITHIN_S = 5
_task_option = click.option("--task", type=int, metavar="INDEX", help="Of JOB.  [default: the first that is running]")


class _Stopped(Exception):
    """By the signal that is its argument."""


def _tell(text: str) -> None:
    """On a line of its own, though the terminal may be raw."""
    ending = "\r\n" if sys.stderr.isatty() else "\n"
    click.echo(inert(text).replace("\r", "").replace("\n", ending) + ending, nl=False, err=True)


def _visit(client: Client, job_id: int, task: int | None, work: Callable[["Visit"], Awaitable[T]]) -> T:
    import asyncio

    from gridconsole.client.streams.dialling import Dialler
    from gridconsole.client.streams.visit import Visit

    async def until_stopped() -> T:
        loop, visit = asyncio.get_running_loop(), Visit(job_id, task, _tell)
        working, signals = asyncio.ensure_future(work(visit)), list[int]()

        def stop(number: int) -> None:
            signals.append(number)
            working.cancel()

        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:  # Respects nohup.
                    loop.add_signal_handler(number, stop, number)
        try:
            return await Dialler(client.login, visit, _tell).during(working)
        except asyncio.CancelledError:
            if signals:
                raise _Stopped(signals[0]) from None
            raise

    try:
        return asyncio.run(until_stopped())
    except KeyboardInterrupt:
        raise _Stopped(signal.SIGINT) from None


@click.command()
@click.argument("words", nargs=-1, metavar="[JOB] [-- COMMAND...]")
@_task_option
@click.option("--idle", "idle_s", type=parse_duration_s, metavar="DURATION", help="End it then.  [default: 30m]")
@one_attempt_options
@click.option("--pool", help="[default: the oldest pool]")
@click.option("--chdir", "cwd", metavar="FOLDER", help="Run here, or fail.  [default: this folder, or else scratch]")
@click.option("--package", "packages", multiple=True, metavar="NAME[@VERSION]", help="Use a published package.")
@click.option("-e", "--env", type=assignment, multiple=True, metavar="NAME[=VALUE]", help="Set it.")
@click.option("--no-env", is_flag=True, default=None, help="Carry no variables but those given with --env.")
def shell(words: tuple[str, ...], task: int | None, **options: Any) -> None:
    """Open a terminal on the grid: in an allocation of its own, or inside your running JOB.

    It exits as the shell or COMMAND did. If nothing answers, press Enter, then ~ and . to hang up.

    \b
      grid shell --gpus 1 -m 32G -t 4h
      grid shell 12
      grid shell 12 --task 3 -- nvidia-smi
    """
    job_id = int(words[0]) if words and words[0].isdecimal() else None
    command, asked = list(words[job_id is not None :]) or OWN_SHELL, given(options)
    if job_id is not None and asked:
        raise click.UsageError("JOB has its resources and folder already. With it, only --task can be given.")
    if job_id is None and task is not None:
        raise click.UsageError("--task is for entering a JOB.")
    with Client() as client:
        try:
            sys.exit(_allocate(client, command, asked) if job_id is None else _enter(client, job_id, task, command))
        except _Stopped as stop:
            sys.exit(128 + stop.args[0])


def _check_task(client: Client, job_id: int, index: int | None) -> None:
    """The job's roster does not say how a task stands that is not running."""
    state = "running" if index is None else client.task(job_id, index).state
    if state == "queued":
        _tell(f"Waiting for task {index} of job {job_id} to start.")
    elif state != "running":
        raise click.ClickException(f"Task {index} of job {job_id} is not running: it is {state}.")


def _enter(client: Client, job_id: int, task: int | None, command: list[str]) -> int:
    from gridconsole.client.streams import terminal

    async def work(visit: "Visit") -> int:
        seat = await visit.seated()
        if terminal.is_terminal():
            _tell(f"In task {seat.task} of job {job_id}, on {seat.node}. Leaving the shell does not end the job.")
        closed = await terminal.attach(visit, command)
        if closed and closed.reason:
            _tell(closed.reason)
        return _CUT_OFF if closed is None or closed.exit_code is None else closed.exit_code

    _check_task(client, job_id, task)
    return _visit(client, job_id, task, work)


def _request(asked: Mapping[str, Any]) -> dict[str, Any]:
    fields = {"name": "shell", **asked}
    fields["env"] = ({} if fields.pop("no_env", False) else carried(os.environ, ())) | dict(fields.get("env", ()))
    fields |= {"cwd": os.path.abspath(fields.get("cwd", ".")), "cwd_fallback": "cwd" not in fields}
    idle_s = fields.pop("idle_s", _USUAL_IDLE_S)
    return fields | {"terminal": {"idle_s": idle_s}, "tethered": True}


def _allocate(client: Client, command: list[str], asked: Mapping[str, Any]) -> int:
    from gridconsole.client.streams import terminal
    from gridconsole.client.streams.visit import NotRunning
    from gridconsole.stream_protocol import Closed

    job = client.submit(command, **(request := _request(asked)))
    warn(job.warnings)
    has_begun = False

    async def work(visit: "Visit") -> Closed | None:
        nonlocal has_begun
        seat = await visit.seated()
        if terminal.is_terminal():
            limit = f", or after {exact_duration_s(job.time_limit_s)}" if job.time_limit_s else ""
            idle = exact_duration_s(request["terminal"]["idle_s"])
            _tell(f"Job {job.id} is on {seat.node}. It ends when you exit, or once it has been idle for {idle}{limit}.")
            if note := client.task(job.id).attempts[-1].note:
                _tell(note)
        has_begun = True
        return await terminal.attach(visit, [])

    try:
        closed = _visit(client, job.id, None, work)
    except NotRunning:
        closed = Closed(0)
    finally:
        if not has_begun:  # Otherwise closing the stream ends it.
            with contextlib.suppress(GridError):  # Its tether will see to it.
                client.cancel(job.id)
    return _report(client, job.id, closed.exit_code, closed.reason) if closed else _CUT_OFF


def _report(client: Client, job_id: int, exit_code: int | None, reason: str) -> int:
    """Once the job has given back what it held, so that the next command finds that free."""
    from gridconsole.client.streams.visit import ENDED_UNHEARD

    with contextlib.suppress(GridError, TimeoutError):
        client.wait(job_id, _RECORDED_WITHIN_S)
        if exit_code is None:
            task = client.task(job_id)
            if reason == ENDED_UNHEARD and task.exit_code == 0:
                _tell("The command exited with code 0, but its last output may be missing.")
                return _CUT_OFF
            exit_code, reason = task.exit_code, task.reason or reason or f"Job {job_id} was {task.state}."
    if reason and not reason.startswith("Exited with code"):
        _tell(reason)
    return _CUT_OFF if exit_code is None else exit_code


def _listen(port: int, local_port: int | None, *, may_be_the_node: bool) -> socket.socket:
    """On the node itself, it could take the port before the task does."""
    if local_port is None and not may_be_the_node:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    try:
        return socket.create_server(("127.0.0.1", local_port or 0))
    except OSError as error:
        raise click.ClickException(f"Cannot listen on port {local_port}: {os.strerror(error.errno or 0)}.") from None


@click.command()
@click.argument("job_id", metavar="JOB", type=int)
@click.argument("port", type=click.IntRange(1, 65535))
@_task_option
@click.option("-l", "--local-port", type=click.IntRange(0, 65535), help="[default: PORT if that is free, or any]")
def forward(job_id: int, port: int, task: int | None, local_port: int | None) -> None:
    """Reach a PORT of your running JOB from this machine, until Ctrl-C or the job's end.

    \b
      grid submit --gpus 1 -- jupyter lab --no-browser --port 8888
      grid forward 12 8888
    """
    from gridconsole.client.streams.forwarding import Forwarder
    from gridconsole.client.streams.visit import NotRunning

    nodes = []

    def announce(ours: int, node: str) -> None:
        nodes.append(node)
        advice = "" if ours == port else f" In the links that it prints, put {ours} for {port}."
        say(f"http://127.0.0.1:{ours} leads to port {port} of job {job_id}, on {node}.{advice}")

    async def work(visit: "Visit") -> None:
        is_here = (await visit.seated()).node == socket.gethostname()
        is_here |= is_loopback(urlsplit(client.login.url).hostname or "")
        with _listen(port, local_port, may_be_the_node=is_here) as listener:
            await Forwarder(visit, port, _tell).serve(listener, functools.partial(announce, listener.getsockname()[1]))

    with Client() as client:
        _check_task(client, job_id, task)
        try:
            _visit(client, job_id, task, work)
        except NotRunning as end:
            if not nodes:
                raise
            _tell(str(end))
        except _Stopped as stop:
            sys.exit(128 + stop.args[0])
