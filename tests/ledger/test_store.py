import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.ledger import store, walking
from gridconsole.ledger.folding import fold
from gridconsole.ledger.merging import merged
from gridconsole.ledger.models import Source
from gridconsole.ledger.table import Table

DONE = Record("7", None, Outcome.COMPLETED, True, 100.0, None, 160.0, 260.0, 100.0, cpus=4, user="ann", name="x")
WAITING = Record("7", outcome=Outcome.PENDING, ran=False, submitted=100.0, user="ann")
RUNNING = replace(DONE, outcome=Outcome.RUNNING, ended=None, run_s=30.0, cpu_s=9.0)


@pytest.fixture
def source(db, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT_ROWS", 16)
    return Source.objects.create(dataset="site")


def jobs_in(*records):
    return list(fold(merged(Table.of(records))).jobs.records())


@given(st.permutations([DONE, WAITING, WAITING, RUNNING, DONE]))
@settings(max_examples=40)
def test_the_most_advanced_report_of_an_attempt_counts_in_any_order(reports):
    assert jobs_in(*reports) == [DONE]


def test_a_dump_with_fewer_columns_forgets_nothing():
    assert jobs_in(DONE, replace(DONE, cpus=None, user="", gpus=1)) == [replace(DONE, gpus=1)]


def test_a_requeued_job_is_one_job_with_the_sum_of_its_runs():
    first = replace(DONE, outcome=Outcome.REQUEUED)
    second = replace(DONE, submitted=261.0, started=400.0, ended=450.0, run_s=50.0)
    assert jobs_in(second, first) == [replace(DONE, ended=450.0, run_s=150.0, attempts=2)]


@pytest.mark.parametrize(("outcome", "later_s"), [(Outcome.COMPLETED, 200), (Outcome.NODE_FAIL, 86400)])
def test_a_reused_id_is_another_job(outcome, later_s):
    again = replace(DONE, submitted=100.0 + later_s, started=160.0 + later_s, ended=260.0 + later_s)
    assert len(jobs_in(replace(DONE, outcome=outcome), again)) == 2


def test_overlapping_batches_in_any_order_store_each_attempt_once(source):
    chance = random.Random(1)
    records = [replace(DONE, job=str(n // 40), task=n, submitted=float(n // 40)) for n in range(200)]
    added = sum(store.add(source, chance.sample(records, 70)) for _ in range(6)) + store.add(source, records)
    source.refresh_from_db()
    assert (added, store.add(source, records)) == (200, 0)
    assert Source.objects.get().revision == source.revision
    assert list(store.read([source], details=True).jobs.records()) == records
    assert max(source.segments.values_list("count", flat=True)) <= 16


def test_reading_a_period_passes_over_the_rest(source):
    days = [replace(DONE, job=str(n), submitted=n * 86400.0, started=n * 86400.0, ended=None) for n in range(200)]
    store.add(source, days)
    found = store.read([source], 100 * 86400, 110 * 86400).jobs.submitted / 86400
    assert np.isin(np.arange(100, 110), found).all() and len(found) < 50


def test_an_empty_source_has_no_jobs(source):
    assert (len(store.read([source]).jobs), store.span([source]), store.add(source, [])) == (0, None, 0)


def test_a_job_cancelled_after_a_requeue_keeps_what_it_held():
    waited = Record("7", None, Outcome.CANCELLED, False, 261.0, ended=300.0, user="ann")
    (job,) = jobs_in(replace(DONE, outcome=Outcome.REQUEUED), waited)
    assert (job.outcome, job.ran, job.cpus, job.run_s, job.attempts) == (Outcome.CANCELLED, True, 4, 100, 1)


def test_a_failure_to_start_does_not_outlast_the_run_after_it():
    unstarted = Record("7", None, Outcome.FAILED, False, 100.0, ended=120.0, user="ann")
    assert jobs_in(DONE, unstarted) == [DONE]


def test_a_job_last_seen_running_and_since_requeued_is_one_job():
    again = replace(DONE, submitted=50_000.0, started=50_100.0, ended=50_200.0)
    assert [job.outcome for job in jobs_in(replace(RUNNING, time_limit_s=86400), again)] == [Outcome.COMPLETED]


def test_fractions_come_back_as_they_were_written():
    assert jobs_in(replace(DONE, gpu_busy=0.3, cpu_s=12.345))[0] == replace(DONE, gpu_busy=0.3, cpu_s=12.345)


def test_a_tally_counts_jobs_rather_than_attempts_and_can_undo_their_storing(source):
    def refuse(jobs, new):
        raise LookupError

    told, again = [], replace(DONE, submitted=261.0, started=400.0)
    with pytest.raises(LookupError):
        store.add(source, [DONE], refuse)
    for records in ([replace(DONE, outcome=Outcome.REQUEUED), again], [again, replace(DONE, job="8")]):
        store.add(source, records, lambda *counts: told.append(counts))
    assert told == [(1, 1), (2, 1)]


def requeues(seed):
    chance, outcomes = random.Random(seed), (Outcome.COMPLETED, Outcome.REQUEUED)
    for at in range(0, 60_000, 300):
        times = {"submitted": float(at), "started": at + 10.0, "ended": at + chance.choice([20.0, 9000.0])}
        yield replace(DONE, job=str(chance.randrange(60)), outcome=chance.choice(outcomes), **times)


@pytest.mark.parametrize("seed", range(3))
def test_walking_gives_the_jobs_that_reading_does_in_order_of_submission(source, seed):
    store.add(source, list(requeues(seed)))
    walked = [job for table in walking.jobs(source, details=True) for job in table.records()]
    read = store.read([source], details=True).jobs.records()
    assert walked == sorted(read, key=lambda job: job.submitted) and len(walked) < 190
    assert walking.count_jobs(source, lambda: None) == len(walked)


def test_walking_neither_repeats_nor_skips_what_is_rewritten_meanwhile(source):
    records = [replace(DONE, job=str(n), submitted=float(n)) for n in range(120)]
    store.add(source, records[::3])
    walk = walking.attempts(source)
    first = next(walk).submitted.tolist()
    store.add(source, records)
    assert [at for table in walk for at in table.submitted] == list(range(int(first[-1]) + 1, 120))


def test_a_windows_exit_code_keeps_all_its_digits(source):
    crashed = replace(DONE, outcome=Outcome.FAILED, exit_code=0x40010004)  # It was ended at a sign-out.
    store.add(source, [crashed])
    assert list(store.read([source], details=True).jobs.records()) == [crashed]
