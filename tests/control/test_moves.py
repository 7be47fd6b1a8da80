"""Jobs moving between pools, with a real controller for each."""

from datetime import timedelta

import pytest
from django.db.models import F

from gridconsole.control.lease import Deposed, Tenure
from gridconsole.jobs.models import Job
from gridconsole.jobs.overflow import move_waiting_jobs
from gridconsole.pools import requests, services
from gridconsole.pools.models import Intent, Lease
from gridconsole.protocol import Outcome
from tests.bench import Bench
from tests.control.leases import lasting_leases  # noqa: F401
from tests.jobs.test_pages import as_sent

pytestmark = pytest.mark.usefixtures("lasting_leases")


@pytest.fixture(autouse=True)
def _edits_do_not_wait(monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)


def new_bench(name):
    return Bench(services.add_pool("test", requests.NewPool(name=name)))


@pytest.fixture
def spare(pool):
    return new_bench("spare")


@pytest.fixture
def save(admin):
    def save(bench, **parts):
        response = admin.rest("PATCH", f"/pools/{bench.pool.name}/policy", parts)
        assert response.status_code == 200, response.json()
        bench.settle()

    return save


@pytest.fixture
def moving(bench, spare, alice, bob, save):
    """Alice's job is about to move from a full pool to one with an idle node."""
    save(bench, overflow_pool="spare")
    home = bench.node("home")
    bob.submit()
    bench.settle()
    job_id = alice.submit()
    bench.settle()
    away = spare.node("away")
    move_waiting_jobs()
    assert Intent.objects.get().action == "move"
    return job_id, home, away


def pool_of(job_id):
    return Job.objects.get(id=job_id).pool.name


def told(person, job_id):
    return [each["text"] for each in person.rest("GET", f"/jobs/{job_id}/timeline").json()["items"]]


def sweep(*benches):
    move_waiting_jobs()
    for each in (*benches, *benches):
        each.settle()


def age(seconds):
    earlier = timedelta(seconds=seconds)
    Job.objects.update(moved_at=F("moved_at") - earlier, submitted_at=F("submitted_at") - earlier)


def test_a_waiting_job_moves_and_runs_there_only(moving, bench, spare, alice):
    job_id, home, away = moving
    move_waiting_jobs()
    assert Intent.objects.count() == 1
    bench.run_to_the_end()
    spare.run_to_the_end()
    job = alice.rest("GET", f"/jobs/{job_id}").json()
    assert (job["state"], job["pool"], job["former_pools"]) == ("completed", "spare", ["default"])
    assert (home.started[job_id, 0], away.started[job_id, 0]) == (0, 1)
    assert "Moved by gridconsole: to pool spare, because pool default was full" in told(alice, job_id)
    assert not Intent.objects.exists()
    bench.check_books()


@pytest.mark.parametrize("when", ["before the step", "within its transaction", "after it"])
def test_it_runs_once_whenever_the_controllers_die(moving, bench, spare, monkeypatch, when):
    job_id, home, away = moving
    if when == "within its transaction":
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("gridconsole.pools.inbox.wake", lambda _: 1 / 0)
            bench.step()
        assert pool_of(job_id) == "default"
    elif when == "after it":
        bench.step()
    for each, agent in ((spare, away), (bench, home), (spare, away)):
        each.restart()
        agent.heartbeat()
        each.run_to_the_end()
    assert (home.started[job_id, 0], away.started[job_id, 0]) == (0, 1)
    bench.check_books()


def test_a_deposed_controller_moves_nothing(moving, bench):
    Tenure.acquire(bench.pool.id, "bench")
    with pytest.raises(Deposed):
        bench.step()
    assert pool_of(moving[0]) == "default"


