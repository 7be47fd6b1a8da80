"""What the controller does with jobs while every message arrives."""

import pytest

from gridconsole.control import intents
from gridconsole.jobs.models import Attempt, Job, TaskRange
from gridconsole.pools.models import Intent
from gridconsole.protocol import Outcome


def state(job_id):
    job = Job.objects.get(id=job_id)
    return job.state, {name: count for name, count in job.counts.items() if count}


def sent_ahead(bench, agent, person, **fields):
    """A job whose tasks have proved short, with one running and many behind it."""
    job_id = person.submit(task_count=1000, **fields)
    bench.settle()
    agent.finish_all()
    bench.settle()
    assert agent.waiting > 10
    return job_id


def test_an_attempt_is_committed_before_it_is_sent_and_queued_until_it_starts(bench, alice):
    agent, job_id = bench.node(), alice.submit()
    bench.step()
    assert Attempt.objects.get().state == "queued" and not agent.waiting
    assert state(job_id) == ("queued", {"queued": 1})
    bench.settle()
    assert state(job_id) == ("running", {"running": 1})
    bench.run_to_the_end()
    assert state(job_id) == ("completed", {"completed": 1})
    assert not agent.results and not Intent.objects.exists()


def test_ten_million_tasks_are_one_row_and_cancel_as_one(bench, alice):
    bench.node(cpus=2)
    job_id = alice.submit(task_count=10_000_000)
    bench.settle()
    assert alice.rest("POST", f"/jobs/{job_id}/cancel").json()["pending_action"] == "cancel"
    bench.settle()
    assert state(job_id) == ("cancelled", {"cancelled": 10_000_000})
    assert (TaskRange.objects.count(), Attempt.objects.count()) == (1, 2)
    assert alice.rest("GET", f"/jobs/{job_id}").json()["pending_action"] is None
    assert alice.rest("GET", f"/jobs/{job_id}/tasks/9999999").json()["state"] == "cancelled"


def test_retries_count_extra_attempts_and_retry_restores_them(bench, alice):
    bench.node()
    job_id = alice.submit(retries=2)
    bench.run_to_the_end(Outcome.FAILED, 1)
    assert state(job_id) == ("failed", {"failed": 1}) and Attempt.objects.count() == 3
    alice.rest("POST", f"/jobs/{job_id}/retry")
    bench.run_to_the_end(Outcome.FAILED, 1)
    assert list(Attempt.objects.order_by("id").values_list("number", flat=True)) == [1, 2, 3, 4, 5, 6]


def test_a_large_retry_takes_each_failed_task_once_across_a_restart(bench, alice, monkeypatch):
    monkeypatch.setattr(intents, "_RETRIES_PER_STEP", 3)
    agent, job_id = bench.node(), alice.submit(task_count=10)
    bench.run_to_the_end(Outcome.FAILED, 1)
    alice.rest("POST", f"/jobs/{job_id}/retry")
    bench.step()
    bench.restart()
    agent.heartbeat()
    bench.run_to_the_end(Outcome.FAILED, 1)
    assert set(agent.started.values()) == {2} and not Intent.objects.exists()


def test_tasks_sent_ahead_show_as_queued_and_count_as_one_claim(bench, alice):
    agent = bench.node(cpus=4)
    job_id = sent_ahead(bench, agent, alice, max_running=1)
    assert state(job_id) == ("running", {"queued": 998, "running": 1, "completed": 1})
    assert alice.rest("GET", f"/jobs/{job_id}/tasks/2").json() | {"index": 2} == {
        "index": 2,
        "state": "queued",
        "exit_code": None,
        "node": None,
        "reason": "",
        "attempts": [],
    }


