"""Tasks that are moved, and go on from their checkpoints."""

import io
import os
import signal
import tarfile

import pytest

from tests.rig import until

COUNTER = """
    count=$(cat count 2>/dev/null || echo 0)
    trap 'echo $count >count; exit' USR1
    until [ -e "$MARKS/enough" ]; do
        echo "$((count += 1)) $GRID_NODE"
        sleep 0.05
    done
"""
# Its first run saves a whole checkpoint. The second has rewritten only a part when it is evicted.
TORN = """
    if [ -z "$GRID_RESUMED" ]; then mkdir state; echo 1 | tee state/a >b; exit 85; fi
    if [ $GRID_ATTEMPT = 1 ]; then
        {second_run}; echo 2 | tee state/a >state/c
        echo ready; while :; do sleep 1; done
    fi
    cat state/* b
"""
PROGRAM = """
import os, pathlib, signal, time
if "GRID_RESUMED" not in os.environ:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    shell = os.getppid()
    print("ready")
    signal.sigwait([signal.SIGTERM])
    while os.getppid() == shell:
        time.sleep(0.01)
    pathlib.Path("my.state").write_text("halfway")
print(pathlib.Path("my.state").read_text())
"""


def saved(outpost, job):
    with tarfile.open(fileobj=io.BytesIO(b"".join(outpost.client.read_checkpoint(job)))) as tar:
        return {each.name: tar.extractfile(each).read() for each in tar if each.isreg()}


def evict(outpost):
    outpost.client.evict_nodes(outpost.node(), drain=False)


@pytest.mark.parametrize("how", ["drain", "evict", "stop"])
def test_a_counter_survives_a_move_between_two_agents(outpost, workspace, how):
    outpost.start()
    checkpoint = {"files": ["count"], "signal": "USR1"}
    job = outpost.submit(COUNTER, env={"MARKS": str(workspace)}, checkpoint=checkpoint)
    until(lambda: outpost.said(job).count("\n") >= 3)
    outpost.start(name="b")
    if how == "stop":
        outpost.stop(signal.SIGTERM)
    else:
        getattr(outpost.client, f"{how}_nodes")(outpost.node())
    until(lambda: outpost.node("b") in outpost.said(job))
    (workspace / "enough").touch()

    task = outpost.finish(job)
    assert task.state == "completed"
    assert [(each.node, each.note) for each in task.attempts] == [
        (outpost.node("a"), "It made a checkpoint as it ended."),
        (outpost.node("b"), "Resumed from its latest checkpoint."),
    ]
    lines = (outpost.said(job, attempt=1) + outpost.said(job, attempt=2)).splitlines()
    assert [int(line.split()[0]) for line in lines] == list(range(1, len(lines) + 1))
    assert not outpost.client.checkpoints(job).items


def test_exiting_with_the_stated_code_saves_and_starts_again(outpost):
    outpost.start()
    checkpoint = {"files": ["n"], "exit_code": 85}
    script = 'n=$(cat n || echo 0); echo "$n $GRID_RESUMED"; echo $((n + 1)) >n; [ $n = 2 ] || exit 85'
    task = outpost.finish(job := outpost.submit(script, checkpoint=checkpoint, outputs=["n"]))
    assert [each.state for each in task.attempts] == ["completed"]
    assert outpost.said(job) == "0 \n1 1\n2 1\n" and outpost.results(job) == {"n": b"3\n"}

    task = outpost.finish(outpost.submit("exit 85", checkpoint=checkpoint))
    assert (task.state, task.reason) == ("failed", "It exited to checkpoint, but none was saved: 'n' is missing.")
    task = outpost.finish(outpost.submit("[ -e n ] || touch n; exit 85", checkpoint=checkpoint))
    assert task.state == "failed" and "10 times in a row" in task.reason


@pytest.mark.parametrize(
    ("second_run", "cause"),
    [
        ("trap '' TERM", "had not exited by the end of its grace period"),
        ("true", "the signal killed the task"),
        ("trap 'rm b; exit' TERM", "'b' is missing"),
    ],
)
def test_a_checkpoint_that_is_not_whole_leaves_the_earlier_one(outpost, second_run, cause):
    outpost.start()
    checkpoint = {"files": ["state", "b"], "exit_code": 85, "grace_s": 1 if "grace" in cause else 60}
    job = outpost.submit(TORN.format(second_run=second_run), checkpoint=checkpoint)
    until(lambda: outpost.said(job))
    evict(outpost)
    assert cause in outpost.finish(job).attempts[0].note
    assert outpost.said(job) == "1\n1\n"


def test_files_left_half_written_in_a_shared_folder_are_set_aside(outpost, workspace):
    outpost.start()
    (workspace / "unrelated").touch()
    checkpoint = {"files": ["state", "b"], "exit_code": 85}
    job = outpost.submit(TORN.format(second_run="true"), checkpoint=checkpoint, cwd=str(workspace))
    until(lambda: outpost.said(job))
    evict(outpost)
    note = outpost.finish(job).attempts[1].note
    assert outpost.said(job) == "1\n1\n"
    aside = workspace / f"unsaved-{job}.0.2"
    assert aside.name in note and sorted(os.listdir(workspace)) == ["b", "state", "unrelated", aside.name]
    assert {each.name: each.read_text() for each in aside.rglob("*") if each.is_file()} == {"a": "2\n", "c": "2\n"}


