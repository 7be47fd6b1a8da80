"""Files passing between the steps of a graph, whatever the nodes can do with the folder that it came from."""

import json
import os

import pytest

DAG = {
    "flow": "JOB A a\nJOB B b\nJOB C c\nPARENT A CHILD B\nPARENT B CHILD C\n",
    "a": "shell = echo a$(Process) >part.$(Process); echo said\ntransfer_input_files = data\n"
    "output = said.$(Process)\nqueue 2\n",
    "b": "shell = cat part.0 part.1 >sum\ntransfer_input_files = part.0, part.1\ntransfer_output_files = sum\n"
    'transfer_output_remaps = "sum = data/sum"\nqueue\n',
    "c": "shell = cat data/given data/sum part.1 - >whole\ntransfer_input_files = data, part.1\n"
    "input = said.1\nqueue\n",
    "data/given": "given\n",
    **dict.fromkeys(("part.1", "said.1", "data/sum"), "stale\n"),
}
FLOW = """
[steps.make]
command = "mkdir -p parts; echo $GRID_TASK_INDEX > parts/$GRID_TASK_INDEX"
tasks = 2
scratch = true
keep = ["parts"]

[steps.double]
command = "cat in in > twice.$GRID_TASK_INDEX"
tasks = 2
takes = [{ source = "parts/%{task}", path = "in" }]
keep = ["twice.*"]
after = ["make.each"]

[steps.join]
command = "cat parts/* twice.0 twice.1 > whole"
takes = ["parts", "twice.0", "twice.1"]
keep = ["whole"]
after = ["double"]
"""
NEEDS_ROOT = pytest.mark.skipif(os.geteuid() != 0, reason="only root's jobs run under another account")
MODES = [0o777, pytest.param(0o755, marks=NEEDS_ROOT), pytest.param(0o700, marks=NEEDS_ROOT)]


@pytest.fixture
def submit(console, workspace):
    def submit(files, mode=0o777):
        for name, text in files.items():
            (path := workspace / name).parent.mkdir(exist_ok=True)
            path.parent.chmod(mode)
            path.write_text(text)
            path.chmod(mode & 0o666)
        ran = console.run("grid", "submit", "--wait", next(iter(files)), cwd=workspace)
        assert ran.returncode == 0, ran.stderr
        return (workspace / "whole").read_text().split()

    return submit


@pytest.mark.parametrize("mode", MODES, ids=oct)
def test_a_dags_children_get_what_their_ancestors_made(submit, mode):
    assert submit(DAG, mode) == ["given", "a0", "a1", "a1", "said"]


@pytest.mark.parametrize("mode", MODES, ids=oct)
def test_a_step_takes_what_earlier_ones_kept(submit, mode):
    assert submit({"flow": FLOW}, mode) == list("010011")


def test_a_file_that_a_later_step_changed_in_the_shared_folder_is_the_one_taken(submit, workspace):
    (workspace / "d").mkdir()
    (workspace / "d" / "loop").symlink_to(workspace / "d")
    flow = """
        [steps]
        make = { command = "echo first > f", scratch = true, keep = ["f"] }
        change = { command = "echo second >> f; echo beside > d/g", after = ["make"] }
        use = { command = "(cat f d/g; ls d) > whole", takes = ["f", "d"], keep = ["whole"], after = ["change"] }
    """
    assert submit({"flow": flow, "d/g": ""}) == ["first", "second", "beside", "g"]


def test_a_pasted_dag_needs_no_folder(console):
    files = {
        "a": "shell = echo made >f; echo said\noutput = o\ntransfer_output_files = f\nqueue",
        "b": "shell = cat f o\ntransfer_input_files = f, o\nqueue",
    }
    sent = console.admin.submit_job_file("JOB A a\nJOB B b\nPARENT A CHILD B\n", files=files)
    assert console.admin.wait_for_workflow(sent.workflow, timeout_s=60).state == "completed"
    steps = json.loads(console.run("grid", "workflow", "show", str(sent.workflow), "--json").stdout)["steps"]
    assert console.run("grid", "logs", str(steps[-1]["job"])).stdout == "made\nsaid\n"
