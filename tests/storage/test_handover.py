"""What a workflow's steps keep, as the nodes of later steps are offered it."""

import pytest

from gridconsole.results import handover
from tests.flows import step, submit
from tests.storage.conftest import content_of, sha


def taking(*paths):
    return [{"source": source, "path": path} for source, path in paths]


@pytest.fixture
def run(alice, bench, node):
    def run(results, takes, **fields):
        """One step for each of `results`, in a chain, and then one that takes. Returns the last one's id."""
        makers = [step(f"s{n}", *[f"s{n - 1}"] * bool(n), outputs=["*"], **fields) for n in range(len(results))]
        jobs = submit(alice, *makers, step("last", makers[-1]["name"], takes=takes))["jobs"]
        for number, files in enumerate(results):
            bench.settle()
            assert node.send(jobs[f"s{number}"], files).status_code == 200
            node.agent.finish_all()
        bench.settle()
        return jobs["last"]

    return run


def offered(node, job_id):
    return {each["path"]: each["digest"] for each in node.http.get(f"/agent/handed/{job_id}/0").json()["files"]}


def test_a_step_is_offered_the_latest_of_each_file_and_no_neighbour(run, node):
    first = {"f": b"old", "d/a": b"a", "d/é/b": b"b", "d.txt": b"no", "d0": b"no", "D/a": b"no"}
    job_id = run([first, {"f": b"new"}], taking(("/w/f", "g"), ("/w/d/", "."), ("/w/none", "x")), results_to="/w")
    assert offered(node, job_id) == {"g": sha(b"new"), "a": sha(b"a"), "é/b": sha(b"b")}
    assert content_of(node.http.get(f"/agent/blobs/{sha(b'new')}")) == b"new"


def test_each_tasks_results_are_filed_under_its_own_folder(run, node):
    job_id = run([{"f": b"x"}], taking(("/w/0/f", "f"), ("/w/f", "wrong")), results_to="/w/%{task}")
    assert offered(node, job_id) == {"f": sha(b"x")}


def test_only_a_node_that_runs_the_same_workflow_is_offered_anything(run, join):
    job_id = run([{"f": b"secret"}], taking(("f", "f")))
    idle = join("n2")
    assert idle.http.get(f"/agent/handed/{job_id}/0").status_code == 404
    assert idle.http.get(f"/agent/blobs/{sha(b'secret')}").status_code == 404


def test_another_workflows_results_are_not_offered(run, node):
    run([{"f": b"secret"}], [])
    node.agent.finish_all()
    job_id = run([{"g": b"own"}], taking(("f", "f"), ("g", "g")))
    assert offered(node, job_id) == {"g": sha(b"own")}
    assert node.http.get(f"/agent/blobs/{sha(b'secret')}").status_code == 404


def test_too_many_files_are_refused_by_their_folder(run, node, monkeypatch):
    monkeypatch.setattr(handover, "MAX_FILES", 2)
    job_id = run([{f"d/{name}": b"" for name in "abc"}], taking(("d", "d")))
    assert "'d' has more than 2 files" in node.http.get(f"/agent/handed/{job_id}/0").json()["detail"]
