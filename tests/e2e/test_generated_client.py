"""The TypeScript example, with its types generated from a real console's OpenAPI document."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gridconsole.client import GridError
from tests.rig import PATIENCE_S

EXAMPLE = Path(__file__).parents[2] / "examples" / "generated-client"


@pytest.fixture(scope="module")
def built(need, shared_console, tmp_path_factory):
    need("node")
    npm, folder = need("npm"), tmp_path_factory.mktemp("generated") / "client"
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("node_modules", "generated", "dist"))
    env = {**os.environ, "GRID_URL": shared_console.url}
    for step in (["ci", "--prefer-offline", "--no-audit", "--ignore-scripts"], ["run", "generate"], ["run", "build"]):
        done = subprocess.run([npm, *step], cwd=folder, env=env, capture_output=True, text=True, timeout=3 * PATIENCE_S)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture
def submit(need, built, console):
    def submit(*command, token=console.admin.login.token):
        env = {**console.env, "GRID_URL": console.url, "GRID_TOKEN": token}
        program = [need("node"), built / "dist" / "submit.js", *command]
        return subprocess.run(program, env=env, capture_output=True, timeout=PATIENCE_S)

    return submit


def test_it_prints_all_of_a_jobs_output_byte_for_byte(submit):
    done = submit("sh", "-c", r"seq 50000; printf '\377'; echo aside >&2")
    assert done.returncode == 0, done.stderr
    assert done.stdout == b"".join(b"%d\n" % number for number in range(1, 50001)) + b"\xff"


def test_a_job_may_print_nothing(submit):
    done = submit("true")
    assert (done.returncode, done.stdout) == (0, b""), done.stderr


def test_it_exits_as_a_failing_job_did(submit):
    done = submit("sh", "-c", "echo so far; exit 7")
    assert (done.returncode, done.stdout) == (7, b"so far\n"), done.stderr


def test_a_refusal_prints_its_detail(submit, console):
    with pytest.raises(GridError) as refusal:
        console.admin.submit([" "])
    done = submit(" ")
    assert (done.returncode, done.stdout, done.stderr.decode()) == (1, b"", f"{refusal.value}\n")


def test_a_wrong_token_is_refused(submit):
    done = submit("true", token="wrong")
    assert done.returncode == 1
    assert b"needs a valid API token" in done.stderr


def test_the_types_know_a_jobs_fields_and_states(need, built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "client", ignore=shutil.ignore_patterns("node_modules"))
    (folder / "node_modules").symlink_to(built / "node_modules")
    source = folder / "submit.ts"
    source.write_text(source.read_text().replace("task.exit_code", "task.exit_cod").replace('"failed"', '"lost"'))
    done = subprocess.run([need("npm"), "run", "build"], cwd=folder, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode != 0
    assert "Property 'exit_cod' does not exist" in done.stdout
    assert """Type '"lost"' is not assignable""" in done.stdout
