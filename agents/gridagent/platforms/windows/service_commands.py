"""`grid-agent service`."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

import click

from gridagent.platforms.windows import accounts, places, setting_up

_PASSWORD_VARIABLE = "GRID_ACCOUNT_PASSWORD"
_JOINING_S = 60
_LOG_LINES = 5


def service_commands(run: click.Command) -> click.Group:
    @click.group()
    def service() -> None:
        """Run the agent as a Windows service, which starts at boot. This needs an administrator."""

    @service.command(context_settings={"ignore_unknown_options": True})
    @click.option("--account", metavar=r"DOMAIN\NAME", help=f"For jobs.  [default: a local {accounts.LOCAL_NAME}]")
    @click.argument("options", nargs=-1, type=click.UNPROCESSED)
    def install(account: str | None, options: tuple[str, ...]) -> None:
        """Install and start it, or change it. OPTIONS are those of `run`, with paths in full."""
        with _explained():
            setting_up.make_folders()
            words = ["--state-dir", str(places.STATE), "--scratch-dir", str(places.SCRATCH), *options]
            _install(account, words, run.make_context("run", list(words)).params)

    @service.command()
    def remove() -> None:
        """Stop it and remove it, with the account that it made. The node's credential is kept."""
        from gridagent.platforms.windows import service as windows_service

        with _explained():
            windows_service.remove()
            setting_up.stop_reporters()
            accounts.remove_local()
        click.echo(f"Removed. To forget the node's name too, delete {places.HOME}.")

    return service


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Run this as an administrator." if isinstance(error, PermissionError) and error.errno else ""
        raise click.ClickException(f"{str(error.strerror or error).rstrip('.')}.{advice}") from None


def _install(account: str | None, words: list[str], given: dict[str, object]) -> None:
    from gridagent.platforms.windows import service  # A running agent has no need of it.

    if given["state_dir"] != places.STATE.resolve():
        raise click.UsageError(f"The service keeps its state in {places.STATE}, so leave out --state-dir.")
    words += ["--ca-file", str(given["ca_file"])] if given["ca_file"] else []
    service.stop()
    _login_for(account).save(places.STATE)
    name = accounts.JobAccount(places.STATE).name
    service.start(service.Settings(sys.executable, words, str(given["join_token"] or "")))
    setting_up.start_reporters()
    give_up_at = time.monotonic() + _JOINING_S
    while service.is_running() and not service.has_joined() and time.monotonic() < give_up_at:
        time.sleep(0.25)
    if not service.has_joined():
        said = service.LOG.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:] if service.LOG.exists() else []
        raise click.ClickException(
            "\n".join([f"The service is installed, but has not joined. From {service.LOG}:", *said])
        )
    click.echo(f"The service {service.NAME} is running, and jobs run as {name}. Its log is {service.LOG}.")


def _login_for(account: str | None) -> accounts.Login:
    saved = accounts.saved_login(places.STATE)
    if account:
        password = os.environ.get(_PASSWORD_VARIABLE) or click.prompt(f"Password of {account}", hide_input=True)
        login = accounts.Login(account, password)
    else:
        login = saved if saved and saved.name != accounts.LOCAL_NAME else accounts.make_local()
    accounts.grant(login.name)
    login.log_on()
    return login
