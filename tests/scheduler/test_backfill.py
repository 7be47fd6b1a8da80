"""Holding room for a wide job, filling the gaps, and the three orders."""

import pytest

from gridconsole.scheduler.policy import PATIENCE_S, Booking, Cap
from gridconsole.scheduler.replay import Replay
from gridconsole.scheduler.serving import GRACE_S
from tests.scheduler.floor import A100, GIB, Floor, group, job, node, policy

HOUR = 3600


def with_a_wide_job_waiting(order="easy", **needs):
    """On 8 cores, of which 4 are taken for an hour."""
    floor = Floor([node(cpus=8, memory_mb=32 * GIB, gpus=[A100] * 2)], order=order)
    floor.plan(job(1, cpus=4, gpus=1, time_limit_s=HOUR))
    assert floor.starts(job(2, owner=2, **{"cpus": 6, "time_limit_s": HOUR, **needs})) == []
    return floor


@pytest.mark.parametrize(
    ("needs", "asks", "starts"),
    [
        ({}, {"cpus": 4, "time_limit_s": HOUR}, True),
        ({}, {"cpus": 4, "time_limit_s": HOUR + 1}, False),
        ({}, {"cpus": 4}, False),
        ({}, {"cpus": 2}, True),
        ({"memory_mb": 30 * GIB}, {"cpus": 1, "memory_mb": 2 * GIB}, True),
        ({"memory_mb": 30 * GIB}, {"cpus": 1, "memory_mb": 3 * GIB}, False),
        ({"cpus": 1, "gpus": 2}, {"gpus": 1, "time_limit_s": HOUR}, True),
        ({"cpus": 1, "gpus": 2}, {"gpus": 1, "time_limit_s": 2 * HOUR}, False),
        ({"cpus": 1, "gpus": 2}, {"cpus": 4}, True),
    ],
)
def test_a_job_backfills_if_it_ends_in_time_or_leaves_enough(needs, asks, starts):
    assert with_a_wide_job_waiting(**needs).starts(job(3, owner=3, **asks)) == [3] * starts


def test_what_is_left_beside_the_wide_job_is_given_out_once():
    floor = with_a_wide_job_waiting()
    assert floor.starts(job(3, 9, owner=3)) == [3, 3]
    assert floor.starts(at=10) == []


def test_nothing_backfills_under_fcfs():
    assert with_a_wide_job_waiting("fcfs").starts(job(3, owner=3, time_limit_s=1)) == []


def test_fcfs_does_not_idle_nodes_that_the_first_job_could_not_use():
    floor = Floor([node(1, cpus=8), node(2, cpus=2)], order="fcfs")
    assert floor.starts(job(1, cpus=4), job(2, cpus=8), job(3, 9)) == [1, 3, 3]


def test_the_default_goes_by_a_users_history_until_the_wide_job_is_overdue():
    def starts_at(now):
        floor = Floor([node(cpus=8)])
        floor.plan(job(1, cpus=4, time_limit_s=2 * PATIENCE_S))
        floor.scheduler.task_ran(3, 0, 60)
        floor.scheduler.task_ran(2, 0, 1)
        late = job(3, owner=3, cpus=4, time_limit_s=9 * PATIENCE_S)
        late.waiting_since = now
        return floor.starts(job(2, owner=2, cpus=8), late, at=now)

    assert [starts_at(now) for now in (GRACE_S, PATIENCE_S)] == [[3], []]


def test_a_task_that_outlives_its_prediction_is_left_alone():
    floor = Floor([node(cpus=2)])
    floor.scheduler.task_ran(1, 0, 5)
    floor.plan(job(1, time_limit_s=9 * PATIENCE_S))
    assert floor.starts(job(2, owner=2, cpus=2), at=2 * PATIENCE_S) == [] and not floor.evicted


def test_room_is_held_on_the_nodes_that_will_be_free_first():
    floor = Floor([node(number, cpus=2) for number in (1, 2, 3)], order="easy")
    for number, hours in ((1, 9), (2, 1), (3, 2)):
        floor.plan(job(number, requirements=f'Machine == "n{number}"', time_limit_s=hours * HOUR))
    floor.plan(job(4, cpus=2, nodes=2))
    assert [claim.node.id for claim in floor.plan(job(5, 9, time_limit_s=3 * HOUR))] == [1]
    assert sorted(claim.node.id for claim in floor.plan(job(6, 9, time_limit_s=2 * HOUR))) == [2, 3]


