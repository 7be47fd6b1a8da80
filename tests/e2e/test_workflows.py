"""Workflow files through `grid`, on a real console."""

import json

import pytest

from tests.rig import until

PIPELINE = """
[steps.make]
command = "echo make $GRID_TASK_INDEX >> log; test $GRID_TASK_INDEX != 2 -o -e mended || exit 7"
array = "1-3"

[steps.use]
file = "use.sbatch"
after = ["make.each"]

[steps.report]
command = "echo report >> log"
after = ["use"]
"""


@pytest.fixture
def grid(console, workspace):
    return lambda *words: console.run("grid", *map(str, words), cwd=workspace)


def test_a_failure_stalls_a_workflow_and_a_rerun_repeats_only_that(grid, workspace):
    (workspace / "flow.toml").write_text(PIPELINE)
    (workspace / "use.sbatch").write_text("#!/bin/sh\n#SBATCH -a 1-3\necho use $SLURM_ARRAY_TASK_ID >> log\n")
    ran = grid("submit", "--wait", "--json", "flow.toml")
    flow = json.loads(ran.stdout)
    assert (ran.returncode, flow["state"]) == (7, "stalled")
    assert f"grid workflow rerun {flow['id']}" in ran.stderr
    before = (workspace / "log").read_text().splitlines()
    assert sorted(before) == ["make 1", "make 2", "make 3", "use 1", "use 3"]

    assert "waits for make to succeed, task by task" in grid("workflow", "show", flow["id"]).stdout
    stranded = json.loads(grid("workflow", "show", flow["id"], "--json", "--state=stranded").stdout)["steps"]
    assert "1 task can never start" in grid("why", stranded[0]["job"]).stdout
    assert "stalled" in grid("workflow", "list", "--unfinished").stdout

    (workspace / "mended").touch()
    reran = grid("workflow", "rerun", "--wait", flow["id"])
    assert (reran.returncode, reran.stdout) == (0, f"Workflow {flow['id']} completed.\n")
    assert (workspace / "log").read_text().splitlines() == [*before, "make 2", "use 2", "report"]


def test_stages_overlap_task_by_task(console, grid, workspace, own_pool, unique):
    """The first stage cannot end until the second has begun."""
    agent = console.node(unique("node"), "--cpus", "2", pool=own_pool)
    (workspace / "flow.toml").write_text(f"""
        [defaults]
        tasks = 2
        pool = "{own_pool}"
        [steps.first]
        command = "until test $GRID_TASK_INDEX = 0 -o -e second.0; do sleep 0.05; done"
        [steps.second]
        command = "touch second.$GRID_TASK_INDEX"
        after = "first.each"
        [steps.alarm]
        command = "touch alarm"
        after = "first:failed"
    """)
    ran = grid("submit", "--wait", "flow.toml")
    agent.stop()
    assert ran.returncode == 0, ran.stderr
    assert sorted(each.name for each in workspace.iterdir()) == ["flow.toml", "second.0", "second.1"]


def test_a_cycle_is_refused_by_name(grid, workspace):
    (workspace / "flow.toml").write_text('[defaults]\ncommand = "true"\n[steps]\nhen.after = "egg"\negg.after = "hen"')
    ran = grid("submit", "flow.toml")
    assert ran.returncode == 1 and "in a cycle: hen → egg → hen" in ran.stderr


def test_a_wait_can_time_out_and_a_workflow_be_cancelled(console, grid):
    flow = console.admin.submit_workflow("kept back", [{"name": "a", "job": {"command": ["true"], "hold": True}}])
    assert grid("workflow", "wait", flow.id, "--timeout=1s").returncode == 124
    assert "cannot be undone" in grid("workflow", "cancel", flow.id, "--dry-run").stdout
    assert grid("workflow", "cancel", flow.id).stdout == "Cancelling 1 task in 1 step.\n"
    assert until(lambda: console.admin.workflow(flow.id).state == "cancelled")
    assert grid("workflow", "wait", flow.id).returncode == 1
