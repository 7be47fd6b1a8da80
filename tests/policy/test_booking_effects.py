"""What a booking does to jobs, from the REST call through to the agent."""

from datetime import UTC, datetime

import pytest

from gridconsole.accounts.models import Project
from gridconsole.jobs.models import Attempt, Claim


@pytest.fixture
def agent(bench):
    return bench.node("g1", cpus=4, gpus=2)


@pytest.fixture
def book(agent, bench, operator, alice):
    """For a minute, and for Alice unless it is for a project."""

    def book(in_s=0, **fields):
        start = datetime.fromtimestamp(bench.now + in_s, UTC).isoformat()
        holder = {} if "project" in fields else {"user": "alice"}
        made = operator.rest("POST", "/bookings", {**holder, "starts_at": start, "duration_s": 60, **fields}).json()
        bench.now = max(bench.now, datetime.now(UTC).timestamp())
        agent.heartbeat()  # Or a long enough leap would take it offline.
        bench.settle()
        return made["id"]

    return book


@pytest.fixture
def running(agent, bench):
    def running(after_s=0):
        bench.pass_time(after_s, hearing_from=[agent])
        bench.settle()
        bench.check_books()
        return agent.jobs_running

    return running


@pytest.mark.parametrize("what", [{"nodes": ["g1"]}, {"gpus": ["g1:0", "g1:1"]}])
def test_others_run_until_it_starts_and_again_once_it_ends(book, running, bob, what):
    book(in_s=30, **what)
    other = bob.submit(gpus=1, retries=0)
    assert running() == [other]
    assert running(after_s=35) == [] and Attempt.objects.get(job=other).state == "evicted"
    assert running(after_s=60) == [other]


def test_the_holders_task_carries_on_past_the_end(book, running, alice, bob):
    book(nodes=["g1"])
    other, own = bob.submit(), alice.submit()
    assert running() == [own]
    assert running(after_s=65) == [other, own] and Attempt.objects.filter(job=own).count() == 1


def test_a_job_that_is_kept_off_is_told_by_which_booking(book, running, bob):
    booking, other = book(nodes=["g1"]), bob.submit()
    assert running() == []
    assert f"Booking {booking}, for alice" in bob.rest("GET", f"/jobs/{other}/why").json()["summary"]


def test_a_job_that_cannot_be_evicted_starts_only_if_it_will_end_first(book, running, bob):
    book(in_s=600, nodes=["g1"])
    bob.submit(rerunnable=False)
    bob.submit(rerunnable=False, time_limit_s=700)
    short = bob.submit(rerunnable=False, time_limit_s=500)
    assert running() == [short]


def test_a_task_that_cannot_be_evicted_finishes_but_is_not_followed(agent, book, running, bob):
    other = bob.submit(rerunnable=False, cpus=4, task_count=50)
    for _ in range(5):  # Tasks that prove short are sent ahead.
        assert running() == [other]
        agent.finish_all()
    assert running() == [other]
    book(nodes=["g1"])
    assert running() == [other]
    agent.finish_all()
    assert running() == []


def test_the_holder_takes_the_booked_gpu_and_others_the_rest(book, running, alice, bob):
    book(gpus=["g1:1"])
    own = alice.submit(gpus=1)
    assert running() == [own]
    other = bob.submit(gpus=1, task_count=2)
    assert running() == [own, other]
    assert dict(Claim.objects.values_list("job", "gpu_uuids")) == {own: "GPU-g1-1", other: "GPU-g1-0"}


@pytest.mark.parametrize(("rerunnable", "at_first"), [(True, 4), (False, 2)])
def test_a_booked_gpu_keeps_its_share_of_the_cores(book, running, alice, bob, rerunnable, at_first):
    book(gpus=["g1:0"])
    flood = bob.submit(task_count=20, rerunnable=rerunnable)
    assert running() == [flood] * at_first
    own = alice.submit(gpus=1, cpus=2)
    assert running() == [flood, flood, own]


def test_a_projects_booking_serves_only_jobs_submitted_under_it(book, running, alice):
    Project.objects.create(name="climate").members.add(alice.user)
    book(project="climate", nodes=["g1"])
    alice.submit()
    under_it = alice.submit(project="climate")
    assert running() == [under_it]


def test_booking_a_gpu_books_its_fixed_slot(book, running, admin, bob):
    groups = [{"name": "split", "slots": [{"count": 2, "cpus": 2, "gpus": 1}]}]
    assert admin.rest("PATCH", "/pools/default/policy", {"groups": groups}).status_code == 200
    book(gpus=["g1:0"])
    other = bob.submit(task_count=2)
    assert running() == [other] and Claim.objects.get().slot == 2


def test_it_outlasts_the_controller(book, running, bench, bob):
    book(in_s=30, nodes=["g1"])
    other = bob.submit()
    assert running() == [other]
    bench.now += 35
    bench.restart()
    assert running(after_s=2) == []
