"""Running programs, as the bridge or as a user, and never through a shell that reads their text."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import IO, Any

from gridagent.children import environment_without_secrets
from gridagent.runner.identity import CannotStart, Identity, mapped_identity
from gridconsole.formats.text import one_line

# These would add options and filters to Slurm's commands.
_STEERING = ("SQUEUE_", "SINFO_", "SACCT_", "SBATCH_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")
_FOR_USERS = ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER")
_LONGEST_COMPLAINT = 600


class Failed(Exception):
    """The cause, in words for whoever asked."""


class Unanswered(Failed):
    """What was asked may have been done, or not."""


def account_named(name: str) -> Identity:
    """Never root, nor a system account, whatever the console says."""
    try:
        account = mapped_identity(name)
    except CannotStart as error:
        raise Failed(str(error).replace("node", "front end")) from None
    if os.geteuid() not in (0, account.uid):
        raise Failed(f"The bridge is not root, so it can act only as its own account, and not as {name}.")
    return account


def login_of(account: Identity) -> dict[str, str]:
    carried = {name: os.environ[name] for name in _FOR_USERS if name in os.environ}
    return carried | {"HOME": account.home or "/", "USER": account.name, "LOGNAME": account.name}


def _own_environment() -> dict[str, str]:
    return without_steering(environment_without_secrets()) | {"LC_ALL": "C"}


def without_steering(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if not name.startswith(_STEERING)}


def run(
    command: Sequence[str],
    timeout_s: float,
    *,
    account: Identity | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | IO[bytes] = b"",
    name: str = "",
) -> subprocess.CompletedProcess[bytes]:
    """Raises `Failed` unless it exits with 0."""
    name, options = name or command[0], dict[str, Any]()
    if account and os.geteuid() == 0:
        options = {"user": account.uid, "group": account.gid, "extra_groups": account.groups}
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**(login_of(account) if account else _own_environment()), **(env or {})},
            cwd="/",
            umask=0o022,
            start_new_session=True,
            **options,
        )
    except OSError as error:
        raise Failed(f"{name} cannot be run: {error.strerror}.") from None
    try:
        stdout, stderr = process.communicate(stdin if isinstance(stdin, bytes) else None, timeout_s)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck on a dead mount.
            process.communicate(timeout=1)
        raise Unanswered(f"{name} did not answer within {timeout_s:g} s.") from None
    if process.returncode < 0:
        raise Unanswered(f"{name} was ended by signal {-process.returncode}.")
    if process.returncode:
        raise Failed(complaint(stderr or stdout) or f"{name} exited with code {process.returncode}.")
    return subprocess.CompletedProcess(command, 0, stdout, stderr)


def complaint(output: bytes) -> str:
    return one_line(output.decode(errors="replace"))[-_LONGEST_COMPLAINT:]
