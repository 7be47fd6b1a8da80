"""A row that makes the controller raise is set aside with an alert, and the rest of the pool goes on."""

import pytest
from django.db import OperationalError

from gridconsole.control import claims
from gridconsole.control.controller import Controller
from gridconsole.control.failures import Failures
from gridconsole.control.lease import Tenure
from gridconsole.jobs.models import Attempt, Job, TaskRange
from gridconsole.policy.models import PolicyVersion
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Node, SetAside


@pytest.fixture
def go_on(bench):
    """Starts controllers as the control worker does, until one lasts. Gives the number that failed."""
    failures = Failures(bench.pool.id)

    def go_on():
        for failed in range(9):
            tenure = Tenure.acquire(bench.pool.id, "bench")
            try:
                bench.controller = Controller(tenure, bench.now, is_careful_until=failures.recent_until)
                for agent in bench.agents.values():
                    agent.heartbeat()
                bench.settle()
                return failed
            except Exception as error:
                failures.take(tenure, error, bench.now)
        pytest.fail("It crashes in a loop.")

    return go_on


def aside():
    return list(SetAside.objects.order_by("id").values_list("subject", flat=True))


@pytest.mark.parametrize(
    "damage",
    [{"attributes": [1]}, {"periodic_hold": "(("}, {"staging": {"inputs": 7}}],
    ids=str,
)
def test_a_damaged_job_is_held_and_others_run(bench, go_on, alice, damage):
    agent, bad, good = bench.node(cpus=2), alice.submit(), alice.submit()
    Job.objects.filter(id=bad).update(**damage)
    assert go_on() == 2
    assert (aside(), agent.jobs_running, Job.objects.get(id=bad).state) == ([f"job {bad}"], [good], "held")
    bench.check_books()


def test_its_running_task_is_still_recorded_and_a_release_puts_it_back(bench, go_on, alice, rounds, caplog):
    agent, job_id = bench.node(), alice.submit(task_count=2)
    bench.settle()
    Job.objects.update(attributes=[1])
    go_on()
    caplog.clear()
    assert rounds.run() == [("set_aside", f"default: job {job_id}")]
    assert f"failed twice on job {job_id} (AttributeError)" in alice.rest("GET", "/alerts").json()["items"][0]["text"]
    bench.run_to_the_end()
    assert (Job.objects.get().completed, agent.jobs_running) == (1, [])

    Job.objects.update(attributes={})
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.settle()
    assert bench.controller.is_outdated and not agent.jobs_running
    assert (go_on(), aside(), agent.jobs_running) == (0, [], [job_id])
    assert rounds.run(40) == []


def test_a_row_that_the_database_refuses_is_found_among_the_others_of_its_batch(bench, go_on, alice):
    agent, bad = bench.node(cpus=3), alice.submit()
    bench.run_to_the_end()
    TaskRange.objects.create(job_id=bad, first=0, stop=1)  # The task has a result, and is in line again.
    Job.objects.update(finished_at=None, state="queued", task_count=2, queued=1)
    good = [alice.submit(), alice.submit()]
    assert go_on() == 3
    assert (aside(), agent.jobs_running, Attempt.objects.filter(job=bad).count()) == ([f"job {bad}"], good, 1)


def test_a_damaged_node_is_drained_untouched_until_it_is_resumed(bench, go_on, alice, operator):
    bad, good, job_id = bench.node("bad"), bench.node("good"), alice.submit(task_count=2)
    Node.objects.filter(name="bad").update(gpu_status=[7])
    assert (go_on(), aside(), bad.jobs_running, good.jobs_running) == (2, ["node bad"], [], [job_id])
    assert Node.objects.values_list("draining", "online", "gpu_status").get(name="bad") == (True, False, [7])
    Node.objects.filter(name="bad").update(gpu_status=[])
    operator.rest("POST", "/nodes/bad/resume")
    bench.settle()
    assert (go_on(), aside(), bad.jobs_running) == (0, [], [job_id])


def test_a_bad_intent_is_dropped_and_its_job_goes_on(bench, go_on, alice):
    agent, job_id = bench.node(), alice.submit()
    inbox.post(bench.pool.id, Intent.Action.RESIZE, job_id, least="many")
    assert (go_on(), aside(), agent.jobs_running) == (2, [f"a request to resize job {job_id}"], [job_id])


def test_without_its_policy_a_pool_records_results_and_starts_nothing(bench, go_on, alice, admin):
    agent, job_id = bench.node(), alice.submit(task_count=2)
    admin.rest("PATCH", "/pools/default/policy", {"start": "Cpus > 0"})
    bench.settle()
    PolicyVersion.objects.update(document={"start": 7, "queues": 7})
    assert (go_on(), aside()) == (2, ["its policy"])
    bench.run_to_the_end()
    assert (Job.objects.get().completed, agent.jobs_running) == (1, [])
    PolicyVersion.objects.update(document={})
    inbox.post(bench.pool.id, Intent.Action.REREAD_POLICY)
    bench.settle()
    assert (go_on(), aside(), agent.jobs_running) == (0, [], [job_id])


@pytest.mark.parametrize("errors", [[KeyError()], [OperationalError("database or disk is full")] * 5])
def test_one_failure_or_an_outage_sets_nothing_aside(bench, go_on, alice, monkeypatch, errors):
    def send(state, claim, tasks):
        if left:
            raise left.pop()
        real(state, claim, tasks)

    agent, job_id, real, left = bench.node(), alice.submit(), claims._send, list(errors)
    monkeypatch.setattr(claims, "_send", send)
    assert (go_on(), aside(), agent.jobs_running) == (len(errors), [], [job_id])