@pytest.mark.parametrize("cause", ["hold", "drain", "priority", "other user", "stall", "slowdown", "edit"])
def test_tasks_sent_ahead_come_back_at_no_cost(bench, alice, bob, operator, cause):
    agent = bench.node()
    job_id = sent_ahead(bench, agent, alice)
    {
        "hold": lambda: alice.rest("POST", f"/jobs/{job_id}/hold"),
        "drain": lambda: operator.rest("POST", "/nodes/n1/drain"),
        "priority": lambda: alice.submit(priority=1),
        "other user": bob.submit,
        "stall": lambda: bench.pass_time(2, [agent]),
        "slowdown": lambda: bench.pass_time(0.5, [agent]),
        "edit": lambda: Intent.objects.create(pool=bench.pool, action="edit", job_id=job_id, details={"retries": 1}),
    }[cause]()
    while cause == "other user" and agent.jobs_running == [job_id]:  # An equal gets the claim once its turn is up.
        bench.now += 0.003
        agent.finish_all()
        bench.settle()
    if cause in ("priority", "slowdown"):
        agent.finish_all()
    bench.settle()
    assert agent.waiting <= 2 and Job.objects.get(id=job_id).completed < 400
    assert list(TaskRange.objects.filter(job=job_id).values_list("stop", "attempts", "losses")) == [(1000, 0, 0)]
    bench.check_books()


def test_a_job_that_is_not_rerunnable_is_never_sent_ahead(bench, alice):
    agent = bench.node()
    alice.submit(task_count=5, rerunnable=False)
    for _ in range(5):
        bench.settle()
        assert (len(agent.running), agent.waiting) == (1, 0)
        agent.finish_all()


def test_a_hold_lets_running_tasks_finish_and_outlasts_a_restart(bench, alice):
    agent, job_id = bench.node(), alice.submit(task_count=2)
    bench.settle()
    alice.rest("POST", f"/jobs/{job_id}/hold")
    bench.run_to_the_end()
    bench.restart()
    agent.heartbeat()
    bench.settle()
    assert state(job_id) == ("held", {"queued": 1, "completed": 1})
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.run_to_the_end()
    assert state(job_id) == ("completed", {"completed": 2})


def test_an_edit_reaches_the_very_next_start(bench, alice):
    agent, job_id = bench.node(), alice.submit(cpus=8)
    bench.settle()
    Intent.objects.create(pool=bench.pool, action="edit", job_id=job_id, details={"cpus": 1, "command": ["new"]})
    bench.settle()
    assert [(work.command, work.cpus) for work in agent.works.values()] == [(["new"], 1)]


def test_the_consoles_own_account_runs_only_admins_jobs_until_it_is_opened(bench, alice, admin):
    agent = bench.node(cpus=4, shared_account="grid", is_console_host=True)
    users_job, admins_job = alice.submit(), admin.submit()
    bench.settle()
    assert agent.jobs_running == [admins_job]
    admin.rest("PATCH", "/nodes/n1", {"open_to_all": True})
    bench.settle()
    assert agent.jobs_running == [users_job, admins_job]


def test_a_new_role_reaches_jobs_that_already_wait(bench, alice, admin):
    agent, job_id = bench.node(shared_account="grid", is_console_host=True), alice.submit()
    bench.settle()
    admin.rest("PATCH", "/users/alice", {"role": "admin"})
    bench.settle()
    assert agent.jobs_running == [job_id]


@pytest.mark.parametrize(
    ("mapped", "by_name", "expected"),
    [("", False, ("", False)), ("", True, ("alice", False)), ("al", True, ("al", True))],
)
def test_the_node_is_told_whose_account_to_use(bench, alice, admin, mapped, by_name, expected):
    admin.rest("PATCH", "/users/alice", {"unix_account": mapped})
    admin.rest("PATCH", "/settings", {"map_by_same_name": by_name})
    agent = bench.node()
    alice.submit()
    bench.settle()
    assert [(work.account.unix_name, work.account.unix_name_required) for work in agent.works.values()] == [expected]


def test_an_idle_step_reads_only_the_inbox_however_many_jobs_wait(bench, alice, django_assert_num_queries):
    bench.node()
    for _ in range(30):
        alice.submit()
    bench.settle()
    bench.now += 0.5
    with django_assert_num_queries(1):
        bench.step()
