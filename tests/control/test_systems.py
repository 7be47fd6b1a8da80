"""Which jobs go to Windows nodes, and to nodes that run images."""

import pytest

from gridconsole.jobs.models import Job

WINDOWS = {"system": "Windows", "architecture": "AMD64", "multi_node": False}


@pytest.mark.parametrize(
    ("fields", "places"),
    [
        ({}, {"linux"}),
        ({"command": ["./wrf.exe"]}, {"linux"}),
        ({"os": "Windows"}, {"windows"}),
        ({"os": "any"}, {"linux", "windows"}),
        ({"os": "linux", "requirements": 'OpSys != "plan9"'}, {"linux"}),
        ({"requirements": 'OpSys == "WINDOWS" && Arch == "X86_64"'}, {"windows"}),
        ({"command": ["Run.BAT"]}, {"windows"}),
        ({"command": ["\\\\files\\tools\\price.exe"], "cwd": "\\\\files\\work"}, {"windows"}),
        ({"script": "#!powershell\nGet-Date", "cwd": "C:\\work"}, {"windows"}),
    ],
)
def test_a_windows_node_takes_only_jobs_that_ask_for_it(bench, alice, fields, places):
    agents = bench.node("linux"), bench.node("windows", says=WINDOWS)
    alice.submit(task_count=2, **fields)
    bench.settle()
    assert {each.name for each in agents if each.jobs_running} == places


def test_a_queue_of_windows_nodes_asks_for_them(bench, admin, alice):
    agent = bench.node(says=WINDOWS)
    stuck = alice.submit()
    bench.settle()
    assert "--os windows" in alice.rest("GET", f"/jobs/{stuck}/why").json()["summary"]
    admin.rest("PATCH", "/pools/default/policy", {"queues": [{"name": "win", "nodes": 'OpSys == "WINDOWS"'}]})
    job_id = alice.submit(queue="win")
    bench.settle()
    assert agent.jobs_running == [job_id]


@pytest.mark.parametrize(("image", "places"), [("python:3.12", {"apptainer", "podman"}), ("tool.sif", {"apptainer"})])
def test_an_image_goes_where_it_can_be_run(bench, alice, image, places):
    agents = [bench.node(name, says={"containers": name}) for name in ("apptainer", "podman", "nothing")]
    alice.submit(image=image, task_count=3)
    bench.settle()
    assert {each.name for each in agents if each.jobs_running} == places
    assert {work.image for each in agents for work in each.works.values()} == {image}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"image": "--privileged"}, "image"),
        ({"image": "debian --privileged"}, "image"),
        ({"image": "http://example.org/a.sif"}, "image"),
        ({"image": "debian", "nodes": 2}, "image"),
        ({"image": "debian", "os": "windows"}, "os"),
        ({"os": "beos"}, "os"),
        ({"cwd": "C:work"}, "cwd"),
    ],
)
def test_what_could_never_run_is_refused(alice, fields, named):
    answer = alice.rest("POST", "/jobs", {"command": ["true"], **fields})
    assert (answer.status_code, list(answer.json()["fields"])) == (422, [named])


def test_an_edit_changes_where_it_may_go_and_others_do_not_see_its_image(bench, alice, bob, monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)
    agent, job_id = bench.node(), alice.submit(image="registry.example/secret")
    bench.settle()
    assert (
        bob.rest("GET", f"/jobs/{job_id}").json()["image"] is None and "secret" not in bob.get(f"/jobs/{job_id}").text
    )
    alice.rest("PATCH", f"/jobs/{job_id}", {"image": ""})
    bench.settle()
    assert (agent.jobs_running, Job.objects.get().image) == ([job_id], "")
