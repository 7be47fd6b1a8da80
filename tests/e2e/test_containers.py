"""Jobs in images, under real Apptainer and Podman. The image is busybox alone, so nothing is fetched."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.e2e.shells import Typist
from tests.rig import Console, until

PATH = f"/opt/gridconsole-tests/apptainer/bin:{os.environ['PATH']}"  # Where `tests/peers/apptainer` puts it.
IN_THE_IMAGE = "test -e /this-is-the-image && ! test -e /usr/bin/dpkg"


def add(archive, name, data=b"", **fields):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), 0o755
    for field, value in fields.items():
        setattr(entry, field, value)
    archive.addfile(entry, io.BytesIO(data))


@pytest.fixture(scope="module")
def image(need):
    busybox, layer = need("busybox"), io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as files:
        for folder in ("bin", "etc", "tmp"):
            add(files, folder, type=tarfile.DIRTYPE)
        add(files, "this-is-the-image")
        add(files, "bin/busybox", Path(busybox).read_bytes())
        for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
            add(files, f"bin/{name}", type=tarfile.SYMTYPE, linkname="busybox")
    layers = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    settings = {"Env": ["PATH=/bin", "OF_THE_IMAGE=yes"], "Entrypoint": ["/bin/false"]}
    config = json.dumps({"architecture": machine, "os": "linux", "config": settings, "rootfs": layers})
    manifest = json.dumps([{"Config": "config.json", "RepoTags": [], "Layers": ["layer.tar"]}])
    with tempfile.TemporaryDirectory(prefix="gridconsole-image-") as folder:
        os.chmod(folder, 0o755)
        with tarfile.open(path := f"{folder}/busybox.tar", "w") as archive:
            add(archive, "layer.tar", layer.getvalue())
            add(archive, "config.json", config.encode())
            add(archive, "manifest.json", manifest.encode())
        os.chmod(path, 0o644)
        yield f"docker-archive:{path}"


@pytest.fixture(scope="module")
def shared_console():
    with Console("--no-agent", env={"PATH": PATH}) as console:
        yield console


@pytest.fixture(scope="module", params=["apptainer", "podman"])
def pool(request, shared_console, need):
    need(request.param, path=PATH)
    shared_console.admin.add_pool(request.param)
    options = f"--containers={request.param}", "--simulate-gpus=1"
    shared_console.node(request.param, *options, pool=request.param)
    return request.param


def test_a_job_runs_in_its_image_with_its_variables_folders_and_gpus(console, pool, image, run, workspace):
    (folder := workspace / 'a, "b": c').mkdir()
    folder.chmod(0o777)
    script = f'{IN_THE_IMAGE} && echo "$OF_THE_IMAGE $TEXT $GRID_NODE $CUDA_VISIBLE_DEVICES" | tee made; exit 3'
    env = {"TEXT": "$(id) `id` *", "PATH": "/the/submitters/own"}
    task, output = run(script, image=image, pool=pool, gpus=1, cwd=str(folder), env=env)
    expected = f"yes $(id) `id` * {pool} {task.attempts[0].gpu_uuids[0]}\n"
    assert (output, task.exit_code) == (expected, 3)
    assert (folder / "made").read_text() == expected and (folder / "made").stat().st_uid != 0
    assert task.attempts[0].note == ""


def test_inputs_packages_and_outputs_reach_it(console, pool, image, tmp_path, unique):
    (tool := tmp_path / "tool/bin/greet").parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\necho "hello $(cat "$1")"\n')
    tool.chmod(0o755)
    (tmp_path / "name").write_text("world")
    console.admin.publish(name := unique("tool"), tmp_path / "tool")
    options = f"--pool={pool}", f"--image={image}", f"--package={name}", f"--input={tmp_path}/name", "--keep=out"
    job_id = console.run(
        "grid", "submit", "-q", *options, "--", "sh", "-c", f"{IN_THE_IMAGE} && greet name > out"
    ).stdout
    assert console.admin.wait(int(job_id), 60).state == "completed", console.admin.output(int(job_id), stream="stderr")
    console.admin.fetch(int(job_id), tmp_path / "back")
    assert (tmp_path / "back/out").read_text() == "hello world\n"


def test_it_gets_its_checkpoint_signal_once_and_leaves_nothing_behind(console, pool, image, unique):
    mark, client = unique("mark"), console.admin
    script = f"""
        [ -n "$GRID_RESUMED" ] && exec cat state
        trap 'echo signalled >> state; sleep 1; exit' USR1
        setsid sh -c 'trap exit USR1; while :; do sleep 1; done' {mark} &
        echo ready
        while :; do sleep 0.1; done
    """
    saving = {"files": ["state"], "signal": "USR1", "grace_s": 600}
    job = client.submit(script=script, image=image, pool=pool, checkpoint=saving)
    until(lambda: client.output(job.id))
    client.drain(pool)
    until(lambda: client.task(job.id).attempts[0].ended_at)
    client.resume(pool)
    assert client.wait(job.id, 60).state == "completed" and client.output(job.id) == b"signalled\n"
    assert not [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())]


def test_a_script_stops_at_the_step_that_it_was_on_and_that_step_can_checkpoint(console, pool, image):
    step = "trap 'sleep 1; echo saved > state; exit' TERM; echo ready; while :; do sleep 0.1; done"
    script = f'[ -n "$GRID_RESUMED" ] && exec cat state\nsh -c "{step}"\necho went on > state'
    client = console.admin
    job = client.submit(script=script, image=image, pool=pool, checkpoint={"files": ["state"], "grace_s": 600})
    until(lambda: client.output(job.id))
    client.drain(pool)
    until(lambda: client.task(job.id).attempts[0].ended_at)
    client.resume(pool)
    assert client.wait(job.id, 60).state == "completed" and client.output(job.id) == b"saved\n"


def test_a_task_that_has_to_be_killed_does_not_spoil_the_next(console, pool, image):
    job = console.admin.submit(script="trap '' TERM; echo ready; sleep 600", image=image, pool=pool)
    until(lambda: console.admin.output(job.id))
    console.admin.cancel(job.id)
    assert console.admin.wait(job.id, 60).state == "cancelled"
    job = console.admin.submit(["printf", "[%s]", "", "a b", ""], image=image, pool=pool)
    assert console.admin.wait(job.id, 60).state == "completed" and console.admin.output(job.id) == b"[][a b][]"


def test_a_job_waits_for_a_node_that_can_run_its_kind_of_image(console, pool):
    job = console.admin.submit(["true"], image="/nowhere/tool.sif", pool=pool)
    if pool == "podman":
        assert job.warnings and console.admin.why(job.id).summary == "No node has Apptainer to run its image."
    else:
        assert console.admin.wait(job.id, 60).state == "failed"
        assert b"/nowhere/tool.sif" in console.admin.output(job.id, stream="stderr")
    assert console.admin.node(pool).attributes[f"Has{pool.capitalize()}"] == "true"


def test_a_shell_opens_in_an_image_and_another_enters_it(console, pool, image):
    with Typist(console, "shell", "--pool", pool, "--image", image) as shell:
        job = shell.see(r"Job (\d+) is on")[1]
        assert shell.ask(f"{IN_THE_IMAGE} && test -t 0 && echo $OF_THE_IMAGE") == "yes"
        done = console.run("grid", "shell", job, "--", "sh", "-c", f"{IN_THE_IMAGE} && echo $GRID_JOB_ID", input="")
        assert (done.stdout, done.stderr) == (f"{job}\n", "")
        shell.type("exit 4\r")
        assert shell.exit_code() == 4


def test_a_worker_runs_in_an_image(console, pool, image):
    script = f"{IN_THE_IMAGE} && echo ready 0; while read -r _ size; do echo ok $size; head -c $size; done"
    job = console.admin.submit(script=script, workers={}, image=image, pool=pool)
    assert [each.data for each in console.admin.call(job.id, ["one", "two"])] == ["one", "two"]
