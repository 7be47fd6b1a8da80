"""Sampling a real controller's pool."""

from datetime import timedelta

import pytest
from django.db.models import Sum

from gridconsole.protocol import Outcome
from gridconsole.reports import outcomes, samples, task_totals
from gridconsole.reports.latency import percentile
from gridconsole.reports.models import CountedJob, PoolSample
from gridconsole.reports.samples import take_samples
from gridconsole.reports.tally import NAMES_KEPT, moment
from tests.conftest import Person


def sample(bench, after_s=5):
    bench.now += after_s
    take_samples(moment(bench.now))
    return PoolSample.objects.last()


def totals():
    """Completed, failed and started."""
    sums = PoolSample.objects.aggregate(Sum("completed"), Sum("failed"))
    return *sums.values(), sum(sum(each.latencies.values()) for each in PoolSample.objects.all())


def test_each_outcome_is_counted_once_however_the_samples_fall(bench, alice):
    node = bench.node(cpus=2)
    sample(bench)
    alice.submit(task_count=6)
    bench.settle()
    bench.now += 2
    node.finish_all()
    bench.settle()
    assert sample(bench).completed == 2
    assert sample(bench, after_s=0).completed == 2  # A second beat.
    assert sample(bench).completed == 0
    bench.restart()
    node.heartbeat()
    bench.run_to_the_end()
    alice.submit(retries=2)  # It comes and goes between two samples.
    bench.run_to_the_end(Outcome.FAILED, 1)
    sample(bench, after_s=3600)
    sample(bench)
    assert totals() == (6, 3, 2)
    assert not CountedJob.objects.exists()


@pytest.mark.parametrize("pause_s", [5, 3600])
def test_a_retry_neither_hides_a_failure_nor_repeats_one(bench, alice, pause_s):
    node = bench.node(cpus=2)
    sample(bench)
    job_id = alice.submit(task_count=2)
    bench.settle()
    node.finish(node.commands_running[0])
    bench.run_to_the_end(Outcome.FAILED, 1)
    sample(bench)
    sample(bench, after_s=pause_s)
    node.heartbeat()
    alice.rest("POST", f"/jobs/{job_id}/retry")
    bench.run_to_the_end(Outcome.FAILED, 1)
    sample(bench)
    assert totals() == (1, 2, 1)


def test_a_result_that_arrives_late_is_counted(bench, alice):
    node = bench.node()
    sample(bench)
    alice.submit()
    bench.settle(start=False)
    node.start()
    node.finish_all()
    for _ in range(3):
        sample(bench, after_s=600)
    bench.settle()
    sample(bench)
    assert totals() == (1, 0, 1)


def test_what_ended_long_before_sampling_began_is_not_news(bench, alice):
    node = bench.node()
    alice.submit(task_count=3)
    bench.settle()
    node.finish_all()
    bench.settle()
    sample(bench, after_s=3600)
    assert totals() == (0, 0, 0)
    node.heartbeat()
    bench.run_to_the_end()
    sample(bench)
    assert totals() == (2, 0, 0)


def test_of_two_passes_that_overlap_only_one_commits(bench, alice, monkeypatch):
    bench.node()
    sample(bench)
    alice.submit()
    bench.run_to_the_end()

    def overtaken(horizon, now):
        news = outcomes.news_since(horizon, now)
        monkeypatch.undo()
        take_samples(now + timedelta(seconds=5))
        return news

    monkeypatch.setattr(samples, "news_since", overtaken)
    sample(bench)
    assert totals() == (1, 0, 1)


def test_a_flood_of_jobs_is_spread_over_passes(bench, alice, monkeypatch):
    monkeypatch.setattr(outcomes, "JOBS_PER_PASS", 2)
    bench.node(cpus=5)
    sample(bench)
    for _ in range(5):
        alice.submit()
    bench.run_to_the_end()
    assert [sample(bench, after_s=600).completed for _ in range(4)] == [2, 2, 1, 0]


def test_sampling_goes_on_after_the_clock_is_set_back(bench):
    sample(bench)
    sample(bench, after_s=-86400)
    assert PoolSample.objects.count() == 2


def test_start_latency_is_from_submission_to_the_first_start(bench, alice):
    node = bench.node()
    sample(bench)
    alice.submit()
    bench.settle(start=False)
    bench.now += 95
    node.start()
    bench.settle()
    assert percentile(sample(bench).latencies, 50) == pytest.approx(100, rel=0.15)


def test_only_the_largest_users_are_kept_by_name_and_held_work_is_not_waiting(bench, alice):
    for number in range(1, NAMES_KEPT + 4):
        Person(f"user{number}", "user").submit(task_count=number)
    alice.rest("POST", f"/jobs/{alice.submit(task_count=1000)}/hold")
    bench.settle()
    taken = sample(bench)
    assert sorted(taken.largest["waiting_by_user"].values()) == list(range(4, NAMES_KEPT + 4))
    assert taken.largest["waiting_by_queue"] == {"": taken.queued_tasks} == {"": sum(range(NAMES_KEPT + 4))}


def test_the_count_of_tasks_outlasts_samples_that_were_never_added_up(bench, pool, alice):
    bench.node()
    sample(bench)
    alice.submit(task_count=3)
    bench.run_to_the_end()
    sample(bench)
    sample(bench, after_s=2 * 3600)  # Control, which adds them up, has been down.
    assert task_totals.totals(pool) == (3, 0)
    samples.remove_old_samples(moment(bench.now))
    assert task_totals.totals(pool) == (3, 0)
