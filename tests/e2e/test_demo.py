"""`gridconsole up --demo`."""

import re

import httpx
import pytest

from tests.rig import ON_SQLITE, PATIENCE_S, Console, is_alive, until


def faulty_gpus(console):
    return {(gpu.node, gpu.number): gpu.health for gpu in console.admin.gpus() if gpu.faults}


def test_the_demo_is_a_living_grid_that_keeps_to_its_own_folder_and_restarts():
    console = Console("--demo", env=ON_SQLITE)
    real_data, console.data = console.folder / "gridconsole", console.folder / "gridconsole-demo"
    del console.env["GRIDCONSOLE_DATA_DIR"]
    console.env["XDG_DATA_HOME"] = str(console.folder)
    with console:
        nodes = console.admin.nodes().items
        assert {node.pool for node in nodes} == {"default", "lab"}
        assert all(node.online and node.labels for node in nodes)
        assert {device.simulated for node in nodes for device in node.devices} == {True}
        assert faulty_gpus(console) == {("gpu02", 2): "warning", ("gpu02", 3): "sick"}
        until(lambda: console.admin.report(pool="default").job_count >= 3000, every_s=0.5)
        search = console.admin.start_search(pool="default")
        until(lambda: len({job.owner for job in console.admin.jobs(state="running")}) >= 4)
        until(lambda: any(job.counts["queued"] and job.counts["running"] for job in console.admin.jobs()))
        training = console.admin.jobs(q="train").items[-1]
        until(lambda: re.search(rb"Training on GPU-.*\nepoch 1: slope 0\.\d", console.admin.output(training.id)))
        until(lambda: any(job.counts["failed"] for job in console.admin.jobs(q="check-reads")))
        with httpx.Client(base_url=console.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
            assert all(
                "<strong>Demo</strong>" in browser.get(url).text for url in ("/", console.sign_in_link, "/nodes")
            )
        found = until(lambda: console.admin.search(search.id).result, 2 * PATIENCE_S, every_s=0.5)
        assert "gpu_reservation" in [each["kind"] for each in found.recommendations] and found.trust == "close"
        console.admin.return_gpu("gpu02", 3)
        until(lambda: ("gpu02", 3) not in faulty_gpus(console))
        printed = dict(re.findall(r"(GRID\w+)=(\S+)", console.up.output))
        assert console.run("grid", "retire", "lab02", "--yes", env=printed).returncode == 0

        users, everything = console.admin.users().count, console.up.descendants()
        assert console.up.stop() == 0
        until(lambda: not any(map(is_alive, everything)))
        console.start()
        assert [node.online for node in console.admin.nodes()] == [True] * (len(nodes) - 1)
        assert console.admin.users().count == users and console.admin.job(training.id).name == "train"
        assert list(faulty_gpus(console)) == [("gpu02", 2)]
        assert "Traceback" not in console.logs and not real_data.exists()


@pytest.mark.parametrize("variable", ["GRIDCONSOLE_DATA_DIR", "GRIDCONSOLE_DATABASE_URL"])
def test_the_demo_refuses_a_real_consoles_data(console, tmp_path, variable):
    real = tmp_path / "real"
    console.run("gridconsole", "user", "add", "someone", env={**ON_SQLITE, "GRIDCONSOLE_DATA_DIR": str(real)})
    before = (real / "db.sqlite3").read_bytes()
    values = {"GRIDCONSOLE_DATA_DIR": str(real), "GRIDCONSOLE_DATABASE_URL": f"sqlite:///{real}/db.sqlite3"}
    env = {**ON_SQLITE, "GRIDCONSOLE_DATA_DIR": str(tmp_path / "fresh"), variable: values[variable]}
    refused = console.run("gridconsole", "up", "--demo", "--port=0", env=env)
    assert refused.returncode == 1 and variable in refused.stderr and refused.stderr.count("\n") == 1
    assert (real / "db.sqlite3").read_bytes() == before and not (real / "demo").exists()
