"""What claims are charged, and what an allocation then does to jobs."""

from datetime import timedelta

import pytest
from django.db.models import Sum

from gridconsole.accounts.allocation import day_of
from gridconsole.accounts.models import Project
from gridconsole.control import store
from gridconsole.policy import allocations
from gridconsole.policy.models import PolicyVersion, Usage
from gridconsole.pools.models import Pool
from gridconsole.scheduler.fairshare import FairShare
from gridconsole.scheduler.policy import Policy
from tests.bench import Bench

A_UNIT_A_SECOND = {"queues": [{"name": "q", "units_per_core_hour": 3600, "units_per_gpu_hour": 36_000}]}


@pytest.fixture
def climate(admin, alice, bench):
    """Changes the project. In the queue `q`, a core costs a unit a second."""
    assert admin.rest("POST", "/projects", {"name": "climate", "members": ["alice"]}).status_code == 201
    PolicyVersion.objects.create(pool=bench.pool, number=1, document=A_UNIT_A_SECOND)
    bench.restart()

    def change(**fields):
        assert admin.rest("PATCH", "/projects/climate", fields).status_code == 200
        bench.settle()

    return change


def total(field, **where):
    return pytest.approx(Usage.objects.filter(**where).aggregate(total=Sum(field))["total"] or 0, abs=0.01)


def run_for(bench, agent, seconds):
    bench.settle()
    bench.pass_time(seconds, hearing_from=[agent])
    bench.settle()


def test_cores_and_gpus_are_charged_at_the_queues_rates(bench, climate, alice):
    agent = bench.node(cpus=4, gpus=1)
    alice.submit(project="climate", queue="q", cpus=2, gpus=1)
    run_for(bench, agent, 12)
    assert total("core_s") == 2 * 10  # It is charged as it runs.
    agent.finish_all()
    run_for(bench, agent, 20)
    where = {"user": alice.user, "project": "climate", "queue": "q", "pool": bench.pool}
    assert [total(field, **where) for field in ("core_s", "gpu_s", "units")] == [24, 12, 24 + 120]
    assert Project.objects.get().used_units == total("units")


def test_every_node_of_a_multi_node_task_is_charged(bench, alice):
    agents = [bench.node(name, cpus=2) for name in ("n1", "n2")]
    alice.submit(nodes=2, cpus=2)
    bench.settle()
    bench.pass_time(7, hearing_from=agents)
    bench.run_to_the_end()
    assert total("core_s") == 2 * 2 * 7


def test_a_whole_node_queue_charges_for_the_whole_node(bench, admin, alice):
    admin.rest("PATCH", "/pools/default/policy", {"queues": [{"name": "whole", "exclusive": True}]})
    agent = bench.node(cpus=8)
    alice.submit()
    run_for(bench, agent, 3)
    bench.run_to_the_end()
    assert total("core_s", queue="whole") == 8 * 3


@pytest.mark.parametrize("crash_after_s", [1, 5, 7, 11])
def test_a_crash_neither_drops_a_charge_nor_repeats_one(bench, alice, monkeypatch, crash_after_s):
    agent = bench.node()
    alice.submit()
    run_for(bench, agent, crash_after_s)
    write = store.write
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(store, "write", lambda *given, **named: (write(*given, **named), 1 / 0))
        bench.now += 5
        bench.step()
    bench.restart()
    run_for(bench, agent, 15 - crash_after_s)
    agent.finish_all()
    bench.settle()
    assert total("core_s") == 20


def test_after_an_outage_each_task_pays_only_for_as_long_as_it_ran(bench, alice, bob, operator):
    agent = bench.node(cpus=2)
    ended = alice.submit()
    bob.submit()
    bench.settle()
    dead = bench.node("dead")
    operator.submit()
    bench.settle()
    bench.pass_time(10, hearing_from=[agent, dead])
    bench.settle()
    bench.now += 100
    agent.finish(next(claim for claim in agent.running if agent.works[claim].job_id == ended))
    bench.uplink.clear()
    bench.now += 3000
    bench.restart()
    bench.pass_time(10)
    bench.pass_time(5, hearing_from=[agent])
    operator.rest("POST", "/nodes/n1/drain")
    bench.pass_time(65, hearing_from=[agent])
    agent.finish_all()
    bench.settle()
    assert [total("core_s", user=each.user) for each in (alice, bob, operator)] == [110, 3190, 10]


