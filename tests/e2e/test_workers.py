"""Workers in any language, called over REST."""

import base64
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gridconsole.client import GridError
from tests.rig import PATIENCE_S, STALL_S, Console, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "option-pricing"
WORKER = r"""
export LC_ALL=C
reply() { printf '%s %s\n%s' "$1" "${#2}" "$2"; }
reply ready
while read -r _ size; do
    read -r -N "$size" call
    case $call in
        run:*) reply ok "$(eval "${call#run:}")" ;;
        die) exit 7 ;;
        chatter) echo "50% done" ;;
        bad*) reply error "no such option" ;;
        *) reply ok "$call" ;;
    esac
done
"""


@pytest.fixture(scope="module")
def shared_console():
    with Console("--no-agent") as console:
        console.node("four", "--cpus=4")
        yield console


@pytest.fixture
def job(console):
    return console.admin.submit(script=WORKER, workers={}, max_running=3).id


def outcomes(results):
    return [(each.state, each.data) for each in results]


def test_calls_are_answered_in_order_as_text_or_bytes(console, job):
    calls = [f"é {number}\n" for number in range(3000)]
    assert [each.data for each in console.admin.call(job, calls)] == calls
    assert outcomes(console.admin.call(job, ["bad", ""])) == [("error", "no such option"), ("ok", "")]
    assert base64.b64decode(console.admin.call(job, [b"\xff\xfe"])[0].data) == b"\xff\xfe"
    assert console.admin.call(job, [r"run:printf '\377'"])[0].state == "unreadable"
    assert console.admin.workers(job).answered == 3004


def test_callers_at_once_each_get_a_worker(console, job, workspace):
    meet = f"run:touch {workspace}/$GRID_TASK_INDEX; until [ $(ls {workspace} | wc -l) = 3 ]; do sleep 0.02; done"
    with ThreadPoolExecutor(3) as callers:
        answers = list(callers.map(lambda _: console.admin.call(job, [meet])[0], range(3)))
    assert sorted((each.state, each.task) for each in answers) == [("ok", 0), ("ok", 1), ("ok", 2)]


def test_a_call_starts_a_worker_after_all_have_left(console):
    job = console.admin.submit(script=WORKER, workers={"idle_s": STALL_S})
    assert console.admin.wait(job.id, PATIENCE_S).state == "completed"
    assert console.admin.call(job.id, ["again"])[0].task == 1


def test_a_worker_leaves_between_calls_when_its_time_limit_is_near(console):
    job = console.admin.submit(script=WORKER, workers={}, time_limit_s=16)
    # It leaves twice its longest call ahead of the limit, so a long call gives it time to go.
    until(lambda: console.admin.call(job.id, ["run:sleep 3"], reruns=0)[0].task == 1)
    assert console.admin.task(job.id).reason == "Left, since its time limit was near."


def test_a_worker_that_never_had_a_call_is_not_taken_for_one_that_cannot_start(console):
    job = console.admin.submit(script=WORKER, workers={}, time_limit_s=STALL_S)
    console.admin.wait(job.id, PATIENCE_S)
    assert console.admin.task(job.id).reason == "Left, since its time limit was near."


def test_a_worker_that_hangs_is_ended_once_nobody_awaits_its_call(console, workspace):
    job = console.admin.submit(script=WORKER, workers={"idle_s": 2})
    hang = f"run:touch {workspace}/begun; sleep 600"
    until(lambda: console.admin.call(job.id, [hang], timeout_s=2) and (workspace / "begun").exists())
    until(lambda: any("nobody had awaited for 2s" in each.reason for each in console.admin.tasks(job.id)))


def test_a_worker_that_dies_or_chatters_loses_only_that_call(console, job):
    before, died, chattered, after = console.admin.call(job, ["a", "die", "chatter", "b"], reruns=1)
    assert outcomes([before, after]) == [("ok", "a"), ("ok", "b")]
    assert died.state == "lost" and "lost its worker 2 times" in died.data and "Exited with code 7." in died.data
    assert chattered.state == "lost" and "it printed '50% done' where a frame" in chattered.data


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo Starting up; sleep 600", "It printed 'Starting up' where a frame"),
        ("printf 'error 10\\nno licence'; sleep 600", "no licence"),
        ("echo 'libfoo.so is missing' >&2; exit 127", "libfoo.so is missing"),
        ("echo ready 0", "It exited before its first call."),
    ],
)
def test_a_worker_that_cannot_start_is_one_error(console, script, cause):
    job = console.admin.submit(script=script, workers={})
    with pytest.raises(GridError, match="could not start on node four") as refused:
        console.admin.call(job.id, ["a", "b"])
    assert refused.value.status == 409 and cause in str(refused.value)


def test_calls_that_find_no_worker_in_time_say_why(console):
    job = console.admin.submit(script=WORKER, workers={}, gpus=1)
    (result,) = until(lambda: "GPU" in (found := console.admin.call(job.id, ["a"], timeout_s=3))[0].data and found)
    assert result.state == "unfinished" and "It had no answer in 3 s. No worker is running." in result.data


def test_only_the_owner_may_call_and_share_only_their_own_uploads(console, job, new_user, workspace):
    (workspace / "table").write_text("rates")
    other = new_user(role="admin")
    theirs = other.upload(workspace / "table").digest
    for attempt in (lambda: other.call(job, ["a"]), lambda: other.share(job, [theirs])):
        with pytest.raises(GridError, match="Only its owner may"):
            attempt()
    with pytest.raises(GridError, match="has not been uploaded by you"):
        console.admin.call(job, ["a"], shared=[theirs])
    with pytest.raises(GridError, match="Only its owner or an operator"):
        new_user().workers(job)
    with pytest.raises(GridError, match="has no workers"):
        console.admin.call(console.admin.submit(["true"]).id, ["a"])


def test_the_commands(console, workspace):
    (workspace / "worker.sh").write_text(WORKER)
    (workspace / "table").write_text("rates")
    job = console.run("grid", "submit", "-q", "--workers=2", "--idle=5m", "--", "bash", f"{workspace}/worker.sh").stdout
    job = job.strip()
    done = console.run("grid", "call", job, input="\ufeffone\r\n\r\nbad\r\nthree")
    assert (done.returncode, done.stdout, done.stderr) == (1, "one\n\nthree\n", "Call 2, error: no such option\n")
    done = console.run("grid", "call", job, "--json", "--share", f"{workspace}/table", "run:cat $GRID_SHARED/*")
    assert json.loads(done.stdout)[0]["data"] == "rates"
    shown = console.run("grid", "workers", job).stdout
    assert "of at most 2. Each leaves after 5m without a call." in shown and "4 in all" in shown


@pytest.mark.parametrize("language", ["Python", "C++"])
def test_the_example_agrees_with_the_closed_form(console, language, need, system_python, tmp_path):
    worker = EXAMPLE / "worker.py"
    if language == "C++":
        subprocess.run(
            [need("g++"), "-O2", "-Wall", "-Werror", "-o", worker := tmp_path / "pricer", EXAMPLE / "worker.cpp"],
            check=True,
        )
    done = console.run(os.path.basename(sys.executable), EXAMPLE / "price.py", worker)
    assert done.returncode == 0, done.stderr
    price, error, closed_form = map(float, re.findall(r"\d+\.\d+", done.stdout))
    assert closed_form == pytest.approx(12.001, abs=0.001) and abs(price - closed_form) < 4 * error < 0.07
