"""Reports, replays and recommendations from the terminal, through the real worker."""

import json

from gridconsole.formats.accounting.writing import csv_lines
from tests.tuning.sites import JOBS, crowd


def test_a_study_from_import_to_draft(console, unique, tmp_path):
    def grid(*words):
        done = console.run("grid", *map(str, words))
        assert done.returncode == 0, done.stderr
        return done.stdout

    of = "--dataset", unique("site")
    (log := tmp_path / "jobs.csv").write_text("".join(csv_lines(crowd())))
    grid("history", "import", log, *of, "--cpus=8")

    report = json.loads(grid("report", *of, "--json"))
    assert (report["job_count"], report["by_state"], report["cpus"][::5]) == (JOBS, {"completed": JOBS}, [1, 1, 8])
    assert "Usage by user" in grid("report", "all", *of)
    assert grid("report", *of, "--csv=usage-by-user").splitlines()[1].startswith("ada,")

    orders = (["--order=fcfs"], ["--order=easy"], [])
    fcfs, easy, default = (json.loads(grid("replay", *of, "--cpus=8", *order, "--json")) for order in orders)
    assert fcfs["jobs"] == JOBS and fcfs["mean_wait_s"] >= easy["mean_wait_s"] > default["mean_wait_s"]
    assert "WHO GAINS" in grid("replays", "show", default["id"]) and "better" in grid("replays", "list", *of)

    assert "Add a short queue for jobs of up to 2m and 1 core (--draft short_queue)" in grid("recommend", *of)
    (draft := tmp_path / "draft.toml").write_text(grid("recommend", *of, "--draft=short_queue"))
    drafted = json.loads(grid("replay", *of, "--policy", draft, "--reroute", "--json"))
    assert drafted["draft_policy"]["queues"][-1]["name"] == "short" and drafted["mean_wait_s"] < easy["mean_wait_s"]
    assert "does not tune itself" in grid("self-tuning", "default")
    grid("history", "delete", of[1])
