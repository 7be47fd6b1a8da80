"""How a workflow gets on under a real controller, and what acting on it does."""

import pytest

from gridconsole.jobs.models import Job
from gridconsole.protocol import Outcome
from gridconsole.storage.models import JobFiles
from tests.flows import state_of, step, step_states, submit

FAIL = Outcome.FAILED, 3


def each(name):
    return {"step": name, "by_task": True}


def when(name, condition):
    return {"step": name, "when": condition}


def act(person, flow, action):
    return person.rest("POST", f"/workflows/{flow['id']}/{action}")


def remarks(person, flow):
    return {row["name"]: row["why"] for row in person.rest("GET", f"/workflows/{flow['id']}/steps").json()["items"]}


@pytest.fixture
def node(bench):
    return bench.node(cpus=8)


@pytest.fixture
def stalled(alice, bench, node):
    """Task 1 of its first stage has failed, and all else that could run has."""
    flow = submit(alice, step("a", task_count=2), step("b", each("a"), task_count=2), step("c", "b"), step("aside"))
    bench.settle()
    node.finish_task(flow["jobs"]["a"], 1, *FAIL)
    bench.run_to_the_end()
    return flow


def test_what_can_never_start_says_so_in_the_steps_names(alice, bob, stalled):
    assert state_of(alice, stalled["id"]) == "stalled"
    assert step_states(alice, stalled["id"]) == {"a": "failed", "b": "stranded", "c": "stranded", "aside": "completed"}
    found = remarks(alice, stalled)
    assert (
        found["b"] == "1 task can never start: the step waits for a to succeed, task by task, but that job has failed."
    )
    assert found["c"].startswith("It can never start: it waits for b to succeed")
    assert found["a"] == "Task 1: It failed."
    assert remarks(bob, stalled) == found | {"a": None}


def test_a_rerun_repeats_only_what_failed(alice, bench, node, stalled):
    assert act(alice, stalled, "rerun?dry_run=true").json()["tasks"] == 1
    assert state_of(alice, stalled["id"]) == "stalled"
    act(alice, stalled, "rerun")
    assert state_of(alice, stalled["id"]) == "queued"
    bench.run_to_the_end()
    assert state_of(alice, stalled["id"]) == "completed"
    assert {task: runs for task, runs in node.started.items() if runs != 1} == {(stalled["jobs"]["a"], 1): 2}
    assert len(node.started) == 6
    assert act(alice, stalled, "rerun").json()["summary"] == "No task has failed, so there is nothing to rerun."


def test_a_rerun_is_refused_once_a_failed_steps_inputs_have_expired(alice, stalled):
    job = Job.objects.get(id=stalled["jobs"]["a"])
    Job.objects.filter(id=job.id).update(is_staged=True)
    JobFiles.objects.update_or_create(job=job, owner=job.owner, defaults={"inputs_gone_at": job.finished_at})
    answer = act(alice, stalled, "rerun")
    assert answer.status_code == 409 and f"The input files of job {job.id} expired" in answer.json()["detail"]


def test_it_is_not_stalled_while_a_task_is_about_to_be_let_go(alice, bench, node):
    stages = step("a", task_count=2), step("b", each("a"), task_count=2), step("c", each("b"), task_count=2)
    flow = submit(alice, *stages)
    bench.settle()
    node.finish_task(flow["jobs"]["a"], 1, *FAIL)
    node.finish_task(flow["jobs"]["a"], 0)
    bench.settle()
    node.finish_task(flow["jobs"]["b"], 0)
    bench.step()
    assert state_of(alice, flow["id"]) in ("queued", "running")
    bench.run_to_the_end()
    assert state_of(alice, flow["id"]) == "stalled"


def test_a_branch_for_failure_is_skipped_when_all_goes_well(alice, bench, node):
    flow = submit(
        alice, step("a"), step("mend", when("a", "failed")), step("tell", "mend"), step("z", when("a", "ended"))
    )
    bench.run_to_the_end()
    assert step_states(alice, flow["id"]) == {"a": "completed", "mend": "skipped", "tell": "skipped", "z": "completed"}
    assert state_of(alice, flow["id"]) == "completed"
    assert remarks(alice, flow)["mend"] == "It was waiting for a to fail, but that job has completed."


def test_cancelling_does_not_set_off_what_waits_for_a_failure(alice, bench, node):
    flow = submit(alice, step("a"), step("mend", when("a", "failed")), step("tidy", when("a", "ended")))
    bench.settle()
    assert act(alice, flow, "cancel").json()["steps"] == 3
    bench.run_to_the_end()
    assert list(node.started) == [(flow["jobs"]["a"], 0)]
    assert state_of(alice, flow["id"]) == "cancelled"
    assert act(alice, flow, "rerun").status_code == 409


def test_a_held_workflow_starts_nothing_more_until_it_is_released(alice, bench, node):
    flow = submit(alice, step("a"), step("b", "a"))
    bench.settle()
    act(alice, flow, "hold")
    bench.run_to_the_end()
    assert (state_of(alice, flow["id"]), len(node.started)) == ("held", 1)
    act(alice, flow, "release")
    bench.run_to_the_end()
    assert state_of(alice, flow["id"]) == "completed"


@pytest.mark.parametrize("action", ["rerun", "cancel", "hold", "release"])
def test_only_its_owner_or_an_operator_may_act(bob, operator, stalled, action):
    assert act(bob, stalled, action).status_code == 403
    assert bob.post(f"/workflows/{stalled['id']}/{action}").status_code == 403
    assert act(operator, stalled, action).status_code == 200


def test_the_pages_say_what_is_stuck_and_offer_the_rerun_to_its_owner(alice, bob, stalled):
    url = f"/workflows/{stalled['id']}"
    own, anothers = alice.get(url).text, bob.get(url).text
    assert "2 steps cannot go on" in own and "2 steps cannot go on" in anothers
    assert "Rerun 1 failed task" in own and "Rerun" not in anothers
    job_page = alice.get(f"/jobs/{stalled['jobs']['c']}").text
    assert "can never start" in job_page and f'href="{url}"' in job_page
    assert "1 of 4, 1 failed, 2 stranded" in alice.get("/workflows?unfinished=true&q=flo").text
    assert "No workflows yet" in bob.get("/workflows").text
    assert "Rerunning 1 task in 1 step." in alice.post(f"{url}/rerun", follow=True).text
