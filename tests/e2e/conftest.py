import os
import subprocess
import sys

import pytest

from gridconsole.client import Client
from tests.e2e.outpost import Outpost


@pytest.fixture
def as_root():
    if os.geteuid() != 0:
        pytest.skip("only root can run jobs under other accounts")


@pytest.fixture
def system_python(need):
    """One that a job's account can read, wherever the tests' own Python lives."""
    return need("python3", path="/usr/local/bin:/usr/bin")


@pytest.fixture
def run(console):
    """Runs a script to its end, and gives its task and standard output."""

    def run(script, client=console.admin, **options):
        job = client.wait(client.submit(script=script, **options).id, timeout_s=60)
        return client.task(job.id), client.output(job.id).decode(errors="replace")

    return run


@pytest.fixture
def new_user(console, unique):
    def new_user(**fields):
        name = console.admin.add_user(unique("user"), **fields).name
        return Client(console.url, console.run("gridconsole", "token", name).stdout.strip())

    return new_user


@pytest.fixture
def own_pool(console, unique):
    return console.admin.add_pool(unique("pool")).name


@pytest.fixture
def outpost(console, unique):
    with Outpost(console, unique("post")) as outpost:
        yield outpost


@pytest.fixture
def worker_python(system_python):
    """One that a job's account can run, and that can be sent the tests' own functions."""
    if os.geteuid() != 0:
        return sys.executable
    version = subprocess.check_output([system_python, "-c", "import sys; print(sys.version_info[:2])"], text=True)
    if version.strip() != str(sys.version_info[:2]):
        pytest.skip(f"{system_python} is of another version than the tests' Python")
    return system_python
