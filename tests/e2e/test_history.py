import contextlib
import json
import shutil
from pathlib import Path

import psutil

from tests.ledger.logs import write_sacct
from tests.rig import Console, is_alive, until

JOBS = 50_000


def grid(console, *words):
    done = console.run("grid", "history", *map(str, words))
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_datasets_life_from_the_terminal(console, unique, tmp_path):
    name, log = unique("site"), write_sacct(tmp_path / "jobs.sacct", 50)
    log.write_text(log.read_text() + "51|cut short\n")
    said = grid(console, "import", log, "--dataset", name)
    assert "Read 50 jobs: 50 new" in said and "Time zone: UTC" in said and "line 102:" in said
    assert "64 cores" in grid(console, "set", name, "--cpus=64")
    grid(console, "export", "--dataset", name, "-o", tmp_path / "out.csv")
    again = json.loads(grid(console, "import", tmp_path / "out.csv", "--dataset", name, "--json"))
    assert (again["jobs"], again["new"]) == (50, 0)
    assert len(json.loads(grid(console, "show", name, "--json"))["imports"]) == 2
    assert name in grid(console, "list")
    assert "50 jobs" in grid(console, "delete", name) and name not in grid(console, "list")


def test_a_finished_job_is_soon_in_its_pools_history(console, unique):
    console.admin.wait(console.admin.submit(["true"], name=(name := unique("job"))).id, 60)
    assert until(lambda: name.encode() in b"".join(console.admin.export_history(pool="default")))


def test_an_import_whose_worker_is_killed_goes_on_and_a_copy_of_the_data_folder_has_it_all(tmp_path):
    log = write_sacct(tmp_path / "jobs.sacct", JOBS)
    with Console("--no-agent") as console:
        client = console.admin
        chore = client.import_history(log, "site")
        until(lambda: client.chore(chore.id).result["new"])
        workers = [worker := console.child("launcher worker"), *worker.children()]
        for each in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        until(lambda: not any(map(is_alive, workers)))
        assert 0 < client.dataset("site").jobs < JOBS
        console.tamper("UPDATE ledger_chore SET seen_at = '2000-01-01'")  # Spares the wait to presume it dead.
        until(lambda: client.chore(chore.id).ended_at)
        result = client.chore(chore.id).result
        assert (result["jobs"], result["new"], client.dataset("site").jobs) == (JOBS, JOBS, JOBS)

        console.up.stop()
        console.data = Path(shutil.copytree(console.data, console.folder / "restored"))
        console.env["GRIDCONSOLE_DATA_DIR"] = str(console.data)
        console.start()
        lines = b"".join(console.admin.export_history(dataset="site", format="swf")).splitlines()
        assert sum(not line.startswith(b";") for line in lines) == JOBS
