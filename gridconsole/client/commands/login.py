"""`grid login` and `grid logout`."""

import os
import socket
import sys

import click

from gridconsole.client.api import Client
from gridconsole.client.commands.display import as_json_option, show_outcome
from gridconsole.client.settings import Login, find_login, saved_login_path


@click.command()
@click.argument("url", required=False)
@click.option("-u", "--user", "name", help="Your name on the console. Your password is asked for.")
@click.option("--token", help="An API token, in place of a name and password; - reads it from standard input.")
@click.option(
    "--ca-file", type=click.Path(exists=True, dir_okay=False, resolve_path=True), help="A certificate to trust."
)
@as_json_option
def login(url: str | None, name: str | None, token: str | None, ca_file: str | None, as_json: bool) -> None:
    """Sign in to the console at URL, and remember it. Commas separate several addresses of one console."""
    known = find_login(url, ca_file=ca_file) or find_login(click.prompt("The console's URL", err=True), None, ca_file)
    if known is None:
        raise click.UsageError("Give the console's URL.")
    every_url = ",".join(known.urls)
    if token == "-":
        token = sys.stdin.readline()
    if not token and (name or not (token := os.environ.get("GRID_TOKEN"))):
        with Client(every_url, ca_file=known.ca_file) as client:
            name = name or click.prompt("Name", err=True)
            password = click.prompt("Password", hide_input=True, err=True)
            token = client.log_in(name, password, f"grid on {socket.gethostname()}").token
    with Client(every_url, token, ca_file=known.ca_file) as client:
        user = client.me()
    Login(known.url, token.strip(), known.ca_file, known.other_urls).write(saved_login_path())
    show_outcome(user, f"Signed in to {known.url} as {user.name} ({user.role}).", as_json)


@click.command()
def logout() -> None:
    """Forget the saved sign-in. Its token stays valid until it is revoked on the Tokens page."""
    saved_login_path().unlink(missing_ok=True)
