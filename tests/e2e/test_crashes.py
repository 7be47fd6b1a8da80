"""`kill -9`, of each process and of all. Every task notes each of its runs in a file, which is the ground truth."""

import contextlib
import signal
from collections import Counter

import psutil
import pytest

from tests.rig import STALL_S, Console, finished, is_alive, until

NOTE_RUN = "echo $GRID_TASK_INDEX >>runs"
UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def runs(workspace):
    return Counter(map(int, (workspace / "runs").read_text().split()))


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: not any(map(is_alive, processes)))


def test_killing_each_process_in_turn_loses_nothing_and_repeats_nothing(workspace):
    with Console() as console:
        client, submitted = console.admin, []
        # The array cannot finish, nor the work dry up, before the last kill.
        array = client.submit(script=f"{NOTE_RUN}; [ -e go ] || sleep 0.05", task_count=4000, cwd=str(workspace))
        for victim in ("launcher web", "launcher control", "redis-server|valkey", "gridagent run", "launcher worker"):
            submitted.append(client.submit(["true"], priority=1).id)
            kill([console.child(victim)])
            done = until(lambda: client.job(array.id)).counts["completed"]
            until(lambda done=done: client.job(array.id).counts["completed"] > done + 20)
        (workspace / "go").touch()
        assert finished(client, array.id).counts["completed"] == 4000
        assert runs(workspace) == Counter(range(4000))
        assert [finished(client, job_id).state for job_id in submitted] == ["completed"] * 5


def test_tasks_outlive_the_console_and_report_afterwards(workspace):
    with Console() as console:
        job = console.admin.submit(
            script=f"{NOTE_RUN}; echo before; {UNTIL_GO}; echo after; touch done", cwd=str(workspace)
        )
        until(lambda: console.admin.output(job.id))
        children = psutil.Process(console.up.process.pid).children()
        console.up.stop(signal.SIGKILL)
        until(lambda: not any(map(is_alive, children)))
        (workspace / "go").touch()
        until((workspace / "done").exists)
        console.start()
        assert finished(console.admin, job.id).state == "completed"
        assert console.admin.output(job.id) == b"before\nafter\n" and runs(workspace) == {0: 1}


def test_killing_everything_leaves_one_result_for_each_task(workspace):
    with Console() as console:
        array = console.admin.submit(script=f"{NOTE_RUN}; [ -e go ] || sleep 0.02", task_count=3000, cwd=str(workspace))
        until(lambda: console.admin.job(array.id).counts["completed"] > 50)
        last = console.admin.submit(["true"])
        kill([psutil.Process(console.up.process.pid), *console.up.descendants()])
        (workspace / "go").touch()
        console.start()
        assert finished(console.admin, array.id).counts["completed"] == 3000
        assert finished(console.admin, last.id).state == "completed"
        tasks = [
            task for offset in (0, 1000, 2000) for task in console.admin.tasks(array.id, limit=1000, offset=offset)
        ]
        assert all([each.state for each in task.attempts] in (["completed"], ["lost", "completed"]) for task in tasks)
        ran = runs(workspace)
        assert all(1 <= ran[task.index] <= len(task.attempts) for task in tasks)


@pytest.mark.parametrize("rerunnable", [True, False])
def test_a_dead_nodes_task_moves_unless_it_must_not_run_twice(rerunnable):
    with Console("--no-agent", env={"GRIDCONSOLE_NODE_LOST_S": str(STALL_S)}) as console:
        doomed = console.node("doomed")
        job = console.admin.submit(
            script="echo on $GRID_NODE; [ $GRID_NODE = spare ] || sleep 300", rerunnable=rerunnable
        )
        until(lambda: console.admin.output(job.id))
        console.node("spare")
        kill([psutil.Process(doomed.process.pid), *doomed.descendants()])
        finished(console.admin, job.id)
        attempts = [(each.node, each.state) for each in console.admin.task(job.id).attempts]
        assert attempts == ([("doomed", "lost"), ("spare", "completed")] if rerunnable else [("doomed", "failed")])
        assert console.admin.output(job.id, attempt=1) == b"on doomed\n"
