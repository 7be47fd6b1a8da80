"""The `grid-agent` command."""

import asyncio
import contextlib
import logging
import os
import re
import signal
import socket
import ssl
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import platformdirs

from gridagent import __version__
from gridagent.attributes import parse_attributes
from gridagent.cgroups import Cgroups
from gridagent.checks import DEFAULT_FOLDER
from gridagent.config import EXIT_REFUSED, BridgeConfig, Config, Fatal, Membership, Refused
from gridagent.console import Console
from gridagent.enrol import enrol
from gridagent.forkserver import ForkServer
from gridagent.gpus import offer
from gridagent.node import Node
from gridagent.platforms import host
from gridagent.spool import Spool
from gridagent.upgrades import rehearsal, succession
from gridconsole.client.addresses import split_addresses
from gridconsole.formats import images
from gridconsole.formats.quantities import parse_size_mb
from gridconsole.protocol import BRIDGE_PATH, MAX_GPUS, Gpu

_TOKEN_FLAG = "--join-token"
_TOKEN_VARIABLE = "GRID_JOIN_TOKEN"


def _uid_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,10})-(\d{1,10})", text)
    if not match or not 1000 <= int(match[1]) <= int(match[2]) < 2**31:
        raise ValueError("write it as FIRST-LAST, from 1000 to 2147483647")
    return int(match[1]), int(match[2])


def _memory_mb(text: str) -> int:
    if not 1 <= (size := parse_size_mb(text)) < 2**31:
        raise ValueError("must be from 1 MiB to 2 PiB")
    return size


def _url(text: str) -> str:
    if not all(re.match(r"https?://[^/\s]+", each) for each in split_addresses(text) or [""]):
        raise ValueError("must start with http:// or https://")
    return text


class _Agent(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """On Windows click would take an attribute's `*` for a pattern of files."""
        return super().main(*arguments, **{"windows_expand_args": False, **options})


@click.group(cls=_Agent)
@click.version_option(__version__)
def main() -> None:
    """Makes this machine a node of a gridconsole pool, or a bridge to another scheduler."""


_FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)
_token_option = click.option(
    _TOKEN_FLAG, envvar=_TOKEN_VARIABLE, show_envvar=True, help="Needed only until it has joined."
)
_name_option = click.option("--name", default=socket.gethostname(), help="The name to join under.")
_ca_option = click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    envvar="GRID_CA_FILE",
    show_envvar=True,
    help="Trust this authority or certificate for the console.",
)
_quiet_option = click.option("--quiet", is_flag=True, help="Log only warnings and errors.")


@main.command(context_settings={"show_default": True})
@click.option("--url", required=True, type=_url, metavar="URL", help="The console's addresses, with commas.")
@_token_option
@click.option(
    "--state-dir",
    type=_FOLDER,
    default=platformdirs.user_state_dir("gridagent"),
    help="Where the node's credential and spool are kept.",
)
@_name_option
@click.option("--cpus", type=click.IntRange(1, 65_536), help="Cores to offer.  [default: all]")
@click.option("--memory-mb", type=_memory_mb, metavar="SIZE", help="Memory to offer: 8192, 8G.  [default: all]")
@click.option("--attr", multiple=True, metavar="KEY=EXPR", help="An attribute for expressions to match. Repeatable.")
@click.option(
    "--simulate-gpus",
    type=click.IntRange(0, MAX_GPUS),
    metavar="N",
    help="Offer N made-up GPUs in place of real ones, for trying a policy.",
)
@click.option("--monitor-only", is_flag=True, help="Take no jobs, and only report on the machine.")
@click.option(
    "--allow-scavenging",
    is_flag=True,
    help="With --monitor-only: take jobs after all, once a scavenging rule names it.",
)
@click.option(
    "--cgroup",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path),
    help="A cgroup v2 folder to hold tasks in.  [default: its own, if systemd has delegated that]",
)
@click.option(
    "--containers",
    type=click.Choice(["auto", *images.RUNTIMES, "none"]),
    default="auto",
    help="What to run jobs' images with.",
)
@click.option(
    "--check-dir",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"A folder of scripts that check the machine. While one fails, no job starts.  [default: {DEFAULT_FOLDER}]",
)
@click.option(
    "--check-every", type=click.IntRange(1, 86_400), default=60, metavar="SECONDS", help="How often they are run."
)
@click.option(
    "--check-time-limit", type=click.IntRange(1, 3600), default=30, metavar="SECONDS", help="How long each may take."
)
@click.option(
    "--scratch-dir",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path),
    default=host.SCRATCH_FOLDER,
    help="Where tasks get their scratch folders. Jobs' accounts must be able to enter it.",
)
@click.option(
    "--cache-dir",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True, path_type=Path),
    help="Where inputs and packages are cached. Jobs' accounts must be able to enter it.  [default: --scratch-dir]",
)
@click.option(
    "--cache-mb", type=_memory_mb, metavar="SIZE", help="The cache's size: 51200, 50G.  [default: a tenth of its disk]"
)
@click.option(
    "--uid-range",
    type=_uid_range,
    metavar="FIRST-LAST",
    default="1900000000-1900999999",
    help="Where a root agent takes uids for users who are not mapped to an account.",
)
@click.option(
    "--leave-after", type=click.IntRange(1), metavar="SECONDS", help="Stop once it has had no task for this long."
)
@_ca_option
@click.option("--allow-upgrades", is_flag=True, help="Let the console replace this agent with the build it serves.")
@click.option(rehearsal.FLAG, "is_rehearsal", is_flag=True, hidden=True)
@_quiet_option
def run(join_token: str | None, quiet: bool, is_rehearsal: bool, attr: tuple[str, ...], **options: Any) -> None:
    """Join if need be, then run jobs until stopped."""
    with _running(join_token, quiet):
        config = Config(attributes=parse_attributes(attr), **options)
        if is_rehearsal:
            click.echo(rehearsal.rehearse(config))
            return
        succession.become_latest_build(config.state_dir)
        os.environ.pop(_TOKEN_VARIABLE, None)  # Neither pip nor the next build has any use for it.
        with succession.handing_over(config.state_dir):
            _serve(config, join_token)


