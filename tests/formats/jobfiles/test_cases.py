"""Every file in `cases/` through `grid submit --dry-run --json`, with no console, as saved on Unix and on Windows."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from gridconsole.client.cli import main

CASES = Path(__file__).parent / "cases"
WANTS = sorted(CASES.rglob("*.want.json"))


def as_saved_on_windows(data):
    return b"\xef\xbb\xbf" + data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def test_there_are_cases_of_each_format():
    assert {json.loads(each.read_text()).get("format") for each in WANTS} >= {"htcondor", "slurm", "pbs"}


@pytest.mark.parametrize("is_from_windows", [False, True], ids=["plain", "windows"])
@pytest.mark.parametrize("want_file", WANTS, ids=lambda path: path.name.removesuffix(".want.json"))
def test_a_case_is_understood_as_its_scheduler_would(want_file, is_from_windows, monkeypatch):
    want, stem = json.loads(want_file.read_text()), want_file.name.removesuffix(".want.json")
    (file,) = (each for each in want_file.parent.glob(f"{stem}.*") if each != want_file)
    monkeypatch.chdir(file.parent)
    source, piped = ("-", as_saved_on_windows(file.read_bytes())) if is_from_windows else (file.name, None)
    result = CliRunner().invoke(main, ["submit", "--dry-run", "--json", source], piped, catch_exceptions=False)
    got = json.loads(result.stdout)
    if "refused" in want:
        assert result.exit_code == 1 and want["refused"].lower() in result.stderr.lower() and got["refused"]
    else:
        assert result.exit_code == 0 and {key: got[key] for key in want} == want
