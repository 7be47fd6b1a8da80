"""The PowerShell lines and a .ps1 job's command, run by PowerShell for Linux. Python is a stand-in that takes notes."""

import os
import re
import subprocess
import zipfile

import pytest

from gridagent.platforms.windows import commands
from gridconsole.pools.installers import WHEEL_NAME
from tests.windows.wine import PWSH, SLOW_S

PYTHON = """#!/bin/sh
echo "$GRID_JOIN_TOKEN|$*" >>"$HOME/calls"
if [ "$2" = venv ]; then
    mkdir -p "$3/Scripts" && cp "$0" "$3/Scripts/python.exe" && touch "$3/Scripts/grid.exe"
fi
"""


@pytest.fixture
def pwsh(installed, tmp_path):
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "ProgramFiles": str(tmp_path / "Program Files")}
    env |= {"LOCALAPPDATA": str(tmp_path / "Local"), "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "LANG": "C.UTF-8"}
    env |= {
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }

    def run(*words, **variables):
        return subprocess.run([PWSH, *words], env=env | variables, capture_output=True, text=True, timeout=SLOW_S)

    return run


@pytest.fixture
def python(tmp_path):
    (path := tmp_path / "Program Files/Python312/python.exe").parent.mkdir(parents=True)
    path.write_text(PYTHON)
    path.chmod(0o755)
    return path


def test_the_join_line_installs_the_wheel_and_then_the_service(console, pwsh, python, tmp_path):
    made = console.admin.create_join_token("default", node_name="1e3", allow_upgrades=True)
    done = pwsh("-NoProfile", "-Command", f'{made.powershell} --cpus 8; "left: $env:GRID_JOIN_TOKEN"')
    assert done.returncode == 0 and done.stdout.endswith("left: \n"), done.stdout + done.stderr
    wheel = tmp_path / "Program Files/gridconsole-node" / WHEEL_NAME
    assert wheel.read_bytes() == console.http().get("/install/wheel").content
    metadata = zipfile.ZipFile(wheel).read(WHEEL_NAME.replace("-py3-none-any.whl", ".dist-info/METADATA")).decode()
    assert re.search(r"Requires-Dist: pywin32.*; sys_platform == .win32.", metadata)
    *_, installing, starting = (tmp_path / "calls").read_text().splitlines()
    assert installing.endswith(f"pip install --quiet --disable-pip-version-check {wheel}")
    assert starting == f"{made.token}|-I -m gridagent service install --url {console.url} --name 1e3 --cpus 8"


def test_without_python_it_says_how_to_get_it(console, pwsh):
    done = pwsh("-NoProfile", "-Command", console.admin.create_join_token("default").powershell)
    assert done.returncode and "winget" in done.stderr


def test_the_other_line_installs_only_grid(console, pwsh, python, tmp_path):
    done = pwsh("-NoProfile", "-Command", f"irm '{console.url}/install/grid.ps1' | iex", GRID_PYTHON=str(python))
    assert f"grid login {console.url}" in done.stdout, done.stderr
    assert (tmp_path / "Local/gridconsole-node/commands/grid.exe").exists()
    assert "service" not in (tmp_path / "calls").read_text()


def test_a_script_takes_its_arguments_as_text_and_gives_its_exit_code(pwsh, tmp_path):
    script = commands.script_for("#!pwsh\n'é'\n$args\nexit 4\n")
    (tmp_path / script.name).write_bytes(script.content)
    done = pwsh(*script.interpreter[1:], tmp_path / script.name, "$HOME; a", "it's")
    assert (done.returncode, done.stdout.splitlines()) == (4, ["é", "$HOME; a", "it's"])
