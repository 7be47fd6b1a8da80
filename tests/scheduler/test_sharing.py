"""Fair share, queues, caps, counted resources, owned nodes and tasks on several nodes."""

from collections import Counter

import pytest

from gridconsole.classad import parse
from gridconsole.scheduler.fairshare import FairShare
from gridconsole.scheduler.policy import HALF_LIFE_S, PATIENCE_S, Cap, Policy, Queue
from tests.scheduler.floor import A100, GIB, Floor, group, job, node

MILLION = 10**6


def test_projects_divide_a_pool_by_their_shares_and_members_divide_theirs():
    floor = Floor([node(cpus=80)], shares={"big": 3})
    flood = job(1, MILLION, project="big"), job(2, MILLION, owner=2, project="big"), job(3, MILLION, owner=3)
    assert Counter(floor.starts(*flood)) == {1: 30, 2: 30, 3: 20}


def test_past_usage_counts_against_a_user_until_it_fades():
    def cores_at(now):
        floor = Floor([node(cpus=100)])
        floor.scheduler.charge(1, None, 10_000, 0)
        floor.scheduler.charge(2, None, 100, 0)
        jobs = job(1, MILLION), job(2, MILLION, owner=2)
        for each in jobs:
            each.waiting_since = now
        return floor.starts(*jobs, at=now).count(1)

    assert cores_at(0) < 30 and cores_at(20 * HALF_LIFE_S) == 50


def test_usage_halves_in_a_half_life_however_long_the_pool_has_run():
    fair_share = FairShare(Policy(half_life_s=10))
    for at in (0, 1e9):
        fair_share.charge(1, None, 8, at)
        assert fair_share.standing(1, None, at + 20, 1).units == pytest.approx(2)


