"""Place in line, likely times and deadlines, from the database as a real controller leaves it."""

import time
from datetime import UTC, datetime

import pytest

from gridconsole.jobs import estimates
from gridconsole.jobs.estimates import outlooks
from gridconsole.jobs.models import Attempt, Job

HOUR = 3600


def outlook(job_id):
    return outlooks([Job.objects.get(id=job_id)])[job_id]


def in_hours(moment):
    return moment and round((moment.timestamp() - time.time()) / HOUR, 1)


def times(job_id):
    found = outlook(job_id)
    return found.place, in_hours(found.starts_at), in_hours(found.finishes_at)


def deadline(hours):
    return datetime.fromtimestamp(time.time() + hours * HOUR, UTC).isoformat()


@pytest.fixture
def busy(bench, bob):
    """One core, taken for up to two hours."""
    agent = bench.node()
    job_id = bob.submit(time_limit_s=2 * HOUR)
    bench.settle()
    return agent, job_id


def test_jobs_are_timed_in_the_schedulers_order(bench, busy, alice, operator):
    long, short, never = alice.submit(time_limit_s=5 * HOUR), operator.submit(time_limit_s=HOUR), alice.submit(cpus=9)
    bench.settle()
    assert [times(each) for each in (busy[1], short, long)] == [(None, None, 2), (1, 2, 3), (2, 3, 8)]
    assert times(never) == (None, None, None)


def test_a_users_history_replaces_their_limit(bench, busy, alice, bob):
    busy[0].finish_all()
    bench.settle()
    ran = Attempt.objects.filter(job=busy[1])
    ran.update(started_at=datetime.fromtimestamp(ran.get().ended_at.timestamp() - HOUR / 2, UTC))
    job_id = bob.submit(time_limit_s=9 * HOUR, task_count=4)
    bench.settle()
    assert outlook(job_id).predicted_run_s == pytest.approx(HOUR / 2) and times(job_id) == (1, 0.5, 2)


def test_a_huge_array_is_timed_by_its_rate(bench, alice):
    bench.node(cpus=4)
    job_id = alice.submit(time_limit_s=36, task_count=10**6)
    bench.settle()
    assert times(job_id)[2] == pytest.approx(2500, rel=0.02)


def test_no_finish_is_made_up_for_a_job_with_no_limit_and_no_history(bench, busy, alice):
    job_id = alice.submit()
    bench.settle()
    assert times(job_id) == (1, 2, None) and outlook(job_id).is_rough


@pytest.mark.parametrize(
    ("asks", "warning"),
    [
        ({"time_limit_s": HOUR}, ""),
        ({"time_limit_s": 3 * HOUR}, "It is likely to miss its deadline, by about 1h"),
        ({}, "Its deadline may be at risk: nothing says how long it will take."),
        ({"cpus": 9}, "Its deadline may be at risk: no start is in sight."),
    ],
)
def test_a_deadline_at_risk_is_warned_of_at_submission_and_after(bench, busy, alice, asks, warning):
    made = alice.rest("POST", "/jobs", {"command": ["true"], "deadline": deadline(3.99), **asks}).json()
    bench.settle()
    found = outlook(made["id"]).deadline_warning
    assert found.startswith(warning) and bool(found) == bool(warning)
    assert any("deadline" in each for each in made["warnings"]) == bool(warning)


def test_rest_the_page_and_the_list_show_it(bench, busy, alice, bob):
    job_id = alice.submit(time_limit_s=HOUR, deadline=deadline(1))
    bench.settle()
    answer = bob.rest("GET", f"/jobs/{job_id}/estimate").json()
    assert (answer["place"], answer["line_length"], answer["predicted_run_s"]) == (1, 1, HOUR)
    assert in_hours(datetime.fromisoformat(answer["finishes_at"])) == 3
    page, listed = alice.get(f"/jobs/{job_id}").text, alice.get("/jobs").text
    assert "1st of 1" in page and "1st in line, likely to start in " in listed
    assert all("likely to miss its deadline" in each for each in (page, listed))


def test_an_array_that_would_take_millennia_has_no_date_for_its_end(bench, alice, bob, monkeypatch):
    def for_ever(*arguments):
        (found := forecast(*arguments)).estimates[job_id].finishes_at = time.time() + 1_000_000 * 72 * HOUR
        return found

    bench.node()
    job_id, forecast = alice.submit(task_count=9, time_limit_s=72 * HOUR, deadline=deadline(9)), estimates.forecast
    bench.settle()
    monkeypatch.setattr(estimates, "forecast", for_ever)  # How far a real replay gets depends on the machine.
    assert outlook(job_id).finishes_at is None and "likely to miss" in outlook(job_id).deadline_warning
    assert alice.get(f"/jobs/{job_id}").status_code == bob.get("/jobs?scope=all").status_code == 200
