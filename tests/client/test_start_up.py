"""`grid` loads only what the command at hand needs, since for a submission that is most of the time."""

import pkgutil
import subprocess
import sys
from importlib import import_module

import click

from gridconsole.client import commands
from gridconsole.client.cli import main

NOT_FOR_A_SUBMISSION = {
    *("asyncio", "cloudpickle", "django", "pathspec", "psutil", "pygments", "regex", "rich", "tarfile", "websockets"),
    *("gridconsole.classad", "gridconsole.protocol", "gridconsole.client.fetching"),
    *(f"gridconsole.client.commands.{name}" for name in ("following", "jobs", "waiting")),
    *(f"gridconsole.formats.jobfiles.{name}" for name in ("batch", "dagman", "htcondor", "pbs", "slurm", "workflow")),
}
SUBMIT_TO_NOBODY = """
import os, socket, sys
from gridconsole.client.cli import main

with socket.socket() as unheard:
    unheard.bind(("127.0.0.1", 0))
    os.environ.update(GRID_URL=f"http://127.0.0.1:{unheard.getsockname()[1]}", GRID_TOKEN="any")
    try:
        main(["submit", "--", "true"])
    finally:
        print(*sys.modules)
"""


def test_submitting_a_command_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", SUBMIT_TO_NOBODY], capture_output=True, text=True)
    assert "Cannot reach the console" in done.stderr
    assert NOT_FOR_A_SUBMISSION & set(done.stdout.split()) == set()


def test_every_command_can_be_reached():
    modules = [import_module(f"{commands.__name__}.{each.name}") for each in pkgutil.iter_modules(commands.__path__)]
    defined = {each for module in modules for each in vars(module).values() if isinstance(each, click.Command)}
    groups = [main, *(each for each in defined if isinstance(each, click.Group))]
    assert defined - {command for group in groups for command in group.commands.values()} == set()
