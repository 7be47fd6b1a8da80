"""Jobs that wait for other jobs, for their tasks, or for a time."""

import random
from datetime import UTC, datetime

import pytest

from gridconsole.jobs.models import Job
from gridconsole.pools import requests, services
from gridconsole.protocol import Outcome
from tests.bench import Bench

FAIL = Outcome.FAILED, 1


def state(job_id):
    job = Job.objects.get(id=job_id)
    return job.state, {name: count for name, count in job.counts.items() if count}


def why(person, job_id):
    return person.rest("GET", f"/jobs/{job_id}/why").json()


@pytest.mark.parametrize(
    "how, when, runs",
    [
        ((), "succeeded", True),
        ((), "failed", False),
        ((), "ended", True),
        (FAIL, "succeeded", False),
        (FAIL, "failed", True),
        (FAIL, "ended", True),
    ],
)
def test_a_job_waits_for_the_end_that_it_names(bench, alice, how, when, runs):
    agent, first = bench.node(cpus=2), alice.submit()
    second = alice.submit(after=[{"job": first, "when": when}])
    bench.settle()
    assert agent.jobs_running == [first]
    verb = {"succeeded": "succeed", "failed": "fail", "ended": "end"}[when]
    assert why(alice, second)["summary"] == f"It waits for job {first} to {verb}."
    agent.finish_all(*how)
    bench.settle()
    assert agent.jobs_running == [second] * runs
    assert Job.objects.get(id=second).is_stranded != runs
    bench.check_books()


def test_a_wait_that_can_never_end_says_so_down_the_chain_and_a_retry_mends_it(bench, alice):
    agent, first = bench.node(), alice.submit()
    second = alice.submit(after=[first])
    third = alice.submit(after=[{"job": second, "when": "ended"}])
    bench.run_to_the_end(*FAIL)
    answer = why(alice, second)
    assert answer["needs_action"] and answer["summary"] == (
        f"It can never start: it waits for job {first} to succeed, but that job has failed. "
        f"Retry job {first}, or cancel this one."
    )
    assert "can never start" in why(alice, third)["summary"] and Job.objects.get(id=third).is_stranded
    late = alice.rest("POST", "/jobs", {"command": ["true"], "after": [first]}).json()
    assert "can never start" in late["warnings"][0]
    alice.rest("POST", f"/jobs/{first}/retry")
    bench.settle()
    assert not Job.objects.filter(is_stranded=True).exists()
    bench.run_to_the_end()
    assert agent.started == {(first, 0): 2, (second, 0): 1, (third, 0): 1, (late["id"], 0): 1}


def test_a_skipped_job_is_cancelled_with_the_cause_and_has_not_failed(bench, alice):
    agent, first = bench.node(), alice.submit()
    on_failure = alice.submit(after=[{"job": first, "when": "failed"}], cancel_if_stranded=True)
    on_its_failure = alice.submit(after=[{"job": on_failure, "when": "failed"}], cancel_if_stranded=True)
    at_last = alice.submit(after=[{"job": on_failure, "when": "ended"}])
    bench.run_to_the_end()
    assert state(on_failure) == state(on_its_failure) == ("cancelled", {"cancelled": 1})
    assert set(agent.started) == {(first, 0), (at_last, 0)}
    task = alice.rest("GET", f"/jobs/{on_failure}/tasks/0").json()
    assert task["reason"] == f"Skipped: it waits for job {first} to fail, but that job has completed."


def test_a_handler_of_a_stranded_job_is_kept_and_runs_if_that_fails_after_a_retry(bench, alice):
    agent, first = bench.node(), alice.submit()
    second = alice.submit(after=[first])
    handler = alice.submit(after=[{"job": second, "when": "failed"}], cancel_if_stranded=True)
    bench.run_to_the_end(*FAIL)
    assert state(handler)[0] == "queued" and Job.objects.get(id=handler).is_stranded
    alice.rest("POST", f"/jobs/{first}/retry")
    bench.settle()
    bench.pass_time(1, [agent])
    agent.finish_task(first, 0)
    bench.run_to_the_end(*FAIL)
    assert agent.started == {(first, 0): 2, (second, 0): 1, (handler, 0): 1}


def test_stages_overlap_task_by_task(bench, alice):
    agent, first = bench.node(cpus=8), alice.submit(indices="1-5:2")
    second = alice.submit(indices="1-5:2", after=[{"job": first, "by_task": True}])
    bench.settle()
    bench.pass_time(1, [agent])
    agent.finish_task(first, 3)
    agent.finish_task(first, 5, *FAIL)
    bench.settle()
    assert agent.tasks_running == [(first, 1), (second, 3)]
    bench.restart()
    agent.heartbeat()
    bench.run_to_the_end()
    assert state(second) == ("queued", {"queued": 1, "completed": 2})
    assert why(alice, second)["summary"].startswith(
        f"1 task can never start: it waits for the same task of job {first}"
    )
    alice.rest("POST", f"/jobs/{first}/retry")
    bench.run_to_the_end()
    assert state(second) == ("completed", {"completed": 3}) and sum(agent.started.values()) == 7
    bench.check_books()


def test_one_task_or_any_one_job_can_be_enough(bench, alice):
    agent, array, other = bench.node(cpus=8), alice.submit(task_count=2), alice.submit()
    for_task = alice.submit(after=[{"job": array, "task": 1}])
    for_either = alice.submit(after=[array, other], after_any=True)
    for_both = alice.submit(after=[array, other])
    for_start = alice.submit(after=[{"job": other, "when": "started"}])
    bench.settle()
    assert agent.jobs_running == [array, array, other, for_start]
    bench.pass_time(1, [agent])
    agent.finish_task(array, 1)
    agent.finish_task(other, 0)
    bench.settle()
    assert agent.jobs_running == [array, for_task, for_either, for_start]
    assert why(alice, for_both)["summary"] == f"It waits for job {array} to succeed."


