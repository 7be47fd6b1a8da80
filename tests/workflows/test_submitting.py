"""A whole graph is accepted, or none of it."""

import gzip
import json

import pytest
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent
from gridconsole.workflows import compression, intake
from gridconsole.workflows.models import Workflow
from tests.flows import post, state_of, step, submit


@pytest.fixture
def in_pieces(monkeypatch):
    """Every step is a transaction of its own."""
    monkeypatch.setattr(intake, "MOST_AT_ONCE", 0)
    monkeypatch.setattr(intake, "_PIECE_S", 0)
    monkeypatch.setattr(intake, "_PAUSE_S", 0)


@pytest.fixture(params=["at once", "in pieces"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(intake, "_AT_ONCE_S", 600)
    if request.param == "in pieces":
        request.getfixturevalue("in_pieces")


def test_steps_in_any_order_become_jobs_that_wait_for_each_other(alice, either_way):
    outside = alice.submit()
    last = step("c", {"step": "b", "by_task": True}, task_count=2)
    last["job"]["after"] = [outside]
    new = submit(alice, last, step("b", "a", task_count=3) | {"part_of": "a"}, step("a"))
    jobs = new["jobs"]
    assert list(jobs) == ["a", "b", "c"] and Job.objects.get(id=jobs["b"]).part_of_id == jobs["a"]
    steps = alice.rest("GET", f"/workflows/{new['id']}/steps").json()["items"]
    waits = [[(each["step"], each["job"], each["by_task"]) for each in row["after"]] for row in steps]
    assert waits == [[], [("a", jobs["a"], False)], [(None, outside, False), ("b", jobs["b"], True)]]
    assert AuditEvent.objects.get(kind="workflow").detail == "3 steps"


@pytest.mark.parametrize(
    ("steps", "detail"),
    [
        ([step("b", "a", cpus=0)], "steps.b.cpus: must be at least 1"),
        ([step("b", "a", cores=2)], "steps.b.cores: is not a known field"),
        ([step("b", "a", pool="nowhere")], "steps.b.pool: "),
        ([step("b", {"step": "a", "by_task": True}, task_count=2)], "steps.b.after.0: step a has no task 1 to wait"),
        ([step("b", "c"), step("c", "b")], "in a cycle: b → c → b"),
        ([step("b", "aa")], "step b waits for aa, and no step has that name. Did you mean a?"),
        ([step("a")], "two steps are named a"),
        ([step(f"b{at}", indices="0-99998:2") for at in range(6)], "at most 250,000 gaps"),
    ],
)
def test_a_refusal_names_the_step_and_leaves_nothing(alice, either_way, steps, detail):
    Intent.objects.all().delete()
    response = post(alice, step("a"), *steps)
    assert response.status_code == 422 and detail in response.json()["detail"]
    assert not (Job.objects.exists() or Workflow.objects.exists() or Intent.objects.exists())


def test_a_queue_counts_all_the_steps_before_any_is_kept(alice, admin, either_way):
    admin.rest("PATCH", "/pools/default/policy", {"queues": [{"name": "small", "max_queued_per_user": 2}]})
    assert "max_queued_per_user" in post(alice, step("a"), step("b"), step("c")).json()["detail"]
    assert not Job.objects.exists()


def test_a_repeated_key_gives_the_first_workflow(alice, bob, either_way):
    key = {"Idempotency-Key": "k"}
    first, again = (post(alice, step("a"), step("b", "a"), **key).json() for _ in range(2))
    assert first["jobs"] == again["jobs"] and Job.objects.count() == 2
    assert post(alice, step("other"), **key).status_code == 409
    assert post(bob, step("other"), **key).status_code == 201


def test_nothing_starts_until_the_last_piece_is_written(alice, bench, in_pieces, monkeypatch):
    agent, seen = bench.node(cpus=4), []

    def pause(_):
        bench.settle()
        seen.append((Job.objects.count(), agent.jobs_running))

    monkeypatch.setattr(intake.time, "sleep", pause)
    jobs = submit(alice, step("a"), step("b"), step("kept", hold=True), step("c", "a"))["jobs"]
    assert seen[-4:] == [(1, []), (2, []), (3, []), (4, [])]
    bench.settle()
    assert agent.jobs_running == [jobs["a"], jobs["b"]]


def test_a_submission_whose_process_died_is_cancelled_and_frees_its_key(alice, bench, in_pieces, monkeypatch):
    agent, steps = bench.node(), [step("a"), step("tidy", {"step": "a", "when": "ended"}), step("c")]

    def die_after_two(_):
        if Job.objects.count() == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(intake.time, "sleep", die_after_two)
        post(alice, *steps, **{"Idempotency-Key": "k"})
    broken = Workflow.objects.get().id
    assert "still being submitted" in post(alice, *steps, **{"Idempotency-Key": "k"}).json()["detail"]
    assert alice.rest("POST", f"/workflows/{broken}/release").status_code == 409
    intake.abandon_silent()
    assert state_of(alice, broken) == "submitting"
    Workflow.objects.update(written_at=timezone.now() - intake.SILENT_FOR)
    intake.abandon_silent()
    bench.settle()
    assert state_of(alice, broken) == "cancelled" and not agent.started
    assert post(alice, *steps, **{"Idempotency-Key": "k"}).status_code == 201


def test_a_body_may_be_compressed_within_a_limit(alice, monkeypatch):
    body, packed = gzip.compress(json.dumps({"steps": [step("a")]}).encode()), {"Content-Encoding": "gzip"}
    assert alice.rest("POST", "/workflows", body, **packed).status_code == 201
    assert "is not gzip" in alice.rest("POST", "/workflows", b"{} and more", **packed).json()["detail"]
    monkeypatch.setattr(compression, "MAX_UNPACKED_BYTES", 10)
    assert alice.rest("POST", "/workflows", body, **packed).status_code == 413


def test_late_steps_that_no_node_suits_are_warned_of_at_once(alice, bench):
    bench.node(cpus=4)
    new = submit(alice, step("a"), step("wide", "a", cpus=400), step("wide too", "wide", cpus=400), step("last", "a"))
    assert new["warnings"] == [
        "Step wide and 1 more: Nothing could run it now. No node has 400 cores; at 4 cores, 1 node would do."
    ]
