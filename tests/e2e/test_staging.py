"""A task's inputs, outputs and scratch space, on real agents."""

import glob
import gzip
import io
import os
import signal
import tarfile

import pytest

from tests.rig import until

MIB = 1024**2


def found_in(folder, pattern):
    """Unlike `Path.glob`, it does not mind a folder that is being removed."""
    return glob.glob(pattern, root_dir=folder, include_hidden=True)


def archive(*members, mode="w"):
    """Each member is a name, and either bytes or the target of a symbolic link."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size, member.mode = len(content), 0o4777
            else:
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            tar.addfile(member, io.BytesIO(content) if member.isreg() else None)
    return file.getvalue()


def test_inputs_go_in_and_outputs_come_back(outpost):
    outpost.start()
    inputs = [
        outpost.input("deep/er/in put", b"one\n"),
        outpost.input("empty", b""),
        outpost.input("tool", b"#!/bin/sh\ncat\n", executable=True),
        outpost.input("tree", archive(("a/b", b"two\n"), ("link", "a/b"), mode="w:gz"), unpack=True),
    ]
    script = (
        "mkdir out; cat 'deep/er/in put' empty tree/link | ./tool >out/all; echo 1 >é.log; echo 2 >2.log; echo 3 >x"
    )
    outputs = ["out", "*.log", {"path": "x", "to": "x.%{task}"}, {"path": "absent", "optional": True}]
    assert outpost.finish(job := outpost.submit(script, inputs=inputs, outputs=outputs)).state == "completed"
    assert outpost.results(job) == {"out/all": b"one\ntwo\n", "é.log": b"1\n", "2.log": b"2\n", "x.0": b"3\n"}

    job = outpost.submit("echo more >>tool; echo new >new; mkdir d; touch d/f", inputs=inputs, keep_changed=True)
    outpost.finish(job)
    assert outpost.results(job).keys() == {"tool", "new"}

    task = outpost.finish(job := outpost.submit("echo some >made", outputs=["made", "promised"]))
    assert (task.state, task.reason) == ("failed", "It did not make the output 'promised'.")
    assert outpost.results(job) == {"made": b"some\n"}

    task = outpost.finish(job := outpost.submit("echo why >log; exit 3", outputs=["log"]))
    assert task.exit_code == 3 and outpost.results(job) == {"log": b"why\n"}


def test_no_input_is_written_outside_scratch(outpost, workspace):
    outpost.start()
    for members in (
        [(f"../../../../../..{workspace}/escaped", b"x")],
        [(f"{workspace}/escaped", b"x")],
        [("door", workspace), ("door/escaped", b"x")],
        [("door", f"../../../../../..{workspace}"), ("door/escaped", b"x")],
        [("here", "."), ("here/door", ".."), ("door/escaped", b"x")],
    ):
        task = outpost.finish(outpost.submit("true", inputs=[outpost.input(".", archive(*members), unpack=True)]))
        assert task.state == "failed" and task.reason.startswith("Cannot put the input '.' in place"), members
    assert not list(workspace.iterdir())
    inputs = [outpost.input(".", archive(("setuid", b"")), unpack=True)]
    assert outpost.run("stat -c %a setuid; test -O setuid", inputs=inputs) == "755\n"


def test_no_output_is_read_from_outside_the_working_folder(outpost, workspace):
    outpost.start()
    (workspace / "secret").write_text("not a result")
    script = f"""
        mkdir out; echo kept >out/plain; ln -s plain out/near; ln -s $PWD/out/plain out/absolute; mkfifo out/pipe
        ln -s {workspace}/secret out/file; ln -s {workspace} out/folder; ln -s {workspace} door
    """
    task = outpost.finish(job := outpost.submit(script, outputs=["out", "door/secret"]))
    assert outpost.results(job) == {"out/plain": b"kept\n", "out/absolute": b"kept\n"}
    assert (task.state, task.reason) == ("failed", "It did not make the output 'door/secret'.")
    assert all(name in task.attempts[0].note for name in ("'out/file'", "'out/folder'", "'out/pipe'", "'door/secret'"))


def test_a_root_agent_lends_a_job_none_of_its_rights(as_root, outpost, workspace):
    outpost.start()
    (secret := workspace / "secret").write_text("root's own")
    secret.chmod(0o600)
    (closed := workspace / "closed").mkdir(0o755)

    task = outpost.finish(outpost.submit("cat", stdin=str(secret)))
    assert task.state == "failed" and "Permission denied" in task.reason
    task = outpost.finish(job := outpost.submit("true", cwd=str(workspace), outputs=["secret"]))
    assert task.state == "failed" and "Permission denied" in task.reason and not outpost.results(job)
    options = {"stdout": str(secret), "outputs": ["made"], "results_to": str(closed)}
    task = outpost.finish(job := outpost.submit("echo x | tee made", **options))
    assert task.attempts[0].note.count("Permission denied") == 2 and outpost.results(job) == {"made": b"x\n"}
    assert secret.read_text() == "root's own" and not list(closed.iterdir())


@pytest.mark.parametrize("is_agent_killed", [False, True])
def test_an_upload_goes_on_from_where_it_broke(outpost, is_agent_killed):
    outpost.start()
    outpost.valve.stall_after(21 * MIB)
    job = outpost.submit("head -c 30M /dev/urandom >big; sha256sum <big | cut -c-64", outputs=["big"])
    until(lambda: outpost.valve.is_stalled)
    assert outpost.client.job(job).state == "running" and not outpost.results(job)
    if is_agent_killed:
        outpost.stop()
    outpost.valve.cut()
    if is_agent_killed:
        outpost.start()
    assert [each.state for each in outpost.finish(job).attempts] == ["completed"]
    assert [each.digest for each in outpost.client.results(job).items] == [outpost.said(job).strip()]
    assert outpost.valve.moved < 36 * MIB


@pytest.mark.parametrize("is_agent_killed", [False, True])
def test_a_task_that_is_cancelled_while_its_inputs_are_unpacked_never_starts(console, outpost, is_agent_killed):
    outpost.start()
    (folder := tarfile.TarInfo(outpost.pool)).type = tarfile.DIRTYPE
    slow = gzip.compress(folder.tobuf() * 1000) * 499 + gzip.compress(bytes(1024))
    job = outpost.submit("true", inputs=[outpost.input(f"copy-{n}", slow, unpack=True) for n in range(20)])
    until(lambda: found_in(console.folder, f"gridagent-*/*/*/copy-0/{outpost.pool}"))
    if is_agent_killed:
        outpost.stop()
    outpost.client.cancel(job)
    if is_agent_killed:
        outpost.start()
    task = outpost.finish(job)
    assert task.state == "cancelled" and not any(each.started_at for each in task.attempts)
    until(lambda: not found_in(console.folder, "gridagent-*/*/*/copy-0"))


def test_each_node_of_a_task_gets_its_inputs(outpost):
    for name in "ab":
        outpost.start(name=name)
    script = """$GRID_RSH ${GRID_NODE_NAMES#* } 'cat $GRID_SCRATCH/data' | cat data - >both"""
    job = outpost.submit(script, nodes=2, inputs=[outpost.input("data", b"here\n")], outputs=["both"])
    assert outpost.finish(job).state == "completed" and outpost.results(job) == {"both": b"here\nhere\n"}


def test_a_cancel_does_not_wait_for_an_upload(outpost):
    outpost.start()
    outpost.valve.stall_after(MIB)
    job = outpost.submit("head -c 9M /dev/urandom >big", outputs=["big"])
    until(lambda: outpost.valve.is_stalled)
    outpost.client.cancel(job)
    outpost.client.wait(job, timeout_s=30)
    assert outpost.client.task(job).state == "cancelled" and not outpost.results(job)
    until(lambda: not list(outpost.cache().glob("claims/*")))


def test_an_agent_that_is_stopped_first_delivers_what_it_has(outpost):
    agent = outpost.start()
    outpost.valve.stall_after(MIB)
    job = outpost.submit("head -c 2M /dev/zero >big", outputs=["big"])
    until(lambda: outpost.valve.is_stalled)
    agent.process.send_signal(signal.SIGTERM)
    until(lambda: "Waiting for tasks' checkpoints and outputs" in agent.output)
    outpost.valve.open()
    assert outpost.finish(job).state == "completed" and outpost.results(job) == {"big": bytes(2 * MIB)}


def test_outputs_past_the_quota_fail_the_task_and_do_not_pile_up_on_the_node(outpost, new_user):
    outpost.start()
    user = new_user()
    outpost.client.set_quota(user.me().name, 1)
    outpost.client.change_node(outpost.node(), open_to_all=True)
    script = "[ $GRID_TASK_INDEX = 9 ] && sleep 600; head -c 2M /dev/zero >big"
    job = outpost.submit(script, user, outputs=["big"], task_count=10, cpus=4)
    until(lambda: outpost.client.job(job).counts["failed"] == 9)
    assert "outputs were not stored" in (reason := outpost.client.task(job).reason) and "quota" in reason
    until(lambda: not found_in(outpost.cache(), "claims/*/out/*"))


def test_scratch_space_is_set_aside_and_enforced(outpost, workspace):
    outpost.start()
    assert outpost.run("head -c 3M /dev/zero >fits; echo fits", disk_mb=8) == "fits\n"
    # It is moved in whole, or the agent might measure it half written.
    script = f"head -c 20M /dev/urandom >{workspace}/big; mv {workspace}/big $TMPDIR; sleep 600"
    task = outpost.finish(outpost.submit(script, disk_mb=8))
    assert task.state == "failed" and task.reason.startswith("Ended at its disk limit of 8 MiB; it was using 2")

    bomb = outpost.input("tree", archive(("zeros", bytes(9 * MIB)), mode="w:gz"), unpack=True)
    for inputs in ([bomb], [outpost.input(name, os.urandom(5 * MIB)) for name in "ab"]):
        task = outpost.finish(outpost.submit("true", inputs=inputs, disk_mb=8))
        assert task.state == "failed" and "disk limit of 8 MiB" in task.reason

    too_large = outpost.submit("true", disk_mb="60T")
    until(lambda: "disk" in (summary := outpost.client.why(too_large).summary) or "scratch" in summary)