def test_an_upload_that_never_ends_leaves_the_earlier_checkpoint(outpost, workspace):
    outpost.start()
    script = f"""
        [ -e state ] || {{ echo first >state; exit 85; }}
        [ $(wc -c <state) -gt 6 ] && sleep 600
        until [ -e {workspace}/go ]; do sleep 0.05; done
        head -c 9M /dev/urandom >state; exit 85
    """
    job = outpost.submit(script, checkpoint={"files": ["state"], "exit_code": 85})
    until(lambda: outpost.client.checkpoints(job).items)
    outpost.valve.stall_after(5 * 1024**2)
    (workspace / "go").touch()
    until(lambda: outpost.valve.is_stalled)
    outpost.stop()
    outpost.valve.cut()
    assert saved(outpost, job) == {"state": b"first\n"}
    outpost.start()
    until(lambda: len(saved(outpost, job)["state"]) == 9 * 1024**2)
    assert len(outpost.client.task(job).attempts) == 1


def test_a_time_limit_checkpoints_too_but_a_cancel_does_not(outpost):
    outpost.start()
    script = "cat marks; trap 'echo mark >>marks; exit' USR1; echo ready; while :; do sleep 1; done"
    checkpoint = {"files": ["marks"], "signal": "USR1", "grace_s": 600}
    client, job = outpost.client, outpost.submit(script, checkpoint=checkpoint, retries=1)
    # Each attempt is given its limit only once it has set its trap.
    until(lambda: outpost.said(job))
    client.hold(job)
    client.edit(job, time_limit_s=1)
    until(lambda: client.task(job).attempts[0].ended_at)
    client.edit(job, time_limit_s="1h")
    client.release(job)
    until(lambda: len(client.task(job).attempts) == 2 and "ready" in outpost.said(job, attempt=2))
    client.edit(job, time_limit_s=1)
    assert "time limit" in outpost.finish(job).reason
    assert outpost.said(job) == "mark\nready\n" and saved(outpost, job) == {"marks": b"mark\nmark\n"}

    job = outpost.submit(script, checkpoint=checkpoint)
    until(lambda: outpost.said(job))
    outpost.client.cancel(job)
    assert outpost.finish(job).state == "cancelled" and not outpost.client.checkpoints(job).items


def test_a_program_checkpoints_though_the_shell_that_started_it_dies_of_the_signal(outpost, system_python):
    outpost.start()
    program = outpost.input("program.py", PROGRAM.encode())
    script = f"{system_python} program.py; echo end"
    job = outpost.submit(script, inputs=[program], checkpoint={"files": ["*.state"]})
    until(lambda: outpost.said(job))
    evict(outpost)
    assert outpost.finish(job).state == "completed" and outpost.said(job) == "halfway\nend\n"


def test_a_task_on_two_nodes_moves_with_its_first_nodes_checkpoint(outpost):
    for name in "ab":
        outpost.start(name=name)
    script = "cat state && exit; trap 'echo kept >state; exit' TERM; echo ready; while :; do sleep 1; done"
    job = outpost.submit(script, nodes=2, checkpoint={"files": ["state"]})
    until(lambda: outpost.said(job))
    outpost.start(name="c")
    member = outpost.client.task(job).attempts[0].nodes[1]
    outpost.client.drain(member)
    task = outpost.finish(job)
    assert task.state == "completed" and member not in task.attempts[1].nodes and outpost.said(job) == "kept\n"


def test_a_checkpoint_of_everything_leaves_out_unchanged_inputs(outpost):
    outpost.start()
    inputs = [outpost.input("read", b"same\n"), outpost.input("edited", b"old\n")]
    script = '[ "$GRID_RESUMED" ] || { echo new | tee edited >made; exit 85; }; cat *; [ $GRID_ATTEMPT = 2 ]'
    job = outpost.submit(script, inputs=inputs, keep_changed=True, checkpoint={"files": ["*"], "exit_code": 85})
    assert outpost.finish(job).state == "failed" and saved(outpost, job).keys() == {"edited", "made"}
    outpost.client.retry(job)
    until(lambda: outpost.client.job(job).state == "completed")
    assert outpost.said(job) == "new\nnew\nsame\n" and outpost.results(job).keys() == {"edited", "made"}


def test_a_cancel_cuts_the_grace_period_short(outpost):
    outpost.start()
    script = "trap 'echo dawdling' USR1; echo ready; while :; do sleep 1; done"
    job = outpost.submit(script, checkpoint={"files": ["never"], "signal": "USR1", "grace_s": 600})
    until(lambda: outpost.said(job))
    evict(outpost)
    until(lambda: "dawdling" in outpost.said(job))
    outpost.client.cancel(job)
    assert outpost.finish(job).state == "cancelled"


def test_a_grace_period_outlasts_a_restart_of_the_agent(outpost, workspace):
    outpost.start()
    script = f"""
        cat state && exit
        trap 'echo saving; until [ -e {workspace}/go ]; do sleep 0.05; done; echo kept >state; exit' TERM
        echo ready; while :; do sleep 1; done
    """
    job = outpost.submit(script, checkpoint={"files": ["state"], "grace_s": 600})
    until(lambda: outpost.said(job))
    evict(outpost)
    until(lambda: "saving" in outpost.said(job))
    outpost.stop()
    outpost.start()
    (workspace / "go").touch()
    assert outpost.finish(job).state == "completed" and outpost.said(job) == "kept\n"