@main.command(context_settings={"show_default": True})
@click.argument("scheduler", type=click.Choice(["htcondor", "slurm"]))
@click.option("--url", type=_url, metavar="URL", help="The console's addresses, with commas.")
@_token_option
@click.option("--state-dir", type=_FOLDER, help="Where its credential is kept.  [default: one for each scheduler]")
@_name_option
@click.option("--allow-control", is_flag=True, help="Let the console act, once an admin has switched that on too.")
@click.option("--check", "only_checks", is_flag=True, help="Say what it can do here and what it lacks, and exit.")
@click.option(
    "--poll-every", type=click.FloatRange(0.5, 3600), default=10, metavar="SECONDS", help="The rest between polls."
)
@click.option(
    "--timeout", type=click.FloatRange(1, 3600), default=180, metavar="SECONDS", help="For the scheduler to answer."
)
@click.option("--history-days", type=click.IntRange(0, 3660), default=30, help="How far back to fill the reports.")
@_ca_option
@_quiet_option
def bridge(scheduler: str, join_token: str | None, only_checks: bool, quiet: bool, **options: Any) -> None:
    """On a front end of HTCondor or Slurm: show it in the console, until stopped."""
    if sys.platform == "win32":
        raise click.ClickException("A bridge does not run on Windows. Start it on a Linux front end.")
    from gridagent.bridges.bridge import Bridge, adapter_for  # A node has no need of these.

    with _running(join_token, quiet):
        os.environ.pop(_TOKEN_VARIABLE, None)
        adapter = adapter_for(scheduler, options["timeout"])
        if only_checks:
            for each in (checks := adapter.check()):
                click.echo(f"{'ok     ' if each.passed else 'MISSING'}  {each.name}: {each.text}")
            sys.exit(not all(each.passed for each in checks))
        if not options["url"]:
            raise click.UsageError("Missing option '--url'.")
        options["state_dir"] = options["state_dir"] or platformdirs.user_state_path(f"gridbridge-{scheduler}")
        config = BridgeConfig(**options)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with _alone_in(config) as console, contextlib.suppress(KeyboardInterrupt):
            enrol(config, console, join_token, f"{BRIDGE_PATH}/join/{scheduler}")
            Bridge(config, console, adapter).run()


if sys.platform == "win32":
    from gridagent.platforms.windows.service_commands import service_commands

    main.add_command(service_commands(run))


@contextlib.contextmanager
def _running(join_token: str | None, quiet: bool) -> Iterator[None]:
    _hide_token_from_ps(join_token)
    level = logging.WARNING if quiet else logging.INFO
    logging.basicConfig(format="%(asctime)s agent: %(message)s", datefmt="%H:%M:%S", level=level)
    try:
        yield
    except (Fatal, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(EXIT_REFUSED if isinstance(error, Refused) else 1)


def _hide_token_from_ps(token: str | None) -> None:
    """Every account can read a command line, so start again with the token in the environment instead."""
    if sys.platform == "win32":  # There, only its own account and administrators can.
        return
    for position, argument in enumerate(sys.argv):
        flag, joined, _ = argument.partition("=")
        if flag == _TOKEN_FLAG:
            others = sys.argv[1:position] + sys.argv[position + (1 if joined else 2) :]
            environment = {**os.environ, _TOKEN_VARIABLE: token or ""}
            os.execve(sys.executable, [sys.executable, "-P", "-m", "gridagent", *others], environment)


def _gpus(config: Config, name: str, spool: Spool) -> contextlib.AbstractContextManager[list[Gpu]]:
    if config.simulate_gpus is not None:
        return contextlib.nullcontext(offer.simulated(name, config.simulate_gpus))
    return contextlib.nullcontext(offer.installed()) if config.monitor_only else offer.real(spool.scratch)


@contextlib.contextmanager
def _alone_in(config: Membership) -> Iterator[Console]:
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(host.alone_in(config.state_dir))
        except BlockingIOError:
            raise Fatal(f"Another agent is using {config.state_dir}. Give this one its own --state-dir.") from None
        try:
            console = Console(config)
        except ssl.SSLError:
            raise Fatal(f"{config.ca_file} does not hold a PEM certificate.") from None
        yield console


def _serve(config: Config, join_token: str | None) -> None:
    with _alone_in(config) as console:
        spool = Spool(config)
        cgroups = Cgroups.given(config.cgroup, spool.id)  # Before it has any child, which would be left behind.
        with contextlib.closing(ForkServer(spool.claims)) as forks:
            name = enrol(config, console, join_token)
            try:
                with _gpus(config, name, spool) as gpus:
                    asyncio.run(Node(config, console, name, forks, spool, gpus, cgroups).run())
            finally:
                # A runner that was forked just before an upgrade has yet to make its folder there.
                if not isinstance(sys.exception(), succession.Superseded):
                    with contextlib.suppress(OSError):
                        spool.remove_scratch()