@pytest.mark.parametrize("cpus", [1, 2, 8])
@pytest.mark.parametrize("flood_age_s", [0, 2 * PATIENCE_S])
@pytest.mark.parametrize("is_array", [True, False])
def test_a_flood_never_keeps_a_single_job_from_the_next_free_slot(cpus, flood_age_s, is_array):
    floor = Floor([node(cpus=cpus)])
    floor.scheduler.task_ran(1, 0, 1)
    floor.scheduler.charge(2, None, MILLION, 0)
    floor.plan(*(job(5000 + number, owner=2) for number in range(cpus // 2)))
    claims = floor.plan(*([job(1, MILLION)] if is_array else (job(number) for number in range(1, 2000))))
    single = job(9999, owner=2, time_limit_s=MILLION)
    single.waiting_since = flood_age_s
    floor.plan(single, at=flood_age_s)
    floor.end(claims[0])
    assert floor.starts() == [9999]


def test_without_a_flood_the_shorter_job_goes_first():
    assert Floor([node(cpus=2)]).starts(job(1, cpus=2, time_limit_s=900), job(2, cpus=2, time_limit_s=60)) == [2]


def test_a_queue_has_its_nodes_its_priority_and_its_limit_on_running_tasks():
    queues = Queue("big", parse("Cpus > 4"), priority=1, max_running_per_user=3), Queue("any")
    floor = Floor([node(1, cpus=2), node(2, cpus=5)], queues=queues)
    claims = floor.plan(job(1, 9, queue="any"), limited := job(2, 9, queue="big"))
    assert [(claim.job.id, claim.node.id) for claim in claims[:3]] == [(2, 2)] * 3 and len(claims) == 7
    assert floor.why(limited).summary == "Queue big runs at most 3 tasks for each user, and its owner is at that."
    floor.end(claims[0])
    assert floor.starts() == [2]


def test_an_exclusive_queue_gives_out_whole_nodes():
    floor = Floor([node(1, gpus=[A100]), node(2)], queues=(Queue("whole", exclusive=True),))
    floor.plan(job(1, requirements='Machine == "n2"'))
    [claim] = floor.plan(whole := job(2, 2, queue="whole"))
    assert (claim.cpus, claim.memory_mb, claim.gpus) == (4, 16 * GIB, ("GPU-1-0",))
    assert floor.why(whole).summary == "Waiting its turn for a whole node on the 2 nodes that can run it."


def test_a_job_whose_queue_has_gone_waits_and_says_so():
    floor = Floor([node()])
    assert floor.starts(orphan := job(1, queue="old")) == []
    assert floor.why(orphan).needs_action and "old, no longer exists" in floor.why(orphan).summary


@pytest.mark.parametrize(
    ("cap", "started", "sentence"),
    [
        (Cap("user", cpus=5), 2, "User alice is capped at 5 cores and has 4 cores in use; this needs 2 cores."),
        (Cap("user", gpus=1), 1, "User alice is capped at 1 GPU and has 1 GPU in use; this needs 1 GPU."),
        (Cap("project", memory_mb=GIB), 0, "Project vision is capped at 1 GiB; this needs 8 GiB."),
    ],
)
def test_a_cap_holds_and_is_named(cap, started, sentence):
    floor = Floor([node(cpus=16, gpus=[A100] * 4)], caps=(cap,))
    assert floor.starts(capped := job(1, 9, cpus=2, gpus=1, project="Vision")) == [1] * started
    assert (floor.why(capped).summary, floor.why(capped).needs_action) == (sentence, not started)


def test_a_named_cap_replaces_the_general_one():
    floor = Floor([node(cpus=16)], caps=(Cap("user", cpus=1), Cap("user", "Bob", cpus=3)))
    assert Counter(floor.starts(job(1, 9), job(2, 9, owner=2))) == {1: 1, 2: 3}


def test_work_beyond_a_cap_fills_idle_room_and_makes_way():
    floor = Floor([node()], caps=(Cap("user", cpus=2, evictable_beyond=True),))
    within, _, first_beyond, _ = floor.plan(job(1, 4))
    floor.end(within)
    assert not first_beyond.beyond_cap and floor.starts(job(2, rerunnable=False)) == []
    assert floor.starts(job(3, 9, owner=2)) == [3]
    assert [claim.eviction for claim in floor.evicted] == [
        "Evicted because it ran beyond a cap, and job 3 needed its room."
    ]
    floor.clear_evicted()
    assert floor.starts() == [3] and not floor.evicted


def test_a_counted_resource_is_shared_out_and_a_large_request_is_not_starved():
    floor = Floor([node(cpus=16)], resources={"matlab": 3})
    claims = floor.plan(job(1, 99, resources=(("matlab", 1),)))
    floor.plan(large := job(2, owner=2, resources=(("matlab", 3),)))
    assert len(claims) == 3 and floor.why(large).summary == "It needs 3 of matlab, and the pool has 3, with 3 in use."
    for claim in claims:
        floor.end(claim)
        floor.plan(at=PATIENCE_S)
    assert large.claims == 1


def test_a_held_project_starts_nothing():
    floor = Floor([node()])
    floor.scheduler.hold_projects({"spent"})
    assert floor.starts(job(1, project="spent"), job(2)) == [2]
    floor.scheduler.hold_projects(())
    assert floor.starts() == [1]


def test_guests_use_a_projects_node_last_and_only_until_it_wants_it():
    floor = Floor([node(1, cpus=2), node(2, cpus=1)], groups=[group("Cpus == 2", owner="Vision")])
    assert [claim.node.id for claim in floor.plan(job(1, 9))] == [2, 1, 1]
    assert "not rerunnable" in floor.why(job(8, cpus=2, rerunnable=False)).summary
    floor.plan(job(2, owner=2, project="vision"))
    assert [(claim.node.id, "project vision owns" in claim.eviction) for claim in floor.evicted] == [(1, True)]
    floor.clear_evicted()
    assert floor.starts() == [2]


def test_a_task_takes_all_its_nodes_or_none():
    floor = Floor([node(number, cpus=2) for number in range(3)])
    [lead] = floor.plan(pair := job(1, 2, nodes=2, cpus=2))
    assert len({claim.node for claim in lead.gang}) == 2 and pair.claims == 1
    assert sorted(each.load.cpus for each in floor.nodes) == [0, 2, 2]
    assert floor.why(pair).summary == "Waiting for 2 nodes at once: 1 has room."
    assert floor.why(job(2, nodes=4)).summary == "It needs 4 nodes at once, and only 3 could run it."


def test_a_tasks_nodes_agree_in_the_attribute_asked_for():
    racks = [{"Rack": '"a"'}, {"Rack": '"b"'}, {}, {}, {"Rack": '"B"'}]
    floor = Floor([node(number, attributes=each) for number, each in enumerate(racks)])
    [lead] = floor.plan(job(1, nodes=2, same="rack"))
    assert {claim.node.id for claim in lead.gang} == {1, 4}
    assert floor.why(job(2, nodes=3, same="Rack")).summary.startswith("It needs 3 nodes with the same Rack, and only 2")


def test_evicting_one_node_of_a_task_evicts_them_all():
    floor = Floor([node(1, cpus=2), node(2, cpus=1)], groups=[group("Cpus == 2", owner="vision")])
    [lead] = floor.plan(job(1, nodes=2))
    floor.plan(job(2, owner=2, cpus=2, project="vision"))
    assert all(claim.eviction for claim in lead.gang)


def test_work_beyond_one_cap_still_counts_against_a_firm_one():
    floor = Floor([node(cpus=16)], caps=(Cap("user", cpus=4), Cap("project", cpus=1, evictable_beyond=True)))
    assert floor.starts(job(1, 9, project="vision")) == [1] * 4


def test_a_job_that_waits_for_a_cap_on_gpus_holds_up_no_cpu_work():
    floor = Floor([node(cpus=8, gpus=[A100] * 2)], order="easy", caps=(Cap("user", gpus=1),))
    assert floor.starts(job(1, 2, gpus=1), job(2)) == [1, 2]


def test_an_urgent_job_that_can_never_run_costs_its_owner_nothing():
    floor = Floor([node(cpus=1)], order="easy")
    assert floor.starts(job(1, cpus=99, priority=5), job(2), job(3, owner=2)) == [2]


def test_a_flood_does_not_overtake_a_wide_job_even_for_a_minute():
    floor = Floor([node(cpus=2)])
    first, _ = floor.plan(job(1, MILLION))
    floor.end(first)
    assert floor.starts(job(2, owner=2, cpus=2)) == []


def test_a_task_that_is_a_guest_on_one_node_evicts_nobody_from_another():
    settings = {
        "groups": [group("Cpus == 2", owner="vision")],
        "caps": (Cap("user", "alice", 0, evictable_beyond=True),),
    }
    floor = Floor([node(1, cpus=2), node(2, cpus=1)], **settings)
    floor.plan(job(1, requirements="Cpus == 1"))
    assert floor.starts(job(2, owner=2, nodes=2)) == [] and not floor.evicted


def test_single_jobs_cannot_keep_an_overdue_flood_out_for_ever():
    floor = Floor([node(cpus=1)])
    [first] = floor.plan(job(1, MILLION), job(2, owner=2))
    floor.end(first)
    late = job(3, owner=2)
    late.waiting_since = PATIENCE_S
    assert (first.job.id, floor.starts(late, at=PATIENCE_S)) == (2, [1])


def test_a_job_that_can_never_run_does_not_stop_another_from_being_single():
    floor = Floor([node(cpus=2)], queues=(Queue("urgent", priority=9),))
    claims = floor.plan(job(1, MILLION, queue="urgent"))
    floor.end(claims[0])
    assert floor.starts(job(2, owner=2, cpus=99), job(3, owner=2)) == [3]


def test_nothing_is_kept_for_a_job_that_a_cap_leaves_too_few_nodes():
    settings = {"order": "easy", "caps": (Cap("user", cpus=4),), "queues": (Queue("whole", exclusive=True),)}
    floor = Floor([node(1, cpus=2), node(2, cpus=4)], **settings)
    assert floor.starts(job(1, nodes=2, queue="whole"), job(2)) == [2]
