"""Allocations, fair share and maintenance through `grid`, on a real console."""

import json

import pytest

from tests.rig import until


@pytest.fixture
def grid(console):
    def grid(*arguments):
        done = console.run("grid", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return grid


def test_a_project_is_charged_held_and_topped_up(console, grid, unique):
    pool, name = console.admin.add_pool(unique("pool")).name, unique("project")
    console.node(unique("node"), "--cpus=1", pool=pool)
    console.admin.change_policy(pool, queues=[{"name": "dear", "units_per_core_hour": 36_000}])
    assert "2 service units, from" in grid("project", "add", name, "--member=admin", "--units=2", "--field=Optics")
    job = console.admin.submit(["sleep", "0.5"], pool=pool, project=name, task_count=2).id
    until(lambda: console.admin.project(name).state == "exhausted" and console.admin.job(job).counts["completed"])
    sentence = f"Project {name} has used all 2 service units"
    assert (
        sentence in grid("projects") and sentence in grid("why", str(job)) and sentence in grid("share", "--pool", pool)
    )
    assert console.admin.job(job).counts["queued"] == 1

    grid("project", "set", name, "--units=10,000")
    assert console.admin.wait(job, 60).state == "completed"
    [usage] = json.loads(grid("project", "show", name, "--json"))["usage"]["by_user"]
    assert usage["units"] == pytest.approx(36_000 * usage["core_hours"]) and usage["units"] >= 10
    assert "dear" in grid("project", "show", name)
    assert "1 service unit, from" in grid("project", "set", name, "--units=1")
    assert "no limit" in grid("project", "set", name, "--units=none", "--remove-member=admin")


def test_work_waits_out_a_maintenance_window(console, grid, unique):
    pool = console.admin.add_pool(unique("pool")).name
    window = json.loads(grid("maintenance", "--pool", pool, "--for=1h", "--json"))["id"]
    console.node(unique("node"), pool=pool)
    job = console.admin.submit(["true"], pool=pool).id
    until(lambda: "maintenance" in console.admin.why(job).summary.lower())
    assert f"all of pool {pool}" in grid("bookings", "--pool", pool) and console.admin.job(job).state == "queued"
    grid("unbook", str(window))
    assert console.admin.wait(job, 60).state == "completed"
