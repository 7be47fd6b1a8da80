"""The `gridconsole` command. Django is imported late, since its settings are read from what is decided here."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from gridconsole.launcher.address import Address

_EXIT_FILES_LOST = 3
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


def _listening_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--host", default="127.0.0.1", help="The address to listen on. 0.0.0.0 is all of them."),
        click.option("--port", default=8000, type=click.IntRange(0, 65535), metavar="PORT", help="0 takes a free one."),
        click.option(
            "--public-url",
            envvar="GRIDCONSOLE_PUBLIC_URL",
            show_envvar=True,
            metavar="URL",
            help="The address at which people and nodes reach the console.",
        ),
        click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate."),
        click.option("--tls-key", type=_FILE, help="Its private key, unless that is in the same file."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextlib.contextmanager
def _database() -> Iterator[None]:
    from gridconsole.launcher.setup import load_django, prepare_database
    from gridconsole.ui.refusals import Refusal

    load_django()
    prepare_database()
    try:
        yield
    except Refusal as refusal:
        raise click.ClickException(str(refusal)) from None


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gridconsole")
def main() -> None:
    """A web console and scheduler for compute grids. Its data is kept in GRIDCONSOLE_DATA_DIR."""
    os.umask(0o077)


@main.command()
@_listening_options
@click.option("--no-agent", is_flag=True, help="Do not make this machine a node.")
@click.option("--demo", is_flag=True, help="Run a small, busy grid on this machine, with data of its own.")
def up(no_agent: bool, demo: bool, **address: Any) -> None:
    """Migrate, then run everything until Ctrl-C."""
    from gridconsole.launcher.up import run_everything

    run_everything(Address(**address), with_agent=not no_agent, is_demo=demo)


@main.command()
@_listening_options
@click.option("--fd", type=int, hidden=True)
def web(fd: int | None, **address: Any) -> None:
    """Serve the pages, REST and the agents' sockets."""
    from gridconsole.launcher.roles import run_web

    run_web(Address(**address), fd)


@main.command()
def control() -> None:
    """Run the pools' controllers and the periodic tasks."""
    from gridconsole.launcher.roles import run_control

    run_control()


@main.command()
def worker() -> None:
    """Run slow background tasks."""
    from gridconsole.launcher.roles import run_worker

    run_worker()


def _load_django_for_long_work() -> None:
    from gridconsole.launcher.setup import load_django

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # Respects nohup.
            signal.signal(number, signal.default_int_handler)  # It then tidies up, as for Ctrl-C.
    load_django()


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--even-without-files", is_flag=True, help="Succeed although some or all stored files are missing.")
def backup(file: Path, even_without_files: bool) -> None:
    """Write everything that the console stores to FILE. It may be running.

    It exits with 3 if the backup was written, but lacks stored files that the console has lost.
    """
    _load_django_for_long_work()
    from gridconsole.launcher.backups.saving import back_up

    contents, lost = back_up(file, even_without_files=even_without_files)
    click.echo(f"Backed up {contents.summary}, to {file}")
    if lost:
        click.echo(
            f"Warning: the console has lost all or part of these files, so the backup lacks it: {lost}", err=True
        )
        sys.exit(0 if even_without_files else _EXIT_FILES_LOST)


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.option("--check", is_flag=True, help="Only check that FILE is whole, and that this version can restore it.")
def restore(file: Path, check: bool) -> None:
    """Fill an empty data folder and database from a backup."""
    _load_django_for_long_work()
    from gridconsole.launcher.backups import restoring

    if check:
        click.echo(f"{file} is whole. It holds {restoring.check(file).summary}.")
        return
    contents, held_jobs = restoring.restore(file)
    click.echo(f"Restored {contents.summary}. Start the console at the address that its nodes know.")
    if held_jobs:
        click.echo("These jobs are not rerunnable and may have run after the backup, so they are held:")
        click.echo(f"  {' '.join(map(str, held_jobs))}\nFor each that has not run, use `grid release ID`.")


@main.command()
@click.option("--ca-file", type=_FILE, envvar="GRID_CA_FILE", help="A private authority behind the public address.")
def doctor(ca_file: str | None) -> None:
    """Name what is misconfigured. Run it on each server, with the console's settings, while the console runs."""
    from gridconsole.launcher.setup import load_django

    load_django()
    from gridconsole.launcher.doctor import examine

    is_sound = True
    for part, faults, waits_for in examine(ca_file):
        is_sound &= not faults
        otherwise = f"       {part}: not checked, for want of {waits_for}" if waits_for else f"ok     {part}"
        click.echo("\n".join(f"WRONG  {part}: {fault}" for fault in faults) or otherwise)
    sys.exit(not is_sound)


@main.group()
def user() -> None:
    """Manage accounts."""


@user.command("add")
@click.argument("name")
@click.option("--role", type=click.Choice(["user", "operator", "admin"], case_sensitive=False), default="user")
@click.option("--unix-account", default="", help="The account that their jobs run as.")
@click.option("--pool", "pools", multiple=True, help="Limit the role to this pool. It may be repeated.")
def add_user(pools: tuple[str, ...], **fields: str) -> None:
    """Make an account, and print a link for setting its password."""
    with _database():
        from gridconsole.accounts import links, requests, services

        wanted = requests.NewUser.checked(**fields, pools=list(pools) or None)
        click.echo(links.SET_PASSWORD.url_for(services.add_user(services.COMMAND_LINE, wanted)))


@user.command("limit")
@click.argument("name")
@click.option("--pool", "pools", multiple=True, help="A pool in which the role holds. It may be repeated.")
@click.option("--lift", is_flag=True, help="Let the role hold in the whole console.")
def limit_user(name: str, pools: tuple[str, ...], lift: bool) -> None:
    """Limit an account's role to some pools, or lift the limit."""
    if lift == bool(pools):
        raise click.UsageError("Give either --pool or --lift.")
    with _database():
        from gridconsole.accounts import requests, services

        wanted = requests.UserChange.checked(pools=None if lift else list(pools))
        changed = services.change_user(services.COMMAND_LINE, name, wanted)
        click.echo(f"{changed} is {changed.role} in {', '.join(changed.role_pool_names or ['the whole console'])}.")


@user.command("link")
@click.argument("name")
def password_link(name: str) -> None:
    """Print a new link for setting an account's password."""
    with _database():
        from gridconsole.accounts import services

        click.echo(services.password_link(services.COMMAND_LINE, name))


@main.command()
@click.argument("name")
@click.option("--label", default="made on the command line", help="What the Tokens page calls it.")
def token(name: str, label: str) -> None:
    """Print a new API token for an account."""
    with _database():
        from gridconsole.accounts import requests, services, tokens

        owner = services.find_user(services.COMMAND_LINE, name)
        click.echo(tokens.create_token(owner, requests.NewToken.checked(label=label), services.COMMAND_LINE)[1])
