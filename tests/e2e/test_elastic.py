"""An elastic group whose commands start and stop real agents."""

import json
import signal
import sys

import psutil
import pytest

from tests.rig import is_alive, until

LOCAL_AGENTS = [sys.executable, "-m", "gridconsole.elastic.local_agents"]


def agents_under(folder):
    pids = (int(each.read_text() or 0) for each in folder.glob("*/pid"))
    return [psutil.Process(pid) for pid in pids if pid and is_alive(pid)]


@pytest.fixture
def machines(console, unique):
    """The folder of a provisioner that is configured while the console runs."""
    folder, config = console.folder / unique("machines"), console.data / "gridconsole.toml"
    start = [*LOCAL_AGENTS, "start", str(folder), "--cpus=1", f"--scratch-dir={console.folder}"]
    stop = [*LOCAL_AGENTS, "stop", str(folder), "--wipe"]
    keys = f'start = {json.dumps(start)}\nstop = {json.dumps(stop)}\ninherit = ["PYTHONPATH"]'
    config.write_text(f"[provisioners.local]\n{keys}\n")
    yield folder
    config.unlink()
    for agent in agents_under(folder):
        agent.send_signal(signal.SIGTERM)


def test_work_starts_real_agents_from_zero_and_idleness_stops_them(console, machines, own_pool, unique, workspace):
    admin, stem = console.admin, unique("e") + "-"

    def grid(*arguments):
        done = console.run("grid", *arguments, "--pool", own_pool)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def counts():
        return {state: count for state, count in admin.elastic_group(own_pool, "g").counts.items() if count}

    sizes = "--cpus=1", "--memory=1G", "--most=2", "--idle=1s", "--cooldown=5s", '--label=Site="cloud"'
    assert "3 stopped" in grid("elastic", "add", "g", "--provisioner=local", f"--nodes={stem}[1-3]", *sizes)
    admin.submit(["true"], pool=own_pool, requirements='Site == "home"')
    until(lambda: "None of the waiting work" in admin.elastic_group(own_pool, "g").decision)
    assert not machines.exists()

    script = f"until [ -e {workspace}/go ]; do sleep 0.1; done"
    job = admin.submit(script=script, pool=own_pool, task_count=5, requirements='Site == "cloud"')
    assert job.warnings == []
    until(lambda: admin.job(job.id).counts["running"] == 2)
    until(lambda: counts() == {"busy": 2, "stopped": 1})
    assert len(agents_under(machines)) == 2

    grid("elastic", "change", "g", "--least=1")
    (workspace / "go").touch()
    assert admin.wait(job.id, timeout_s=60).state == "completed"
    until(lambda: counts() == {"idle": 1, "stopped": 2})
    assert len(agents_under(machines)) == 1

    # The machine is new again, and gets its name and its labels back.
    gone = next(each.name for each in admin.elastic_nodes(own_pool, "g") if each.state == "stopped")
    again = admin.submit(["true"], pool=own_pool, requirements=f'Site == "cloud" && Machine == "{gone}"')
    assert admin.wait(again.id, timeout_s=60).state == "completed" and admin.task(again.id).node == gone

    runs = list(admin.command_runs(own_pool))
    rounds = sorted({run.decided_at for run in runs if run.kind == "start"})
    assert len(rounds) == 2 and (rounds[1] - rounds[0]).total_seconds() >= 2 * 5  # A round of stops lay between.
    assert {run.failure for run in runs} == {""} and f"Started {gone} as process" in grid("elastic", "log", "--output")

    grid("elastic", "remove", "g")
    until(lambda: not admin.elastic_groups(own_pool).items)
    assert agents_under(machines) == []
    assert "of its budget of 500 W" in grid("power-budget", "500")
