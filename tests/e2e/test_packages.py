"""Packages and templates, with a real console, worker and agents."""

import json
import os

import pytest

from tests.relay import Relay
from tests.repositories import Repository
from tests.rig import until

SIZE = 2_000_000


@pytest.fixture
def grid(console, workspace):
    def grid(*words, code=0):
        ran = console.run("grid", *words, cwd=workspace)
        assert ran.returncode == code, ran.stderr
        return ran.stderr if code and ran.stderr else ran.stdout

    return grid


@pytest.fixture
def name(unique):
    return unique("solver")


@pytest.fixture
def write(workspace):
    def write(word):
        (workspace / "code/bin").mkdir(parents=True, exist_ok=True)
        (workspace / "code/data").write_bytes(os.urandom(SIZE))
        (program := workspace / "code/bin/solve").write_text(f'#!/bin/sh\necho {word} "$@"\n')
        program.chmod(0o755)
        return workspace / "code"

    return write


def test_a_node_gets_each_version_once_and_ahead_of_need(console, own_pool, unique, name, write):
    client, options = console.admin, {"pool": own_pool, "packages": [name], "task_count": 12}

    def outputs(job):
        assert client.wait(job.id, timeout_s=60).state == "completed"
        return {client.output(job.id, index) for index in range(job.task_count)}

    with Relay(console.port) as relay:
        agent = console.node(unique("node"), "--cpus=4", f"--url={relay.url}", pool=own_pool)
        client.publish(name, write("old"))
        assert outputs(client.submit(["solve"], **options)) == {b"old\n"}
        assert relay.carried["down"] // SIZE == 1

        earlier = client.submit(["solve"], hold=True, **options)
        client.publish(name, write("new"))
        until(lambda: client.package(name).newest.nodes == 1)
        assert relay.carried["down"] // SIZE == 2

        client.release(earlier.id)
        assert outputs(earlier) == {b"old\n"} and outputs(client.submit(["solve"], **options)) == {b"new\n"}
        assert relay.carried["down"] // SIZE == 2
        agent.stop()


def test_grid_publishes_shares_and_removes(grid, console, name, write):
    write("one")
    assert grid("package", "publish", name, "code").startswith(f"Published {name}@1: 2 files")
    write("two")
    grid("package", "publish", name, "code", "--version=2.0")
    script = f'solve; ls "$GRID_PACKAGE_{name.upper().replace("-", "_")}"; ls {name}/bin'
    ran = grid("submit", "-qw", "--scratch", f"--package={name}@1", "--", "sh", "-c", script)
    assert ran.split() == ["one", "bin", "data", "solve"]

    assert "every node" in grid("package", "set", name, "--used-by=everyone", "--every-node")
    until(lambda: console.admin.package(name).newest.nodes)
    assert name in grid("package", "list") and "completed" in grid("package", "show", name)
    assert "is the newest" in grid("package", "remove", f"{name}@2.0", code=1)
    grid("package", "remove", f"{name}@1")
    assert [each["version"] for each in json.loads(grid("package", "show", name, "--json"))["versions"]] == ["2.0"]
    grid("package", "remove", name, "--all")
    assert "no package named" in grid("package", "show", name, code=1)


def test_a_commit_reaches_the_node_that_ran_the_last_one(grid, console, need, workspace, name):
    source = Repository(need("git"), workspace / "source")
    assert "no commit" in grid("package", "watch", name, "source", code=1)
    first = source.commit({"bin/solve": "#!/bin/sh\necho one\n"})
    assert f"{name}@{first}" in grid("package", "check", name)
    assert grid("submit", "-qw", f"--package={name}", "--", "solve") == "one\n"

    second = source.commit({"bin/solve": "#!/bin/sh\necho two\n"})
    console.admin.check_repository(name)
    until(lambda: (newest := console.admin.package(name).newest).version == second and newest.nodes)
    grid("package", "unwatch", name)


def test_a_templates_values_reach_the_job_as_text(grid, name, write):
    value = "a  b; $(echo no) '\" {{n}} %{task}\nline"
    write("got")
    grid("package", "publish", name, "code")
    grid("template", "save", name, "-p", "text", "-p", "n:integer=2", f"--package={name}", "--", "solve", "{{text}}")
    assert grid("template", "run", name, "-qw", f"text={value}") == f"got {value}\n"
    assert "values.text: is required" in grid("template", "run", name, code=1)

    grid("template", "save", name, "--set", "task_count={{n}}", "-e", "MODE=fast")
    grid("template", "save", name, "--", "solve", "again")
    job = json.loads(grid("template", "run", name, "--dry-run", "--json", "text=", "n=3"))
    assert (job["command"], job["task_count"], job["packages"]) == (["solve", "again"], 3, [name])
    assert job["env"]["MODE"] == "fast" and "text,n" in grid("template", "list")
    grid("template", "delete", name)


def test_a_batch_script_is_saved_exported_and_run(grid, workspace, name):
    (workspace / "job").write_text('#!/bin/sh\n#SBATCH -a 7\necho "$SLURM_ARRAY_TASK_ID $PARAM_QUERY"\nexit 3\n')
    grid("template", "save", name, "--file=job", "-p", "query")
    (workspace / "saved.json").write_text(grid("template", "show", name, "--json"))
    grid("template", "save", f"{name}-copy", "--file=saved.json")
    (workspace / "noted.json").write_text("// A note\n{}")
    assert "not valid JSON" in grid("template", "save", name, "--file=noted.json", code=1)
    assert "code 3" in grid("template", "run", f"{name}-copy", "--wait", "query=%{job} `id`", code=3)
    assert [each.read_text() for each in workspace.glob("slurm-*_7.out")] == ["7 %{job} `id`\n"]
