"""Taking over a pool with many waiting jobs."""

import os
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from gridconsole.control import loading, state
from gridconsole.control.controller import Controller
from gridconsole.control.lease import Deposed, Tenure, free_leases_of_the_dead
from gridconsole.jobs import snapshot
from gridconsole.jobs.models import ROAMING, Job
from gridconsole.pools.models import Lease


def test_a_job_is_read_as_its_model_would_give_it_and_shares_its_request(alice, admin):
    asks = {"cpus": 2, "gpus": 1, "gpus_optional": True, "attributes": {"Desk": '"é"'}, "requirements": "Cpus > 1"}
    ids = [alice.submit(**asks), alice.submit(**asks), admin.submit(**asks), alice.submit(indices="1-9:4")]
    jobs = {job.id: job for job in loading.live_jobs(ids, (), 0.0)}
    for row in Job.objects.all():
        expected = snapshot.for_scheduler(row)
        assert (jobs[row.id].request, jobs[row.id].submitted_at) == (expected.request, expected.submitted_at)
    assert jobs[ids[0]].request is jobs[ids[1]].request
    assert [jobs[ids[3]].tasks.take()[0] for _ in range(3)] == [1, 5, 9]


def test_the_lease_is_renewed_while_a_long_queue_is_read(pool, alice, monkeypatch):
    def read_and_lose_the_lease(*arguments):
        Tenure.acquire(pool.id, "one")
        return read(*arguments)

    alice.submit(), alice.submit()
    tenure, read = Tenure.acquire(pool.id, "one"), loading.live_jobs
    monkeypatch.setattr(state, "_JOBS_BETWEEN_RENEWALS", 1)
    monkeypatch.setattr(loading, "live_jobs", read_and_lose_the_lease)
    with pytest.raises(Deposed):
        Controller(tenure, 0.0)


@pytest.mark.parametrize(
    ("holder", "is_freed"), [("here:99999999:a", True), ("here:{alive}:a", False), ("there:99999999:a", False)]
)
def test_a_new_control_does_not_wait_for_the_lease_of_one_that_died_on_its_machine(pool, holder, is_freed):
    Tenure.acquire(pool.id, holder.format(alive=os.getpid()))
    Lease.objects.update(expires_at=timezone.now() + timedelta(hours=1))
    free_leases_of_the_dead("here")
    assert bool(Tenure.acquire(pool.id, "here:1:b")) == is_freed


@pytest.mark.parametrize(
    ("index", "query"),
    [
        ("unfinished_jobs", lambda pool: pool.jobs.filter(finished_at=None).order_by()),
        ("unfinished_jobs", lambda pool: pool.jobs.filter(finished_at=None, state="queued").order_by("id")),
        ("unfinished_jobs", lambda pool: pool.jobs.filter(finished_at=None, state="held").order_by()),
        ("unfinished_jobs", lambda pool: pool.jobs.filter(finished_at=None, queued__gt=0).order_by("queue")),
        ("COVERING INDEX unfinished_tallies", lambda pool: pool.jobs.to_tally().order_by().values("queue", "parked")),
        ("failed_jobs", lambda pool: pool.jobs.filter(state="failed", finished_at__gt=pool.created_at).order_by()),
        ("roaming_jobs", lambda _: Job.objects.filter(ROAMING, finished_at=None).order_by().values("pool").distinct()),
    ],
)
def test_sqlite_does_not_go_through_a_pools_history(pool, index, query):
    """It has no statistics, so a new index can draw a query away from the one that was made for it."""
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL plans by its statistics")
    assert index in query(pool).explain()