def test_a_job_can_wait_for_one_in_another_pool(bench, alice):
    other = Bench(services.add_pool("test", requests.NewPool(name="other")))
    there, here = other.node("there"), bench.node("here")
    first = alice.submit(pool="other")
    second = alice.submit(after=[first])
    other.settle()
    bench.pass_time(1, [here])
    assert (there.jobs_running, here.waiting) == ([first], 0)
    other.run_to_the_end()
    bench.pass_time(1, [here])
    bench.settle()
    assert here.jobs_running == [second]


def test_a_job_waits_for_its_time_and_may_start_out_held(bench, alice):
    agent = bench.node(cpus=2)
    timed = alice.submit(start_after=datetime.fromtimestamp(bench.now + 4, UTC).isoformat())
    held = alice.submit(hold=True)
    bench.pass_time(3, [agent])
    bench.settle()
    assert not agent.jobs_running and state(held)[0] == "held"
    bench.pass_time(2, [agent])
    bench.settle()
    assert agent.jobs_running == [timed]


@pytest.mark.parametrize(
    "fields, detail",
    [
        ({"after": [999]}, "after.0: there is no job 999"),
        ({"task_count": 3, "after": [{"job": "FIRST", "by_task": True}]}, "has no task 2 to wait for"),
        ({"after": [{"job": "FIRST", "task": 7}]}, "has no task 7 to wait for"),
        ({"indices": "5-1"}, "indices: 5-1 must count upwards"),
        ({"indices": "1-3", "task_count": 2}, "task_count: is 2, and indices has 3"),
        ({"indices": "0-2000000000"}, "indices: must be at most 10,000,000 tasks"),
        ({"task_count": 3, "groups": [{"count": 2}]}, "groups: describe 2 tasks, and the job has 3"),
    ],
)
def test_what_cannot_be_meant_is_refused(pool, alice, fields, detail):
    first = alice.submit(task_count=2)
    after = [{**each, "job": first} if isinstance(each, dict) else each for each in fields.get("after", [])]
    answer = alice.rest("POST", "/jobs", {"command": ["true"], **fields, "after": after})
    assert answer.status_code == 422 and detail in answer.json()["detail"]


@pytest.mark.parametrize("seed", range(4))
def test_no_task_runs_early_or_is_forgotten_whatever_is_lost(bench, alice, seed):
    chance, agents, jobs = random.Random(seed), [bench.node(f"n{n}", cpus=2) for n in range(2)], {}
    for _ in range(5):
        after = [{"job": each, "by_task": chance.random() < 0.7} for each in jobs if chance.random() < 0.5]
        jobs[alice.submit(task_count=6, after=after)] = after
    done = set()
    for _ in range(60):
        bench.now += 0.1
        bench.step_garbled(chance)
        for agent in agents:
            agent.start()
            for job_id, index in agent.tasks_running:
                for each in jobs[job_id]:
                    assert all((each["job"], at) in done for at in ([index] if each["by_task"] else range(6)))
                if chance.random() < 0.6:
                    done.add((job_id, index))
                    agent.finish_task(job_id, index)
            if chance.random() < 0.3:
                agent.heartbeat()
        if chance.random() < 0.05:
            bench.restart()
        bench.check_books()
    for _ in range(3):
        bench.pass_time(2, agents)
        bench.run_to_the_end()
    assert {state(each)[0] for each in jobs} == {"completed"}


def test_jobs_that_are_retried_together_keep_their_order(bench, alice):
    agent, first = bench.node(cpus=3), alice.submit()
    collector = alice.submit(after=[{"job": first, "when": "ended"}])
    handler = alice.submit(after=[{"job": first, "when": "failed"}], cancel_if_stranded=True)
    bench.run_to_the_end(*FAIL)
    for each in (first, collector, handler):
        alice.rest("POST", f"/jobs/{each}/retry")
    bench.settle()
    assert agent.jobs_running == [first]
    bench.check_books()
    bench.run_to_the_end()
    assert agent.started == {(first, 0): 2, (collector, 0): 2, (handler, 0): 1}
    assert [state(each)[0] for each in (collector, handler)] == ["completed", "cancelled"]
    bench.check_books()


def test_a_job_that_is_retried_alone_runs_at_once(bench, alice):
    agent, first = bench.node(), alice.submit()
    second = alice.submit(after=[{"job": first, "when": "ended"}])
    bench.run_to_the_end(*FAIL)
    alice.rest("POST", f"/jobs/{second}/retry")
    bench.settle()
    assert agent.jobs_running == [second]


def test_a_retry_waits_for_one_that_another_pool_has_yet_to_take_up(bench, alice):
    other = Bench(services.add_pool("test", requests.NewPool(name="other")))
    other.node("there")
    here, first = bench.node("here"), alice.submit(pool="other")
    second = alice.submit(after=[{"job": first, "when": "ended"}])
    other.run_to_the_end(*FAIL)
    bench.run_to_the_end(*FAIL)
    for each in (first, second):
        alice.rest("POST", f"/jobs/{each}/retry")
    bench.pass_time(1, [here])
    bench.settle()
    assert here.started[second, 0] == 1
    other.run_to_the_end()
    bench.pass_time(1, [here])
    bench.settle()
    assert here.jobs_running == [second]