def test_a_job_that_started_meanwhile_stays(moving, bench, spare):
    job_id, home, away = moving
    move = Intent.objects.get()
    Intent.objects.all().delete()
    home.finish_all()
    bench.settle(start=False)
    move.save()
    sweep(bench, spare)
    assert (pool_of(job_id), home.jobs_running, away.jobs_running) == ("default", [job_id], [])


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    ("method", "path", "body", "field", "value"),
    [
        ("POST", "/cancel", None, "state", "cancelled"),
        ("POST", "/hold", None, "state", "held"),
        ("PATCH", "", {"cpus": 9}, "cpus", 9),
    ],
)
def test_intents_follow_the_job(moving, bench, spare, alice, is_late, method, path, body, field, value):
    job_id, home, away = moving
    alice.rest(method, f"/jobs/{job_id}{path}", body)
    if is_late:  # The service read the job before the move, and commits after it.
        intent = Intent.objects.get(pool=bench.pool, id=Intent.objects.latest("id").id)
        Intent.objects.filter(id=intent.id).delete()
        bench.step()
        intent.save()
    bench.run_to_the_end()
    spare.settle()
    job = alice.rest("GET", f"/jobs/{job_id}").json()
    assert (job["pool"], job[field], job["pending_action"]) == ("spare", value, None)
    assert not (home.started[job_id, 0] or away.started)


def test_a_stale_move_does_not_follow_it(moving, bench, spare):
    move = Intent.objects.get()
    bench.step()
    move.save()
    bench.run_to_the_end()
    spare.settle()
    assert Job.objects.get(id=moving[0]).former_pools == ["default"] and not Intent.objects.exists()
    assert not moving[1].started[moving[0], 0]


def test_only_as_many_move_as_there_is_room_for_and_users_take_turns(bench, spare, alice, bob, save):
    save(bench, overflow_pool="spare")
    hers, his = [alice.submit() for _ in range(5)], bob.submit()
    bench.settle()
    away = spare.node("away", cpus=3)
    move_waiting_jobs()
    move_waiting_jobs()
    sweep(bench, spare)
    assert away.jobs_running == [*hers[:2], his] and spare.pool.jobs.count() == 3
    assert any("no working node" in text for text in told(bob, his))