def test_usage_is_split_at_midnight_and_counts_from_the_allocations_first_day(bench, climate, alice):
    bench.now = (bench.now // 86400 + 1) * 86400 - 3
    agent = bench.node()
    alice.submit(project="climate", queue="q")
    run_for(bench, agent, 10)
    assert list(Usage.objects.order_by("day").values_list("units", flat=True)) == pytest.approx([3, 7])
    climate(allocation_units=100, allocation_starts_on=str(day_of(bench.now)))
    assert Project.objects.get().used_units == pytest.approx(7)


def test_stored_usage_fades_as_it_would_have_in_memory(bench, alice):
    PolicyVersion.objects.create(pool=bench.pool, number=1, document={"half_life_s": 20})
    bench.restart()
    agent, began = bench.node(), bench.now
    alice.submit()
    run_for(bench, agent, 60)
    policy = Policy(half_life_s=20)
    stored, live = FairShare(policy), FairShare(policy)
    for usage in allocations.recent_usage(bench.pool.id, bench.now, 20):
        stored.charge(*usage)
    for second in range(5, 61, 5):
        live.charge(alice.user.id, None, 5 / 3600, began + second)
    units = [each.standing(alice.user.id, None, bench.now + 20, 1).units for each in (stored, live)]
    assert units[0] == pytest.approx(units[1], rel=1e-4)
    assert list(allocations.recent_usage(bench.pool.id, bench.now + 1000, 20)) == []


def test_an_exhausted_allocation_holds_new_work_until_it_is_topped_up(bench, climate, alice):
    climate(allocation_units=3)
    agent = bench.node()
    job = alice.submit(project="climate", queue="q", task_count=2)
    run_for(bench, agent, 4)
    assert agent.jobs_running == [job]
    agent.finish_all()
    bench.settle()
    sentence = "Project climate has used all 3 service units of its allocation."
    assert agent.jobs_running == [] and allocations.holding(bench.now) == {"climate": sentence}
    assert sentence in alice.rest("GET", f"/jobs/{job}/why").json()["summary"]
    bench.restart()
    run_for(bench, agent, 1)
    assert agent.jobs_running == []
    climate(allocation_units=1000)
    assert agent.jobs_running == [job] and allocations.holding(bench.now) == {}


def test_short_tasks_that_were_sent_ahead_are_held_too(bench, climate, alice):
    climate(allocation_units=1)
    agent = bench.node()
    alice.submit(project="climate", queue="q", task_count=1000)
    bench.settle()
    for _ in range(100):
        bench.now += 0.02
        agent.finish_all()
        bench.settle()
    bench.check_books()
    assert (agent.jobs_running, agent.waiting) == ([], 0) and 1 <= Project.objects.get().used_units < 1.1


def test_work_runs_only_between_the_allocations_dates(bench, climate, alice):
    tomorrow = str(day_of(bench.now) + timedelta(days=1))
    climate(allocation_units=10**9, allocation_starts_on=tomorrow, allocation_ends_on=tomorrow)
    agent = bench.node()
    job = alice.submit(project="climate", queue="q", task_count=2)
    seen = []
    for _ in range(3):
        run_for(bench, agent, 1)
        seen.append((agent.jobs_running, list(allocations.holding(bench.now).values())))
        bench.now += 86400
        agent.finish_all()
    assert seen == [
        ([], [f"The allocation of project climate does not start until {tomorrow}."]),
        ([job], []),
        ([], [f"The allocation of project climate ended on {tomorrow}."]),
    ]


def test_one_pool_learns_that_another_has_used_the_allocation_up(bench, climate, admin, alice):
    climate(allocation_units=5)
    admin.rest("POST", "/pools", {"name": "other"})
    other = Bench(Pool.objects.get(name="other"))
    here, there = bench.node(), other.node("n2")
    alice.submit(project="climate", queue="q")
    run_for(bench, here, 11)
    run_for(other, there, 6)
    alice.submit(project="climate", pool="other")
    own = alice.submit(pool="other")
    other.settle()
    assert there.jobs_running == [own] and here.jobs_running
