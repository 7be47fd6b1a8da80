"""What `up` arranges on the console's own machine: its node, a login for `grid`, and the first words printed."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from gridagent.config import CREDENTIAL_FILE, EXIT_REFUSED
from gridconsole import bus
from gridconsole.accounts import links
from gridconsole.accounts.models import Role, User
from gridconsole.accounts.requests import NewToken
from gridconsole.accounts.services import COMMAND_LINE
from gridconsole.accounts.tokens import create_token, user_with_token
from gridconsole.client.settings import Login
from gridconsole.control.wire import WEB_ALIVE_KEY
from gridconsole.datadir import DataDir
from gridconsole.launcher.address import Address
from gridconsole.launcher.children import Child
from gridconsole.pools import installers
from gridconsole.pools.enrolment import issue_join_token
from gridconsole.pools.models import Lease, Node
from gridconsole.pools.requests import NewJoinToken
from gridconsole.pools.services import pool_for


def first_admin() -> User:
    return User.objects.filter(role=Role.ADMIN, is_active=True, is_limited=False).earliest("id")


def save_login(data: DataDir, address: Address) -> None:
    saved = Login.read(data.local_login)
    if saved and user_with_token(saved.token):
        token = saved.token
    else:
        token = create_token(first_admin(), NewToken(label="grid on the console's machine"), COMMAND_LINE)[1]
    Login(address.local_url, token, address.tls_cert).write(data.local_login)


def agents(data: DataDir, address: Address) -> dict[str, Child]:
    """This machine's one agent, by its node's name."""
    node = Node.objects.filter(is_console_host=True).first()
    name, token = node.name if node else _free_name(), None
    if node is None or not (data.agent / CREDENTIAL_FILE).exists():
        pool, wanted = node.pool if node else pool_for(None), NewJoinToken(node_name=name, expires_in_s=600)
        token = issue_join_token(COMMAND_LINE, pool, wanted, for_console_host=True)[1]
    return {name: local_agent("The agent", address, name, data.agent, token)}


def local_agent(
    title: str, address: Address, name: str, folder: Path, join_token: str | None, more_options: Sequence[str] = ()
) -> Child:
    env = client_environment(address) | ({"GRID_JOIN_TOKEN": join_token} if join_token else {})
    options = [f"--url={address.local_url}", f"--state-dir={folder}", f"--name={name}", "--quiet", *more_options]
    if address.tls_cert:
        options.append(f"--ca-file={address.tls_cert}")
    return Child(title, [sys.executable, "-P", "-m", "gridagent", "run", *options], env, (), EXIT_REFUSED)


def client_environment(address: Address) -> dict[str, str]:
    """For a child that reaches the console as any other machine would, and so needs none of its settings."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("GRIDCONSOLE_", "GRID_"))}
    return env | {"no_proxy": urlsplit(address.local_url).hostname or ""}


def _free_name() -> str:
    name = re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname()).strip("._-")[:80] or "local"
    while Node.objects.filter(name=name).exists():
        name += "-console"
    return name


def is_serving(since: datetime, node_names: Collection[str]) -> bool:
    if node_names:  # Hearing from one takes its agent, web, Redis and a controller.
        return Node.objects.filter(name__in=node_names, online=True, last_seen_at__gte=since).count() == len(node_names)
    return bool(bus.client().exists(WEB_ALIVE_KEY)) and Lease.objects.held().exists()


def greeting(data: DataDir, address: Address) -> str:
    admin = first_admin()
    grid = str(Path(sys.executable).with_name("grid"))
    if "GRIDCONSOLE_DATA_DIR" in os.environ:
        grid = f"GRIDCONSOLE_DATA_DIR={shlex.quote(str(data.path))} {grid}"
    if data.is_demo:  # Without it, what `grid login` saved would send the job to a real console.
        grid = f"GRID_URL={address.local_url} {grid}"
    lines = [
        f"gridconsole is running at {settings.PUBLIC_URL}. Ctrl-C stops it. Its data is in {data.path}",
        "",
        f"Sign in as {admin} with this link, which works once:",
        f"  {links.SIGN_IN.url_for(admin)}",
        "",
        "Run a job from this machine:",
        f"  {grid} submit --wait -- echo hello",
        "",
        "Get grid on any other machine or account:",
        f"  {installers.grid_line()}",
    ]
    if data.is_demo:
        lines[1:1] = ["This is a demo, with simulated GPUs. To start afresh, delete that folder."]
    if installers.reachable_only_locally():
        lines.append("  (Other machines can reach the console only if it is started with --host 0.0.0.0.)")
    return "\n".join(["", *lines, ""])