def test_a_new_job_overflows_at_once_but_a_burst_does_not_all_follow(bench, spare, alice, save, monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.vacancy._JUST_ARRIVED", timedelta(hours=1))  # However slow the burst.
    save(bench, overflow_pool="spare")
    bench.node("home")
    spare.node("away", cpus=2)
    first = alice.submit()
    bench.settle()
    burst = [alice.submit() for _ in range(4)]
    assert list(map(pool_of, [first, *burst])) == ["default", "spare", "spare", "default", "default"]
    assert told(alice, burst[0])[1].endswith("was full")


def test_a_job_stays_while_its_own_pool_has_room_or_it_is_held_or_lists_only_that_pool(bench, spare, alice, save):
    save(bench, overflow_pool="spare", queues=[{"name": "one", "max_running_per_user": 1}])
    bench.node("home", cpus=2)
    jobs = [alice.submit(), alice.submit(), alice.submit(cpus=3), alice.submit(cpus=3, pools=["default"])]
    alice.rest("POST", f"/jobs/{jobs[2]}/hold")
    bench.settle()
    spare.node("away", cpus=8)
    sweep(bench, spare)
    assert set(map(pool_of, jobs)) == {"default"}


def test_a_pool_without_a_controller_has_no_room(bench, spare, alice, save):
    save(bench, overflow_pool="spare")
    spare.node("away")
    Lease.objects.filter(pool=spare.pool).update(expires_at=None)
    assert pool_of(alice.submit()) == "default"


def test_it_is_admitted_anew_and_stays_if_nothing_there_would_take_it(bench, spare, alice, save):
    save(bench, overflow_pool="spare", queues=[{"name": "cpu"}, {"name": "other"}])
    save(spare, queues=[{"name": "tiny", "max_time_s": 60}, {"name": "cpu", "max_time_s": 600}])
    jobs = [alice.submit(queue="cpu"), alice.submit(queue="other"), alice.submit(queue="cpu", time_limit_s=601)]
    bench.settle()
    spare.node("away", cpus=8)
    sweep(bench, spare)
    places = Job.objects.order_by("id").values_list("pool__name", "queue", "time_limit_s")
    assert list(places) == [("spare", "cpu", 600), ("spare", "tiny", 60), ("default", "cpu", 601)]
    assert any(text.endswith("Its time limit is that queue's, 1m") for text in told(alice, jobs[1]))
    again = as_sent(alice.get(f"/submit?like={jobs[1]}"))
    assert (again["pool"], again["queue"]) == ("default", "")


def test_no_more_move_than_the_other_pools_limits_would_let_run(bench, spare, alice, save):
    save(bench, overflow_pool="spare")
    save(spare, queues=[{"name": "guests", "max_running_per_user": 2}])
    for _ in range(5):
        alice.submit()
    bench.settle()
    spare.node("away", cpus=8)
    for _ in range(2):
        sweep(bench, spare)
        assert spare.pool.jobs.count() == 2


def test_a_job_on_several_nodes_moves_only_to_where_they_are_all_free(bench, spare, alice, save):
    save(bench, overflow_pool="spare")
    job_id = alice.submit(nodes=2, same="Rack")
    bench.settle()
    for name, rack, expected in (("a", "1", "default"), ("b", "2", "default"), ("c", "2", "spare")):
        spare.node(name, cpus=4, attributes={"Rack": rack})
        move_waiting_jobs()
        bench.settle()
        assert pool_of(job_id) == expected


def test_an_array_that_has_partly_run_moves_whole_once_none_of_it_runs(bench, spare, alice, save):
    save(bench, overflow_pool="spare")
    home, away = bench.node("home"), spare.node("away")
    job_id = alice.submit(task_count=3)
    bench.settle()
    sweep(bench, spare)
    assert pool_of(job_id) == "default"
    bench.pass_time(3, hearing_from=[home])
    alice.rest("POST", f"/jobs/{job_id}/hold")
    home.finish_all(Outcome.FAILED, 1)
    bench.settle()
    alice.rest("POST", f"/jobs/{job_id}/release")
    bench.pool.nodes.update(draining=True)
    bench.restart()
    bench.settle()
    sweep(bench, spare)
    spare.run_to_the_end()
    assert (sorted(home.started), sorted(away.started)) == ([(job_id, 0)], [(job_id, 1), (job_id, 2)])
    alice.rest("POST", f"/jobs/{job_id}/retry")
    spare.run_to_the_end()
    assert Job.objects.get().completed == 3
    bench.check_books()


def test_overflow_follows_a_chain_and_ends_at_a_cycle(bench, spare, alice, save):
    third = new_bench("third")
    for each, overflow in ((bench, "spare"), (spare, "third"), (third, "default")):
        save(each, overflow_pool=overflow)
    job_id = alice.submit()
    sweep(bench, spare, third)
    assert pool_of(job_id) == "default"
    agent = third.node("far")
    sweep(bench, spare, third)
    assert agent.jobs_running == [job_id]


def test_after_a_move_it_stays_a_while_and_then_may_return(moving, bench, spare):
    job_id, home, _ = moving
    bench.run_to_the_end()
    spare.pool.nodes.update(draining=True)
    spare.restart()
    spare.settle()
    sweep(spare, bench)
    assert pool_of(job_id) == "spare"
    age(31)
    sweep(spare, bench)
    assert home.jobs_running == [job_id] and Job.objects.get(id=job_id).former_pools == ["default", "spare"]


def test_a_list_means_the_first_with_room_or_else_the_first_that_works(bench, spare, alice):
    new_bench("empty")
    home, away = bench.node("home"), spare.node("away")
    jobs = []
    for _ in range(3):
        jobs.append(alice.submit(pools=["empty", "spare", "default"]))
        bench.settle()
        spare.settle()
    assert list(map(pool_of, jobs)) == ["spare", "default", "spare"]
    home.finish_all()
    bench.settle()
    age(31)
    sweep(spare, bench)
    assert (away.jobs_running, home.jobs_running) == (jobs[:1], jobs[2:])


def test_a_list_is_checked_and_survives_the_form(bench, spare, alice, save):
    save(bench, queues=[{"name": "small", "max_cpus": 1}])
    for body, words in (
        ({"pools": []}, "must not be empty"),
        ({"pools": ["spare", "nosuch"]}, "no pool named 'nosuch'"),
        ({"pools": ["spare"], "pool": "spare"}, "not both"),
        ({"pools": ["default", "spare"], "queue": "small", "cpus": 2}, "In default, cpus: queue small"),
    ):
        assert words in alice.rest("POST", "/jobs", {"command": ["true"], **body}).json()["fields"]["pools"]
    job_id = alice.submit(pools=["default", "spare"], cpus=2)
    assert told(alice, job_id) == ["Submitted by alice: pool spare was the first that would take it"]
    alice.post(f"/submit?like={job_id}", as_sent(alice.get(f"/submit?like={job_id}")))
    assert [job.pools for job in Job.objects.all()] == [["default", "spare"]] * 2
