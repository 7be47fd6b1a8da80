"""Who goes first."""

from collections import Counter

from gridconsole.scheduler.serving import GRACE_S
from tests.scheduler.floor import A100, T4, Floor, job, node


def test_priority_then_age_orders_one_users_jobs():
    assert Floor([node()]).starts(job(1), job(2, priority=5), job(3)) == [2, 1, 3]


def test_priority_then_age_holds_across_jobs_that_ask_for_different_things():
    jobs = job(1, memory_mb=100), job(2, priority=5, memory_mb=200), job(3), job(4, memory_mb=100)
    assert Floor([node()]).starts(*jobs) == [2, 1, 3, 4]


def test_priority_gains_nothing_against_another_user():
    assert Counter(Floor([node()]).starts(job(1, 100, priority=1000), job(2, 100, owner=2))) == {1: 2, 2: 2}


def test_an_array_spreads_over_the_nodes():
    assert Counter(claim.node.id for claim in Floor([node(1), node(2)]).plan(job(1, 4))) == {1: 2, 2: 2}


def test_a_job_that_fits_nowhere_blocks_nobody():
    jobs = job(1, cpus=64), job(2, requirements="false"), job(3)
    assert Floor([node()]).starts(*jobs, at=10 * GRACE_S) == [3]


def test_small_jobs_overtake_a_wide_one_only_for_a_while():
    floor = Floor([node(cpus=2)])
    first, second = floor.plan(job(1, 4))
    floor.end(first)
    [third] = floor.plan(job(2, owner=2, cpus=2, time_limit_s=10), at=1)
    floor.end(second)
    assert floor.plan(at=GRACE_S) == []
    floor.end(third)
    assert floor.starts() == [2]


def test_a_job_that_waits_only_for_a_gpu_leaves_the_spare_cores_to_others():
    floor = Floor([node(cpus=8, gpus=[A100])])
    floor.plan(job(1, gpus=1), job(2, owner=2, gpus=1, cpus=2))
    assert floor.starts(job(3, 100), at=10 * GRACE_S) == [3] * 6


def test_a_gpu_is_not_kept_for_a_job_that_could_not_use_it():
    floor = Floor([node(cpus=16, gpus=[A100, T4])])
    floor.plan(job(1, owner=3, gpus=1, gpu_model="a100"))
    floor.plan(job(2, gpus=1, gpu_model="a100"))
    assert floor.starts(job(3, owner=2, gpus=1, gpu_model="t4"), at=100) == [3]


def test_a_wide_job_does_not_starve_behind_one_that_waits_for_a_gpu():
    floor = Floor([node(1, cpus=2, gpus=[A100]), node(2, cpus=8)])
    floor.plan(job(1, owner=3, gpus=1, cpus=2))
    floor.plan(job(2, gpus=1))
    small = floor.plan(job(3, 1000, owner=3))
    floor.add(wide := job(4, owner=2, cpus=8))
    for claim in small:
        floor.end(claim)
        floor.plan(at=100)
    assert wide.claims == 1
