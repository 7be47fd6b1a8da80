"""What crosses the network to a node, and what the node keeps, through breaks, cancels and restarts."""

import os
import resource
import shutil
import signal

import pytest

from tests.e2e.outpost import Outpost
from tests.rig import Console, until

MIB = 1024**2
SUM = "sha256sum <data | cut -c-64"


@pytest.fixture
def publish(console, workspace, unique):
    name = unique("tool")

    def publish(word):
        (workspace / "bin").mkdir(exist_ok=True)
        (workspace / "bin" / "greet").write_text(f"#!/bin/sh\necho {word}\n")
        (workspace / "bin" / "greet").chmod(0o755)
        (workspace / "ballast").write_bytes(os.urandom(MIB))
        return console.admin.publish(name, workspace)

    return publish


def shelved(outpost, shelf="files"):
    return {each.name for each in (outpost.cache() / shelf).iterdir() if not each.name.startswith("spare-")}


def stalled_download(outpost, size=8 * MIB):
    """Submits a job, and returns once the node has half of its input."""
    wanted = outpost.input("data", os.urandom(size))
    outpost.valve.stall_after(size // 2)
    job = outpost.submit(SUM, inputs=[wanted])
    until(lambda: outpost.valve.is_stalled)
    until(lambda: sum(each.stat().st_size for each in (outpost.cache() / "parts").iterdir()) > size // 2 - 4096)
    return job, wanted


def test_tasks_that_start_together_share_one_fetch(outpost, publish):
    outpost.start()
    package, wanted = publish("hello"), outpost.input("data", os.urandom(MIB))
    outpost.valve.stall_after(MIB // 2)
    options = {"inputs": [wanted], "packages": [package.package]}
    job = outpost.submit(f"greet; {SUM}; echo mine >>data", task_count=40, **options)
    until(lambda: len(list(outpost.cache().glob("claims/*"))) == 4)
    outpost.valve.open()
    assert outpost.client.wait(job, timeout_s=60).counts["completed"] == 40
    assert {outpost.said(job, index=index) for index in range(40)} == {f"hello\n{wanted['digest']}\n"}
    assert outpost.run("greet", **options) == "hello\n"
    assert sorted(outpost.valve.downloads) == sorted([package.digest, wanted["digest"]])
    until(lambda: not list(outpost.cache().glob("claims/*")))


def test_a_task_can_neither_change_the_cache_nor_look_through_it(as_root, outpost, publish):
    outpost.start()
    package, wanted = publish("hello"), outpost.input("data", b"private")
    cache, folder = outpost.cache(), package.package
    deeds = [
        *(f"touch {folder}/new", f"chmod u+w {folder}/ballast", f"tee {folder}/bin/greet", f"rm {folder}/ballast"),
        *(f"ls {cache}", f"ls {cache}/packages", f"ls {cache}/claims", f"cat {cache}/files/{wanted['digest']}"),
    ]
    script = "".join(f"{deed} 2>&1 | grep -c -e denied -e permitted\n" for deed in deeds)
    assert outpost.run(script, inputs=[wanted], packages=[package.package]).split() == ["1"] * len(deeds)


def test_a_new_version_is_fetched_ahead_of_need_and_a_submitted_job_keeps_its_own(outpost, publish):
    outpost.start()
    name = publish("one").package
    assert outpost.run("greet", packages=[name]) == "one\n"
    earlier = outpost.submit("greet", packages=[name], hold=True)
    newer = publish("two")
    until(lambda: newer.digest in shelved(outpost, "packages"))
    outpost.client.release(earlier)
    assert outpost.run("greet", packages=[name]) == "two\n"
    assert outpost.finish(earlier).state == "completed" and outpost.said(earlier) == "one\n"
    assert len(outpost.valve.downloads) == 2

    outpost.stop(signal.SIGTERM)
    missed = publish("three")
    outpost.start()
    until(lambda: missed.digest in shelved(outpost, "packages"))


def test_the_least_recently_used_go_first_and_never_what_is_in_use(outpost, publish):
    outpost.start("--cache-mb=4")
    package = publish("hello")
    holder = outpost.submit("greet; sleep 600", packages=[package.package])
    until(lambda: outpost.said(holder))
    first, second, third = (outpost.input("data", os.urandom(MIB)) for _ in range(3))
    for wanted in (first, second, first, third):
        outpost.run("true", inputs=[wanted])
        until(lambda: len(list(outpost.cache().glob("claims/*"))) == 1)
    assert shelved(outpost) == {first["digest"], third["digest"]}

    too_large = outpost.input("data", os.urandom(5 * MIB))
    assert outpost.run(SUM, inputs=[too_large]).strip() == too_large["digest"]
    until(lambda: not shelved(outpost))
    assert shelved(outpost, "packages") == {package.digest}


def test_a_restarted_agent_keeps_what_is_sound_and_fetches_again_what_is_not(outpost, publish):
    outpost.start()
    package, sound, rotten = publish("hello"), outpost.input("a", os.urandom(9)), outpost.input("b", b"fresh\n")
    options = {"inputs": [sound, rotten], "packages": [package.package]}
    outpost.run("true", **options)
    outpost.stop(signal.SIGTERM)
    rot(outpost.cache() / "files" / rotten["digest"], b"fresh", b"stale")
    rot(outpost.cache() / "packages" / package.digest / "bin" / "greet", b"hello", b"jello")
    outpost.valve.downloads.clear()
    outpost.start()
    assert outpost.run("greet; cat b", **options) == "hello\nfresh\n"
    assert sorted(outpost.valve.downloads) == sorted([package.digest, rotten["digest"]])


def rot(path, old, new):
    """As a disk does it: the size and the times stay."""
    before = path.stat()
    path.chmod(0o600)
    path.write_bytes(path.read_bytes().replace(old, new))
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_bytes_that_were_damaged_on_the_way_are_never_used(outpost):
    outpost.start()
    outpost.valve.damages_downloads = True
    task = outpost.finish(job := outpost.submit("cat data", inputs=[outpost.input("data", b"sound")]))
    assert task.state == "failed" and "'data'" in task.reason and "SHA-256" in task.reason
    assert not shelved(outpost)
    outpost.valve.damages_downloads = False
    outpost.client.retry(job)
    until(lambda: outpost.client.job(job).state == "completed")
    assert outpost.said(job) == "sound"


@pytest.mark.parametrize("is_agent_killed", [False, True])
def test_a_download_goes_on_from_where_it_broke(outpost, is_agent_killed):
    outpost.start()
    job, wanted = stalled_download(outpost)
    if is_agent_killed:
        outpost.stop()
    outpost.valve.cut()
    if is_agent_killed:
        outpost.start()
    task = outpost.finish(job)
    assert [each.state for each in task.attempts] == ["completed"]
    assert outpost.said(job).strip() == wanted["digest"]
    assert len(outpost.valve.downloads) == 2 and outpost.valve.moved < 9 * MIB


def test_a_cancel_does_not_wait_for_a_download(outpost):
    outpost.start()
    job, wanted = stalled_download(outpost)
    outpost.client.cancel(job)
    assert outpost.finish(job).state == "cancelled"
    assert outpost.run("echo free", cpus=4) == "free\n"
    outpost.valve.cut()
    assert outpost.run(SUM, inputs=[wanted]).strip() == wanted["digest"]
    assert outpost.valve.moved < 9 * MIB


def test_a_task_whose_node_is_stopped_during_a_download_runs_elsewhere(outpost):
    outpost.start()
    job, wanted = stalled_download(outpost)
    outpost.stop(signal.SIGTERM)
    outpost.valve.cut()
    outpost.start(name="b")
    assert outpost.finish(job).node == outpost.node("b") and outpost.said(job).strip() == wanted["digest"]


def test_a_cache_that_is_wiped_costs_only_a_fetch(outpost, workspace):
    outpost.start()
    options = {"inputs": [outpost.input("data", b"again\n")], "rerunnable": False}
    job = outpost.submit(f"cat data; until [ -e {workspace}/go ]; do sleep 0.05; done", **options)
    until(lambda: outpost.said(job))
    outpost.stop()
    shutil.rmtree(outpost.cache())
    outpost.start()
    (workspace / "go").touch()
    assert [each.state for each in outpost.finish(job).attempts] == ["completed"]
    for _ in range(2):
        assert outpost.run("cat data", **options) == "again\n"
        until(lambda: not list(outpost.cache().glob("claims/*")))
        shutil.rmtree(outpost.cache())


def test_a_cache_that_jobs_cannot_enter_is_named_as_the_cause(as_root, outpost, publish, tmp_path):
    tmp_path.chmod(0o700)
    outpost.start(f"--cache-dir={tmp_path}")
    task = outpost.finish(outpost.submit("greet", packages=[publish("hello").package]))
    assert task.state == "failed" and "--cache-dir" in task.reason


def test_a_node_with_no_room_costs_the_task_no_retry(outpost):
    resource.prlimit(outpost.start().process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    wanted = outpost.input("data", os.urandom(2 * MIB))
    outpost.valve.stall_after(MIB // 2)
    job = outpost.submit(SUM, inputs=[wanted], rank=f'Machine == "{outpost.node("b")}"')
    until(lambda: outpost.valve.is_stalled)
    outpost.start(name="b")
    outpost.valve.open()
    task = outpost.finish(job)
    assert task.attempts[0].state == "lost" and "The node cannot cache the file 'data'" in task.attempts[0].reason
    assert (task.state, task.node) == ("completed", outpost.node("b"))


def test_a_download_outlasts_a_restart_of_the_console():
    with Console("--no-agent") as console, Outpost(console, "far") as outpost:
        outpost.start()
        job, wanted = stalled_download(outpost)
        console.up.stop(signal.SIGTERM)
        outpost.valve.cut()
        console.start()
        outpost.client = console.admin
        assert outpost.finish(job).state == "completed" and outpost.said(job).strip() == wanted["digest"]
        # Not by the bytes moved: the new controller recalls the task, which may drop those that are on their way.
        first, *later = outpost.valve.offsets
        assert first == 0 and min(later) > 4 * MIB - 4096
