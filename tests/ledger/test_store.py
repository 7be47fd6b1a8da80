import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.ledger import store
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
    monkeypatch.setattr(store, "_PAUSE_S", 0)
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
