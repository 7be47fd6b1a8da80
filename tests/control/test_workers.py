"""Jobs of workers and terminals: what may be asked, where they go, and how they are resized."""

import pytest

from gridconsole.jobs.models import Job
from gridconsole.workers import services

STREAMS = {"can_stream": True}


def counts(job_id):
    job = Job.objects.get(id=job_id)
    return job.task_count, job.running, job.queued


@pytest.fixture
def resize(bench):
    def resize(how, job_id, *sizes):
        for size in sizes:
            how(job_id, size)
        bench.settle()
        bench.check_books()
        return counts(job_id)

    return resize


def test_to_ask_twice_is_harmless_and_only_workers_that_wait_are_given_up(bench, alice, resize):
    bench.node(cpus=2, says=STREAMS)
    job_id = alice.submit(workers={}, max_running=9)
    assert resize(services.grow, job_id, 5, 5, 3) == (5, 2, 3)
    bench.restart()
    assert resize(services.shrink, job_id, 3, 3) == (3, 2, 1)
    assert resize(services.shrink, job_id, 0) == (2, 2, 0)


def test_a_finished_job_reopens_but_a_cancelled_one_does_not(bench, alice, resize):
    bench.node(cpus=2, says=STREAMS)
    job_id = alice.submit(workers={}, max_running=9)
    bench.run_to_the_end()
    assert resize(services.grow, job_id, 2) == (3, 2, 0)
    assert Job.objects.get(id=job_id).finished_at is None
    alice.rest("POST", f"/jobs/{job_id}/cancel")
    assert resize(services.grow, job_id, 4) == (3, 0, 0)
    assert resize(services.grow, job_id, 4) == (3, 0, 0)


def test_a_job_that_never_had_a_worker_ends_when_it_wants_none(bench, alice, resize):
    job_id = alice.submit(workers={}, task_count=3)
    assert resize(services.shrink, job_id, 0) == (1, 0, 0)
    assert Job.objects.get(id=job_id).finished_at


@pytest.mark.parametrize("kind", ["workers", "terminal"])
def test_it_waits_for_an_agent_that_can_stream_and_says_so(bench, alice, kind):
    old = bench.node("old")
    job_id = alice.submit(**{kind: {}})
    bench.settle()
    assert "warm workers or shells" in alice.rest("GET", f"/jobs/{job_id}/why").json()["summary"]
    new = bench.node("new", says=STREAMS)
    assert (old.jobs_running, new.jobs_running) == ([], [job_id])


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"workers": {}, "terminal": {}}, "terminal"),
        ({"workers": {}, "indices": "1-3"}, "indices"),
        ({"workers": {}, "max_running": 5000}, "max_running"),
        ({"workers": {}, "task_count": 3, "max_running": 2}, "task_count"),
        ({"workers": {"idle_s": 0}}, "idle_s"),
        ({"terminal": {}, "task_count": 2}, "task_count"),
        ({"terminal": {}, "retries": 1}, "retries"),
    ],
)
def test_what_cannot_go_with_them_is_refused_by_name(alice, fields, named):
    answer = alice.rest("POST", "/jobs", {"command": ["true"], **fields})
    assert answer.status_code == 422 and named in answer.json()["detail"]


@pytest.mark.parametrize("is_resting", [False, True])
def test_a_hold_outlasts_the_last_worker_and_a_resting_job_can_be_cancelled(bench, alice, resize, is_resting):
    bench.node(says=STREAMS)
    job_id = alice.submit(workers={})
    bench.run_to_the_end() if is_resting else bench.settle()
    alice.rest("POST", f"/jobs/{job_id}/hold")
    bench.run_to_the_end()
    bench.restart()
    bench.agents[next(iter(bench.agents))].heartbeat()
    assert resize(services.grow, job_id, 1) == (2, 0, 1) and Job.objects.get().state == "held"
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.run_to_the_end()
    assert Job.objects.get().state == "completed"
    alice.rest("POST", f"/jobs/{job_id}/cancel")
    bench.settle()
    assert resize(services.grow, job_id, 1) == (2, 0, 0) and Job.objects.get().state == "cancelled"


def test_a_job_that_has_had_more_workers_than_its_limit_can_be_run_again(bench, alice):
    bench.node(cpus=2, says=STREAMS)
    job_id = alice.submit(workers={}, max_running=2)
    bench.run_to_the_end()
    services.grow(job_id, 2)
    bench.run_to_the_end()
    shown = {
        name: value for name, value in alice.get(f"/submit?like={job_id}").context["form"].initial.items() if value
    }
    assert alice.post(f"/submit?like={job_id}", shown).status_code == 302
    assert [counts(each.id)[0] for each in Job.objects.order_by("id")] == [3, 2]
