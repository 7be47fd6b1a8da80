"""Reservation rules, lending and bookings."""

from collections import Counter

import pytest

from gridconsole.scheduler.terms import CLEARANCE_S
from tests.scheduler.floor import A100, GIB, TWO_GPU_SLOTS_AND_TWO_PLAIN, Floor, booking, job, node, rule


def gpu_floor(**how):
    return Floor([node(cpus=12, memory_mb=48 * GIB, gpus=[A100, A100])], rules=[rule(**how)])


def test_without_a_rule_a_flood_starves_the_gpus():
    floor = Floor([node(cpus=12, gpus=[A100, A100])])
    floor.plan(job(1, 1000))
    assert floor.starts(job(2, owner=2, gpus=1)) == []


def test_a_flood_leaves_each_free_gpu_its_cores():
    floor = gpu_floor(cpus=4)
    assert len(floor.plan(job(1, 1000))) == 4
    assert floor.starts(job(2, 9, owner=2, gpus=1, cpus=4)) == [2, 2]


def test_a_flood_leaves_each_free_gpu_its_memory():
    floor = gpu_floor(cpus=1, memory_mb=16 * GIB)
    assert len(floor.plan(job(1, 1000, memory_mb=8 * GIB))) == 2
    assert floor.starts(job(2, 9, owner=2, gpus=1, memory_mb=16 * GIB)) == [2, 2]


def test_what_a_gpu_job_leaves_of_its_reserve_is_free_for_others():
    floor = gpu_floor(cpus=4)
    floor.plan(job(1, 1000))
    assert floor.starts(job(2, owner=2, gpus=1)) == [2, 1, 1, 1]


def test_one_gpu_job_cannot_take_the_reserve_of_another_gpu():
    floor = gpu_floor(cpus=4)
    assert floor.starts(job(1, gpus=1, cpus=9), job(2, gpus=1, cpus=8)) == [2]


def test_a_rule_keeps_only_on_its_nodes_and_only_for_its_jobs():
    nodes = [node(1, gpus=[A100]), node(2, gpus=[A100])]
    floor = Floor(nodes, rules=[rule(nodes='Machine == "n1"', jobs='Owner == "bob"')])
    assert [claim.node.name for claim in floor.plan(job(1, 9, gpus=1))] == ["n2"]
    assert [claim.node.name for claim in floor.plan(job(2, owner=2, gpus=1))] == ["n1"]


def test_lent_cores_come_back_for_a_gpu_job_and_no_more_than_it_needs():
    floor = gpu_floor(cpus=4, lend=True)
    flood = floor.plan(job(1, 1000))
    assert Counter(claim.borrowed for claim in flood) == {False: 4, True: 8}
    assert floor.plan(job(2, owner=2, gpus=1, cpus=3)) == []
    assert len(floor.evicted) == 3 and all(claim.borrowed and "job 2" in claim.eviction for claim in floor.evicted)
    assert floor.plan() == [] and len(floor.evicted) == 3
    floor.end(floor.evicted[0])
    assert floor.plan() == [], "what has been cleared is not lent again"
    floor.clear_evicted()
    assert floor.starts() == [2]


def test_the_newest_borrower_is_evicted():
    floor = Floor([node(cpus=2, gpus=[A100])], rules=[rule(cpus=2, lend=True)])
    floor.plan(job(1), at=1)
    floor.plan(job(2), at=2)
    floor.plan(job(3, gpus=1))
    assert [claim.job.id for claim in floor.evicted] == [2]


def test_nobody_is_evicted_while_another_node_has_room():
    floor = Floor([node(1, gpus=[A100]), node(2, gpus=[A100])], rules=[rule(lend=True)])
    floor.plan(job(1, 4, requirements='Machine == "n1"'))
    assert floor.starts(job(2, gpus=1, cpus=4)) == [2] and not floor.evicted


def test_nobody_is_evicted_for_a_job_that_would_still_not_fit():
    floor = gpu_floor(cpus=2, lend=True)
    floor.plan(job(1, 1000))
    assert floor.plan(job(2, owner=2, gpus=1, cpus=6)) == [] and not floor.evicted


def test_unreserved_cores_are_used_before_any_are_borrowed():
    floor = Floor([node(1, gpus=[A100]), node(2, 6, gpus=[A100])], rules=[rule(lend=True)])
    assert [(claim.node.name, claim.borrowed) for claim in floor.plan(job(1, 2))] == [("n2", False)] * 2


def test_a_job_that_cannot_be_rerun_never_borrows():
    assert len(gpu_floor(cpus=4, lend=True).plan(job(1, 1000, rerunnable=False))) == 4


@pytest.mark.parametrize("lend", [False, True])
def test_a_rule_keeps_a_fixed_gpu_slot_whole(lend):
    floor = Floor([node(gpus=[A100, A100])], groups=[TWO_GPU_SLOTS_AND_TWO_PLAIN], rules=[rule(cpus=1, lend=lend)])
    assert len(floor.plan(job(1, 100))) == (4 if lend else 2)
    started = floor.starts(job(2, owner=2, gpus=1))
    assert len(floor.evicted) == lend
    floor.clear_evicted()
    assert started + floor.starts() == [2]


