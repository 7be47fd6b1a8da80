import signal
import subprocess

import pytest

from gridconsole.protocol import Assign, Close, Outcome, Recall, Task
from tests.agent.scripted_console import assign
from tests.rig import BIN, until

SHOW = 'printf %s "$CUDA_VISIBLE_DEVICES"'


def until_told(folder):
    """A script that outlasts SIGTERM, and ends when the test makes the file `go`, or of SIGKILL if that is slow."""
    return f"trap '' TERM; cd {folder}; echo $$ >pid; touch held; until [ -e go ]; do sleep 0.02; done"


def once_it_has_ended(folder):
    return f"cd {folder}; ! kill -0 $(cat pid)"


def test_an_agent_reports_its_flags_zone_and_stable_gpus(scripted):
    agent = scripted.agent("a", "--simulate-gpus=2", "--attr", 'Rack = "r=1"', "--attr=Fast=true", TZ="XYZ-5:30")
    facts = agent.state.facts
    assert (facts.attributes, facts.utc_offset_s) == ({"Rack": '"r=1"', "Fast": "true"}, 19800)
    assert [gpu.simulated for gpu in facts.gpus] == [True, True]
    agent.program.stop()
    assert scripted.agent("a", "--simulate-gpus=3").gpus[:2] == agent.gpus
    assert len({*agent.gpus, *scripted.agent("b", "--simulate-gpus=2").gpus}) == 4


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        (["Fast"], "write 'Fast' as KEY=EXPR"),
        (["A=("], "A, column 2"),
        (["gpus=9"], "GPUs is set by gridconsole"),
        (["owner=1"], "Owner is set by gridconsole"),
        (["A=1", "A=2"], "A is given twice"),
        (["A=" + "1" * 1001], "A is longer than 1,000 characters"),
        (['A="\udcff"'], "'A' holds bytes that are not UTF-8"),
        ([f"A{number}=1" for number in range(101)], "must be at most 100 attributes"),
    ],
)
def test_a_bad_attribute_gets_one_clear_line(scripted, tmp_path, attributes, words):
    command = [BIN / "grid-agent", "run", f"--url={scripted.url}", f"--state-dir={tmp_path}"]
    result = subprocess.run([*command, *(f"--attr={each}" for each in attributes)], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith(f"Error: --attr: {words}")
    assert result.stderr.count("\n") == 1


def test_a_task_sees_exactly_its_gpus(scripted):
    agent = scripted.agent("a", "--simulate-gpus=3", CUDA_VISIBLE_DEVICES="0")
    agent.order(
        assign(1, SHOW, agent.gpus[1:], CUDA_VISIBLE_DEVICES="0"),
        assign(2, SHOW, [], CUDA_VISIBLE_DEVICES="0"),
        assign(3, SHOW, ["GPU-of-an-earlier-agent"]),
    )
    assert [agent.result(attempt).stdout.decode() for attempt in (1, 2)] == [",".join(agent.gpus[1:]), ""]
    assert agent.result(3).outcome is Outcome.RETURNED


@pytest.mark.parametrize("restart", [False, True])
def test_a_gpu_is_not_handed_on_until_the_earlier_claims_processes_have_ended(scripted, workspace, restart):
    agent = scripted.agent("a", "--simulate-gpus=2")
    contested, other = agent.gpus
    agent.order(assign(1, until_told(workspace), [contested]))
    until((workspace / "held").exists)
    if restart:
        agent.program.stop(signal.SIGKILL)
        agent = scripted.agent("a", "--simulate-gpus=2")
    alone = f"{once_it_has_ended(workspace)} && mkdir mine && sleep 0.1 && rmdir mine"
    agent.order(*(assign(claim, alone, [contested]) for claim in (2, 3, 4, 5)), assign(6, "true", [other]))
    agent.order(Close(1, []), Close(2, []), Recall(3, [3]), Close(3, []))
    assert [agent.result(attempt).outcome for attempt in (2, 3, 6)] == ["returned", "returned", "completed"]

    (workspace / "go").touch()
    assert agent.result(4).outcome is Outcome.COMPLETED and agent.result(4).started_at >= agent.result(1).ended_at
    agent.order(Close(4, []))
    assert agent.result(5).outcome is Outcome.COMPLETED


def test_nor_is_a_core(scripted, workspace):
    agent = scripted.agent("a", "--cpus=1")
    agent.order(assign(1, until_told(workspace), []))
    until((workspace / "held").exists)
    agent.order(Close(1, []), assign(2, once_it_has_ended(workspace), []), assign(3, "true", []), Recall(3, [3]))
    assert agent.result(3).outcome is Outcome.RETURNED
    (workspace / "go").touch()
    assert agent.result(2).outcome is Outcome.COMPLETED and agent.result(2).started_at >= agent.result(1).ended_at


def test_an_order_that_is_repeated_while_its_gpu_is_busy_runs_once(scripted, workspace):
    agent = scripted.agent("a", "--simulate-gpus=1")
    agent.order(assign(1, until_told(workspace), agent.gpus))
    until((workspace / "held").exists)
    order = assign(2, f"echo $GRID_TASK_INDEX >> {workspace}/ran", agent.gpus)
    agent.order(Close(1, []), order, order, Assign(2, [Task(3, 1, 1)]), assign(4, "true", []))
    assert agent.result(4).outcome is Outcome.COMPLETED

    (workspace / "go").touch()
    assert agent.result(3).outcome is Outcome.COMPLETED
    assert (workspace / "ran").read_text() == "0\n1\n"


def test_two_agents_on_a_machine_never_offer_the_same_device(scripted, install_gpus, workspace, unique):
    one, two = unique("GPU"), unique("GPU")
    install_gpus({"uuid": one}, {"uuid": two})
    first, second = scripted.agent("a", CUDA_VISIBLE_DEVICES="0"), scripted.agent("b")
    assert (first.gpus, second.gpus) == ([one], [two])
    assert f"{one} is not offered, because another agent" in second.program.output

    first.order(assign(1, until_told(workspace), [one]))
    until((workspace / "held").exists)
    first.program.stop(signal.SIGKILL)
    assert scripted.agent("c").gpus == []
    again = scripted.agent("a")
    (workspace / "go").touch()
    assert again.gpus == [one] and again.result(1).outcome is Outcome.COMPLETED
