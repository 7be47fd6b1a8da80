import asyncio
import os

import pytest

from gridagent.checks import Checks
from gridconsole.protocol import MAX_CHECKS, MAX_TEXT_LENGTH
from tests.rig import STALL_S, is_alive, until

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only a root agent minds who can write")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "checks").mkdir(0o755)
    return tmp_path / "checks"


def write(path, body, mode=0o755, first_line="#!/bin/sh\n"):
    path.write_text(first_line + body)
    path.chmod(mode)
    return path


def verdicts(checks):
    return {each.name: (each.passed, each.text) for each in checks.results()}


def run(folder, time_limit_s=60):
    checks = Checks(folder, 60, time_limit_s, "n1", lambda: None)
    asyncio.run(checks.run_once())
    return verdicts(checks)


def test_the_exit_code_decides_and_the_first_line_explains(folder, monkeypatch):
    monkeypatch.setenv("GRID_JOIN_TOKEN", "join_secret")
    write(folder / "name; with $(words)", 'echo; echo "$GRID_NODE [$GRID_JOIN_TOKEN]"; echo more')
    write(folder / "mount", "echo /data is not mounted >&2; exit 2")
    write(folder / "silent", "exit 3")
    write(folder / "binary\udcff", r"printf 'a\000\377b'")
    write(folder / "flood", "head -c 1000000 /dev/zero | tr '\\0' x")
    write(folder / "no-interpreter", "true", first_line="")
    (folder / "broken-link").symlink_to("gone")
    for ignored, mode in (("README", 0o644), (".hidden", 0o755), ("mount~", 0o755)):
        write(folder / ignored, "false", mode)
    (folder / "lib").mkdir()
    found = run(folder)
    assert found.pop("no-interpreter")[1].endswith("nor a script that starts with #!.")
    assert found.pop("broken-link") == (
        False,
        "It could not be started: it, or the interpreter on its first line, is missing.",
    )
    assert found == {
        "name; with $(words)": (True, "n1 []"),
        "mount": (False, "/data is not mounted"),
        "silent": (False, "It exited with code 3."),
        "binary?": (True, "a\ufffdb"),
        "flood": (True, "x" * MAX_TEXT_LENGTH),
    }


def test_a_script_that_overruns_is_killed_with_its_children(folder):
    write(folder / "stuck", "sleep 600 & echo $!; wait")
    passed, text = run(folder, time_limit_s=STALL_S)["stuck"]
    assert not passed and text.startswith(f"It did not finish within {STALL_S} s. ")
    until(lambda: not is_alive(int(text.split()[-1])))


def test_a_process_that_keeps_the_output_open_does_not_hold_up_the_result(folder):
    write(folder / "forks", f"(until [ -e {folder}/go ]; do sleep 0.05; done; rm {folder}/go) & echo fine")
    assert run(folder) == {"forks": (True, "fine")}
    (folder / "go").touch()


def test_a_script_fails_until_its_first_result_and_only_a_flip_is_news(folder):
    write(folder / "disk", f"date +%N; [ ! -e {folder}/full ]")
    news = []
    checks = Checks(folder, 60, 60, "n1", lambda: news.append([each.passed for each in checks.results()]))
    assert not checks.results()[0].passed

    async def story():
        await checks.run_once()
        assert news[-2:] == [[False], [True]]
        news.clear()
        await checks.run_once()
        (folder / "full").touch()
        await checks.run_once()
        (folder / "disk").unlink()
        await checks.run_once()

    asyncio.run(story())
    assert news == [[False], []]


def test_too_many_scripts_or_a_folder_that_has_gone_is_a_failed_check(folder):
    for number in range(MAX_CHECKS + 1):
        write(folder / str(number), "true")
    found = run(folder)
    assert len(found) == MAX_CHECKS
    assert found["check folder"] == (False, f"{folder} holds 33 scripts, and at most 32 are allowed.")
    assert run(folder / "gone") == {"check folder": (False, f"Cannot read {folder}/gone: No such file or directory.")}


@as_root
def test_root_runs_no_script_that_others_can_change(folder, tmp_path):
    body, shared = f"touch {tmp_path}/ran", tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o777)
    write(folder / "writable", body, 0o775)
    os.chown(write(folder / "theirs", body), 1234, 0)
    (folder / "linked").symlink_to(write(shared / "script", body))
    (folder / "good-link").symlink_to(f"../{write(tmp_path / 'elsewhere', 'true').name}")
    refusal = "Not run, because the agent is root and an account other than root can change {}."
    assert run(folder) == {
        "writable": (False, refusal.format(folder / "writable")),
        "theirs": (False, refusal.format(folder / "theirs")),
        "linked": (False, refusal.format(shared)),
        "good-link": (True, ""),
    }
    folder.chmod(0o1777)
    assert run(folder) == {"check folder": (False, refusal.format(folder))}
    assert not (tmp_path / "ran").exists()
