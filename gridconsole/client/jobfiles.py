"""Job files on this machine: what a reader may see of it, and submitting what was read."""

import contextlib
import errno
import getpass
import glob
import os
import socket
import sys
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from gridconsole.client.api import Client
from gridconsole.client.environment import carried
from gridconsole.client.errors import GridError
from gridconsole.client.records import Job, NewJob
from gridconsole.client.transfers import Tell
from gridconsole.client.workflows import NewWorkflow
from gridconsole.formats import windows
from gridconsole.formats.jobfiles.reading import MAX_FILE_BYTES, Reading, Surroundings
from gridconsole.formats.jobfiles.sources import is_workflow, with_uploads
from gridconsole.formats.quantities import format_bytes

_MOST_GROUP_BYTES = 3_000_000


class LocalFiles:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def read(self, path: str) -> bytes:
        with open(os.path.join(self._folder, path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise OSError(errno.EFBIG, f"It is larger than {format_bytes(MAX_FILE_BYTES)}", path)
        return data

    def glob(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern, root_dir=self._folder or None))

    def kind_of(self, path: str) -> Literal["file", "folder"] | None:
        whole = os.path.join(self._folder, path)
        return "folder" if os.path.isdir(whole) else "file" if os.path.exists(whole) else None


def local_surroundings(path: str | os.PathLike[str] = "", *, env: Mapping[str, str] | None = None) -> Surroundings:
    """As for other schedulers, a file's paths start from the current folder, wherever the file itself is."""
    folder, user = os.getcwd(), ""
    with contextlib.suppress(KeyError, OSError):  # A container's account may have no name.
        user = getpass.getuser()
    variables = carried(os.environ, ()) if env is None else env
    login = {name: os.environ[name] for name in ("HOME", "LOGNAME", "TMPDIR") if name in os.environ}
    return Surroundings(LocalFiles(folder), os.fspath(path), folder, variables, user, socket.gethostname(), login)


def own_umask() -> int:
    os.umask(umask := os.umask(0o077))  # The only way to read it.
    return umask & 0o077


def _from_windows(job: dict[str, Any]) -> None:
    """It is for Windows unless it shows otherwise, and then this machine's PATH would leave it with no programs."""
    is_for_unix = job.get("image") or job.get("nodes", 1) > 1 or job.get("dialect") in ("slurm", "pbs")
    if not job.get("os") and not is_for_unix and not windows.is_for_unix_shell(job.get("script", "")):
        job["os"] = "windows"
    if job.get("os") != "windows" and job.get("env", {}).get("PATH") == os.environ.get("PATH"):
        job.get("env", {}).pop("PATH", None)


def send_reading(client: Client, reading: Reading, tell: Tell | None = None) -> NewJob | NewWorkflow:
    """Uploads the files that it names, and submits it."""

    def stage(source: str, path: str) -> list[dict[str, Any]]:
        try:
            return client.stage(source, path, tell=tell)
        except OSError as error:
            raise GridError(f"Cannot send {source}: {error.strerror or error}") from None

    steps, umask = with_uploads(reading.steps, stage), own_umask()
    for step in steps:
        if sys.platform == "win32":
            _from_windows(step["job"])
        else:
            step["job"].setdefault("umask", umask)
    # Only a workflow is sent compressed, so a job that lists very many tasks goes as one.
    if is_workflow(reading) or len(msgspec.json.encode(steps[0]["job"].get("groups"))) > _MOST_GROUP_BYTES:
        return client.submit_workflow(reading.name or steps[0]["job"].get("name") or steps[0]["name"], steps)
    return client.submit(**steps[0]["job"])


def submit_reading(client: Client, reading: Reading) -> list[Job]:
    """The same, answering with the jobs, in the order of its steps."""
    sent = send_reading(client, reading)
    return [sent] if isinstance(sent, NewJob) else [client.job(sent.jobs[step.name]) for step in reading.steps]
