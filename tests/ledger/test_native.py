from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gridagent.runner import execution
from gridconsole.formats.accounting.records import Outcome
from gridconsole.jobs.models import Job
from gridconsole.ledger import copying, native, sources, store
from gridconsole.ledger.models import Bookmark, Source
from gridconsole.policy.models import PolicyVersion, Usage
from gridconsole.pools import requests, services
from gridconsole.protocol import Outcome as Ending

QUEUE = {"name": "normal", "default_time_s": 600, "units_per_core_hour": 2, "units_per_gpu_hour": 10}


def history(pool):
    copying.catch_up()
    return store.read([sources.of_pool(pool)], details=True)


def jobs(pool):
    return sorted(history(pool).jobs.records(), key=lambda each: (int(each.job), each.task))


def run_for(bench, seconds, *how, **fields):
    bench.now = max(bench.now, timezone.now().timestamp())
    bench.settle()
    bench.now += seconds
    for agent in bench.agents.values():
        agent.finish_all(*how, **fields)
        agent.heartbeat()
    bench.settle()


def cancelled(person, bench, **fields):
    job = person.submit(**fields)
    person.rest("POST", f"/jobs/{job}/cancel")
    bench.settle()
    return job


def test_a_job_on_two_nodes_has_all_that_it_held_and_what_the_pool_charged(bench, pool, alice, admin):
    assert admin.rest("PATCH", "/pools/default/policy", {"queues": [QUEUE]}).status_code == 200
    for name in ("a", "b"):
        bench.node(name, cpus=4, gpus=1)
    job = alice.submit(name="solve", nodes=2, cpus=3, gpus=1, memory_mb=100)
    run_for(bench, 4, cpu_s=9.5, peak_memory_mb=30)
    (got,) = jobs(pool)
    assert (got.job, got.task, got.outcome, got.exit_code) == (str(job), None, Outcome.COMPLETED, 0)
    assert (got.user, got.pool, got.queue, got.name) == ("alice", "default", "normal", "solve")
    assert (got.nodes, got.cpus, got.requested_cpus, got.gpus) == (2, 6, 6, 2)
    assert (got.memory_mb, got.peak_memory_mb, got.time_limit_s, got.took_default) == (200, 60, 600, True)
    assert (got.run_s, got.cpu_s, got.eligible) == (pytest.approx(4), 9.5, got.submitted)
    assert got.units == pytest.approx(Usage.objects.get().units) == pytest.approx(4 * 32 / 3600)


def test_whole_nodes_of_different_sizes_are_added_up(bench, pool, alice):
    bench.node("a", cpus=4), bench.node("b", cpus=6)
    alice.submit(nodes=2, exclusive=True, time_limit_s=60)
    run_for(bench, 2)
    assert [(each.cpus, each.requested_cpus, each.took_default) for each in jobs(pool)] == [(10, 2, False)]


def test_new_rates_apply_from_when_they_were_set(bench, pool, alice, admin):
    admin.rest("PATCH", "/pools/default/policy", {"queues": [QUEUE]})
    bench.node()
    alice.submit()
    run_for(bench, 4)
    dearer = {"queues": [QUEUE | {"units_per_core_hour": 20, "default_time_s": 5}]}
    changed_at = datetime.fromtimestamp(bench.now - 1, UTC)
    PolicyVersion.objects.create(pool=pool, number=2, document=dearer, created_at=changed_at)
    assert [(each.units, each.took_default) for each in jobs(pool)] == [(pytest.approx(26 / 3600, rel=1e-4), True)]


def test_an_unfinished_job_is_left_for_later(bench, pool, alice):
    bench.node()
    alice.submit(task_count=2)
    run_for(bench, 2)
    assert jobs(pool) == []
    run_for(bench, 2)
    assert [each.task for each in jobs(pool)] == [0, 1]


def test_lost_and_failed_attempts_fold_into_one_job(bench, pool, alice):
    bench.node()
    alice.submit(retries=1)
    for ending in (Ending.LOST, Ending.FAILED, Ending.COMPLETED):
        run_for(bench, 2, ending)
    assert [(each.outcome, each.attempts, round(each.run_s)) for each in jobs(pool)] == [(Outcome.COMPLETED, 3, 6)]
    assert list(history(pool).attempts.outcome) == [Outcome.NODE_FAIL, Outcome.FAILED, Outcome.COMPLETED]


def test_a_job_that_is_retried_after_it_was_copied_stays_one_job(bench, pool, alice):
    bench.node()
    job = alice.submit()
    run_for(bench, 2, Ending.FAILED, 1, reason=execution.time_limit_reason(2, 2))
    assert [each.outcome for each in jobs(pool)] == [Outcome.TIMEOUT]
    alice.rest("POST", f"/jobs/{job}/retry")
    run_for(bench, 3)
    assert [(each.outcome, each.attempts, round(each.run_s)) for each in jobs(pool)] == [(Outcome.COMPLETED, 2, 5)]