def test_claims_kept_for_short_tasks_give_way_to_a_wide_job():
    floor = Floor([node(cpus=8)])
    floor.scheduler.task_ran(1, 1, 0.01)
    streams = floor.plan(job(1, 10**6))
    floor.plan(wide := job(2, owner=2, cpus=4))
    for step, claim in enumerate(streams * 2):
        floor.plan(at=GRACE_S + step)
        if claim in floor.running and floor.scheduler.should_end(claim, floor.now):
            floor.end(claim)
    floor.plan()
    assert wide.claims == 1 and len(floor.running) == 5


def test_maintenance_drains_a_node_just_in_time():
    floor = Floor([node()], bookings=[Booking(7, None, None, 2 * HOUR, 3 * HOUR, {1: None})])
    too_long, unrepeatable = job(2, time_limit_s=2 * HOUR), job(4, rerunnable=False)
    assert floor.starts(job(1, time_limit_s=HOUR), too_long, job(3), unrepeatable) == [1, 3]
    assert floor.why(too_long).summary == (
        "Every node that could run it is kept clear. "
        "Maintenance begins in 2h; with a time limit of 1h, 1 node would do."
    )
    floor.end(next(iter(floor.running)))
    assert floor.starts(at=2 * HOUR) == []
    assert [claim.eviction for claim in floor.evicted] == ["Evicted because maintenance began."]
    floor.clear_evicted()
    assert sorted(floor.starts(at=3 * HOUR)) == [2, 3, 4]


def wait_among_small_jobs(nodes, wide, others=(), small=None, **settings):
    """Every half hour for ten days, jobs arrive that keep half of a four-core node busy for an hour."""
    small = small or [{"cpus": 2}]
    stream = [
        job(100 + at * 4 + n, owner=2, time_limit_s=HOUR, **asks) for at in range(480) for n, asks in enumerate(small)
    ]
    for each in stream:
        each.submitted_at = (each.id - 100) // 4 * HOUR / 2
    for each in (*others, wide):
        each.submitted_at += 1
    replay = Replay(nodes, policy(**settings), lambda each: each.request.time_limit_s - 1)
    list(replay.run(sorted([*stream, *others, wide], key=lambda each: each.submitted_at)))
    return replay.first_starts[wide]


@pytest.mark.parametrize("order", ["easy", "fair"])
@pytest.mark.parametrize(
    ("asks", "limit"),
    [
        ({"resources": (("licence", 1),)}, {"resources": {"licence": 1}}),
        ({"project": "vision"}, {"caps": (Cap("project", cpus=4),)}),
    ],
)
def test_a_wide_job_does_not_starve_between_room_and_a_limit(order, asks, limit):
    wide, small = job(1, cpus=4, time_limit_s=HOUR, **asks), [{"cpus": 2}, asks]
    assert wait_among_small_jobs([node(1), node(2, cpus=1)], wide, small=small, order=order, **limit) < 2 * PATIENCE_S


@pytest.mark.parametrize("order", ["easy", "fair"])
def test_a_guest_that_waits_does_not_use_up_the_owners_hold(order):
    guest, wide = job(1, owner=3, cpus=4, time_limit_s=HOUR), job(2, cpus=4, time_limit_s=HOUR, project="vision")
    owned = {"small": [{"cpus": 2, "project": "vision"}], "groups": [group(owner="vision")]}
    assert wait_among_small_jobs([node()], wide, [guest], order=order, **owned) < 2 * PATIENCE_S


@pytest.mark.parametrize("order", ["easy", "fair"])
def test_a_job_that_waits_for_the_one_large_node_does_not_use_up_the_hold(order):
    large = [job(number, owner=3, cpus=8, time_limit_s=9 * PATIENCE_S) for number in (1, 2)]
    large[0].submitted_at = -1.5
    wide = job(3, cpus=4, time_limit_s=HOUR)
    assert wait_among_small_jobs([node(1, cpus=8), node(2)], wide, large, order=order) < 2 * PATIENCE_S