def test_a_booked_node_is_cleared_for_its_holder_and_opens_again_afterwards():
    floor = Floor([node(cpus=2)], bookings=[booking({1: None})])
    assert floor.starts(job(1, 100), at=99) == [1, 1]
    assert floor.plan(at=100) == [] and len(floor.evicted) == 2
    floor.clear_evicted()
    assert floor.starts(job(2, owner=2), at=199) == [2]
    assert floor.starts(at=200) == [1]


def test_a_project_holds_a_booking():
    floor = Floor([node()], bookings=[booking({1: None}, project="vision")])
    assert floor.starts(job(1), job(2, project="vision"), job(3, owner=2, project="speech"), at=100) == [2]


def test_a_job_that_cannot_be_evicted_starts_before_a_booking_only_if_it_ends_first():
    floor = Floor([node()], bookings=[booking({1: None})])
    limits = {1: None, 2: 41, 3: 40}
    jobs = [job(number, rerunnable=False, time_limit_s=limit) for number, limit in limits.items()]
    assert floor.starts(*jobs, at=100 - 40 - CLEARANCE_S) == [3]


def test_a_time_limit_that_was_short_enough_earlier_is_not_later():
    floor = Floor([node(cpus=1)], bookings=[booking({1: None})])
    [first] = floor.plan(job(1, 2, rerunnable=False, time_limit_s=30), at=5)
    floor.end(first)
    assert floor.plan(at=15) == []


def test_a_booked_gpu_is_its_holders_and_so_are_cores_to_drive_it():
    floor = Floor([node(cpus=4, gpus=[A100, A100])], bookings=[booking({1: ["GPU-1-0"]})])
    assert [claim.gpus for claim in floor.plan(job(1, 9, gpus=1), job(2, 9), at=100)] == [("GPU-1-1",), (), (), ()]
    floor.plan(job(3, owner=2, gpus=1, cpus=2))
    floor.clear_evicted()
    assert [(claim.job.id, claim.gpus) for claim in floor.plan()] == [(3, ("GPU-1-0",))]


def test_jobs_that_cannot_be_evicted_leave_a_coming_booking_its_cores():
    floor = Floor([node(cpus=4, gpus=[A100, A100])], bookings=[booking({1: ["GPU-1-0"]})])
    assert floor.starts(flood := job(1, 9, rerunnable=False)) == [1, 1]
    assert "booking 7" in floor.why(flood).summary
    assert floor.starts(job(2, 9, rerunnable=False, time_limit_s=20)) == [2, 2]


def test_a_holder_takes_its_cores_back_from_a_job_on_another_gpu():
    floor = Floor([node(cpus=4, gpus=[A100, A100])], bookings=[booking({1: ["GPU-1-0"]})])
    assert [claim.gpus for claim in floor.plan(job(1, gpus=1, cpus=4))] == [("GPU-1-1",)]
    floor.plan(job(2, owner=2, gpus=1, cpus=2), at=100)
    floor.clear_evicted()
    assert floor.starts() == [2]


def test_a_job_that_wants_booked_gpus_is_told_how_many_are_not():
    floor = Floor([node(1, gpus=[A100] * 4), node(2)], bookings=[booking({1: ["GPU-1-0", "GPU-1-1"]})])
    floor.plan(wide := job(1, gpus=4), at=100)
    assert floor.why(wide).advice == "With 2 GPUs, 1 node would do."


def test_an_idle_booked_gpu_is_named_to_others_and_not_kept_from_its_holder():
    floor = Floor([node(cpus=16, gpus=[A100, A100])], bookings=[booking({1: ["GPU-1-0"]}, starts=0)])
    assert floor.starts(other := job(1, 2, gpus=1)) == [1]
    assert floor.why(other).summary == "What is free on the one node that can run it is reserved by booking 7."
    floor.plan(job(2, owner=2, cpus=2), at=1)
    assert floor.starts(job(3, owner=2, gpus=1), at=100) == [3]


def test_a_job_that_cannot_be_evicted_is_told_what_time_limit_would_clear_a_booking():
    floor = Floor([node()], bookings=[booking({1: None}, starts=5 * 3600, ends=6 * 3600)])
    assert floor.why(job(1, rerunnable=False)).advice == "With a time limit of 4h, 1 node would do."


def test_a_gpu_that_was_borrowed_is_taken_back():
    floor = Floor([node(cpus=8, gpus=[A100, A100])], rules=[rule(4, lend=True, jobs='Owner == "bob"')])
    floor.plan(job(1, 2, gpus=1))
    floor.plan(job(2, owner=2, gpus=1))
    assert len(floor.evicted) == 1
    floor.clear_evicted()
    assert floor.starts() == [2]


def test_a_job_that_qualifies_keeps_its_gpu_though_it_borrowed_cores():
    floor = Floor([node(cpus=8, gpus=[A100, A100])], rules=[rule(4, lend=True)])
    assert [claim.borrowed for claim in floor.plan(job(1, gpus=1, cpus=6))] == [True]
    assert floor.starts(job(2, 2, owner=2, gpus=1)) == [2] and not floor.evicted


def test_a_holder_uses_the_booking_before_the_rest_of_the_pool():
    floor = Floor([node(1), node(2), node(3)], bookings=[booking({2: None})])
    assert {claim.node.name for claim in floor.plan(job(1, 4, owner=2), at=100)} == {"n2"}
