"""A large pool is not read whole where that can be helped."""

import pytest

from gridconsole.jobs import advice, snapshot, waiting

LIVE_UPDATE = {"HX-Request": "true"}


@pytest.fixture(autouse=True)
def large_pool(bench, monkeypatch):
    monkeypatch.setattr(snapshot, "_MANY_SLOTS", 2)
    monkeypatch.setattr(waiting, "MANY_NODES", 2)
    for number in range(3):
        bench.node(f"n{number}", cpus=2, attributes={"Rack": str(number)})


def warnings(person, **fields):
    return person.rest("POST", "/jobs", {"command": ["true"], **fields}).json()["warnings"]


def test_a_few_nodes_show_that_a_job_can_run_and_only_all_show_that_it_cannot(bench, alice):
    assert warnings(alice) == [] and snapshot.survey_of.kept(bench.pool.id) is None
    assert warnings(alice, requirements="Rack == 2") == []
    assert warnings(alice, cpus=3) == ["Nothing could run it now. No node has 3 cores; at 2 cores, 3 would do."]


def test_gpus_count_although_their_node_is_not_among_the_few(bench, alice):
    bench.node("gpu", gpus=1, draining=True)
    assert warnings(alice) == [advice._NO_GPU]


@pytest.mark.parametrize("path", ["/", "/jobs"])
def test_a_page_comes_first_and_its_live_update_says_why_jobs_wait(alice, path):
    alice.submit(cpus=3)
    first = alice.get(path).text
    assert "No node has 3 cores" not in first and "Nothing needs action" not in first
    assert "No node has 3 cores" in alice.get(path, headers=LIVE_UPDATE).text