def test_a_retry_during_the_copy_is_not_taken_for_a_cancellation(bench, pool, alice, monkeypatch):
    agent, job = bench.node(), alice.submit()
    run_for(bench, 2, Ending.FAILED, 1)
    due = copying._due(None)
    agent.reboot()
    alice.rest("POST", f"/jobs/{job}/retry"), alice.rest("POST", f"/jobs/{job}/hold")
    bench.settle()
    monkeypatch.setattr(copying, "_due", lambda horizon: due)
    assert jobs(pool) == []


def test_tasks_that_were_cancelled_while_waiting_keep_any_earlier_run(bench, pool, alice):
    agent, job = bench.node(cpus=2), alice.submit(task_count=3, cpus=2)
    bench.settle()
    alice.rest("POST", f"/jobs/{job}/hold")
    bench.now += 2
    agent.finish_all(Ending.LOST)
    bench.settle()
    alice.rest("POST", f"/jobs/{job}/cancel")
    bench.settle()
    got = [(each.outcome, each.ran, each.cpus, each.started is None, each.units is None) for each in jobs(pool)]
    assert got == [(Outcome.CANCELLED, True, 2, False, False), *[(Outcome.CANCELLED, False, None, True, True)] * 2]


def test_a_job_is_eligible_once_what_it_waited_for_has_ended(bench, pool, alice):
    bench.node(cpus=2)
    alice.submit(after=[{"job": alice.submit()}])
    run_for(bench, 3), run_for(bench, 3)
    first, second = jobs(pool)
    assert second.eligible == pytest.approx(first.ended, abs=0.01) and second.eligible > second.submitted + 2


@pytest.mark.parametrize("was_copied", [True, False])
def test_what_a_job_used_before_it_moved_stays_with_that_pool(bench, pool, alice, was_copied):
    other = services.add_pool("test", requests.NewPool(name="other"))
    bench.node()
    job = alice.submit()
    run_for(bench, 2, Ending.FAILED, 1)
    moved_at = datetime.fromtimestamp(bench.now + 1, UTC)
    if was_copied:
        copying.catch_up()
    alice.rest("POST", f"/jobs/{job}/retry")
    run_for(bench, 3)
    Job.objects.update(pool=other, former_pools=["default"], moved_at=moved_at)
    assert [[(each.pool, round(each.run_s)) for each in jobs(at)] for at in (pool, other)] == [
        [("default", 2)],
        [("other", 3)],
    ]


def test_a_large_array_goes_in_parts_and_holds_up_no_small_job(bench, pool, alice, monkeypatch):
    monkeypatch.setattr(copying, "TASKS_PER_ROUND", 10)
    monkeypatch.setattr(copying, "_LONGEST_TURN_S", 0)
    cancelled(alice, bench, indices="5-19,1000-1009")
    cancelled(alice, bench)
    assert [len(jobs(pool)) for _ in range(4)] == [11, 16, 26, 26]
    assert [each.task for each in jobs(pool)] == [*range(5, 20), *range(1000, 1010), None]


def test_all_that_was_stored_before_is_caught_up_with_and_then_costs_no_write(bench, pool, alice, monkeypatch):
    monkeypatch.setattr(copying, "JOBS_PER_ROUND", 2)
    for _ in range(5):
        cancelled(alice, bench)
    Job.objects.update(finished_at=timezone.now() - timedelta(days=400))
    assert len(jobs(pool)) == 5
    copying.catch_up()
    with CaptureQueriesContext(connection) as queries:
        copying.catch_up()
    assert [each["sql"].split()[0] for each in queries] == ["SELECT", "SELECT"]
    assert timezone.now() - Bookmark.objects.get().horizon < 2 * copying.SETTLING


def test_a_late_commit_is_found_at_once_and_a_very_late_one_after_a_rewind(bench, pool, alice):
    cancelled(alice, bench)
    assert len(jobs(pool)) == 1
    for late_by in (copying.SETTLING / 2, timedelta(days=1)):
        Job.objects.filter(id=cancelled(alice, bench)).update(finished_at=F("finished_at") - late_by)
    assert len(jobs(pool)) == 2
    copying.rewind()
    assert len(jobs(pool)) == 3


def test_a_worker_that_dies_before_marking_doubles_nothing(bench, pool, alice, monkeypatch):
    cancelled(alice, bench, task_count=3)
    with monkeypatch.context() as patch:
        patch.setattr(copying, "_mark", lambda marks: None)
        copying.catch_up()
    assert (len(jobs(pool)), Source.objects.get().revision) == (3, 1)


def test_one_worker_copies_at_a_time(bench, pool, alice):
    cancelled(alice, bench)
    Bookmark.objects.create(id=1, taken_at=timezone.now())
    assert jobs(pool) == []
    Bookmark.objects.update(taken_at=timezone.now() - 2 * copying.PRESUMED_DEAD)
    assert len(jobs(pool)) == 1


def test_every_way_for_an_attempt_to_end_has_an_outcome():
    assert native._OUTCOMES.keys() == {*native.Attempt.State.values} - {"queued", "running"}
