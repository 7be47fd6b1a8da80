"""Cancelling and holding some of a job's tasks, by hand and by periodic expressions."""

import random

import pytest

from gridconsole.jobs.models import Attempt, Job
from tests.control.test_dependencies import state, why


def cancel(person, job_id, indices):
    return person.rest("POST", f"/jobs/{job_id}/cancel-tasks", {"indices": indices})


def listed(person, job_id, in_state):
    return [each["index"] for each in person.rest("GET", f"/jobs/{job_id}/tasks?state={in_state}").json()["items"]]


def test_some_tasks_are_cancelled_and_the_rest_go_on(bench, alice):
    agent, job_id = bench.node(cpus=2), alice.submit(indices="10-15")
    bench.settle()
    assert cancel(alice, job_id, "9-10").json()["detail"] == f"indices: job {job_id} has no task 9"
    cancel(alice, job_id, "10,13-14")
    bench.settle()
    assert agent.tasks_running == [(job_id, 11), (job_id, 12)] and not agent.asked_to_checkpoint
    assert (listed(alice, job_id, "cancelled"), listed(alice, job_id, "queued")) == ([10, 13, 14], [15])
    bench.run_to_the_end()
    assert state(job_id) == ("completed", {"completed": 3, "cancelled": 3})
    assert alice.rest("GET", f"/jobs/{job_id}/tasks/0").status_code == 404
    bench.check_books()


def test_a_cancelled_task_is_ended_by_the_next_controller_if_the_order_was_lost(bench, alice):
    agent, job_id = bench.node(), alice.submit()
    bench.settle()
    cancel(alice, job_id, "0")
    bench.step()
    bench.downlink.clear()
    assert state(job_id) == ("running", {"running": 1})
    bench.restart()
    agent.heartbeat()
    bench.settle()
    assert state(job_id) == ("cancelled", {"cancelled": 1}) and not agent.running


def test_periodic_hold_stops_only_the_task_that_ran_too_long_until_a_release(bench, alice):
    test = "JobStatus == 2 && time() - JobCurrentStartDate > 3 && ProcId == 1"
    agent, job_id = bench.node(cpus=2), alice.submit(task_count=2, periodic_hold=test)
    bench.settle()
    bench.pass_time(7, [agent])
    assert agent.tasks_running == [(job_id, 0)] and agent.asked_to_checkpoint == {job_id}
    bench.run_to_the_end()
    assert state(job_id) == ("held", {"queued": 1, "completed": 1})
    assert why(alice, job_id)["summary"].startswith(f"Held because periodic_hold became true: {test}.")
    bench.restart()
    agent.heartbeat()
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.run_to_the_end()
    assert state(job_id) == ("completed", {"completed": 2}) and agent.started[job_id, 1] == 2


def test_periodic_release_and_remove_count_starts(bench, alice):
    agent = bench.node()
    job_id = alice.submit(
        periodic_hold="RemoteWallClockTime > 1",
        periodic_release="HoldReasonCode == 3 && NumJobStarts < 2",
        periodic_remove="JobStatus == 5 && NumJobStarts >= 2",
    )
    for _ in range(16):
        bench.settle()
        bench.pass_time(1, [agent])
    assert state(job_id) == ("cancelled", {"cancelled": 1}) and agent.started[job_id, 0] == 2


def test_a_task_that_is_released_while_it_is_still_exiting_is_not_lost(bench, alice):
    agent, job_id = bench.node(), alice.submit(periodic_hold="JobStatus == 2 && NumJobStarts < 2")
    bench.settle()
    bench.now += 3
    bench.step()
    bench.deliver()
    assert agent.asked_to_checkpoint
    exit_report, bench.uplink = bench.uplink, []
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.step()
    bench.uplink += exit_report
    bench.run_to_the_end()
    first, second = Attempt.objects.order_by("number")
    assert (first.state, second.state, second.earlier_losses) == ("evicted", "completed", 0)
    assert first.reason.startswith("Held because periodic_hold")


def test_a_persons_hold_on_top_of_a_periodic_one_outlasts_the_controller(bench, alice):
    agent = bench.node()
    job_id = alice.submit(periodic_hold="JobStatus == 2", periodic_release="time() - EnteredCurrentStatus > 8")
    bench.settle()
    bench.pass_time(4, [agent])
    alice.rest("POST", f"/jobs/{job_id}/hold")
    bench.settle()
    bench.restart()
    bench.pass_time(14, [agent])
    assert state(job_id) == ("held", {"queued": 1}) and Attempt.objects.count() == 1


def test_periodic_hold_leaves_a_blocked_job_untouched(bench, alice):
    alice.submit(after=[alice.submit()], periodic_hold="true")
    bench.settle()
    bench.pass_time(1)
    assert [bench.controller.step(bench.now + 0.5 * tick) for tick in range(1, 10)] == [[]] * 9


def test_periodic_remove_takes_a_million_waiting_tasks_at_once(bench, alice):
    job_id = alice.submit(task_count=1_000_000, periodic_remove="JobStatus == 1 && time() - QDate > 3")
    bench.pass_time(2)
    assert state(job_id)[0] == "queued"
    bench.pass_time(6)
    assert state(job_id) == ("cancelled", {"cancelled": 1_000_000})
    assert alice.rest("GET", f"/jobs/{job_id}/tasks/77").json()["reason"].startswith("Removed because periodic_remove")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_the_books_balance_while_short_tasks_are_cancelled_and_held_at_random(bench, alice, seed):
    chance, agent = random.Random(seed), bench.node(cpus=2)
    job_id = alice.submit(task_count=120, periodic_hold="ProcId % 7 == 0 && time() % 3 == 0 && NumJobStarts < 2")
    for _ in range(50):
        bench.now += 0.1
        if chance.random() < 0.3:
            first = chance.randrange(115)
            cancel(alice, job_id, f"{first}-{first + chance.randrange(4)}")
        if chance.random() < 0.1:
            alice.rest("POST", f"/jobs/{job_id}/release")
        bench.step_garbled(chance)
        agent.start()
        if chance.random() < 0.7:
            agent.finish_all()
        if chance.random() < 0.3:
            agent.heartbeat()
        if chance.random() < 0.05:
            bench.restart()
        bench.check_books()
    for _ in range(5):
        bench.pass_time(1, [agent])
        alice.rest("POST", f"/jobs/{job_id}/release")
        bench.run_to_the_end()
    job = Job.objects.get()
    assert job.finished_at and job.completed + job.cancelled == 120
    assert len(listed(alice, job_id, "cancelled&limit=200")) == job.cancelled
    bench.check_books()
