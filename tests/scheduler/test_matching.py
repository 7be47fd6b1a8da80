"""Which slot a job is given."""

from itertools import count

import pytest

from gridconsole.scheduler.policy import SlotPlan
from tests.scheduler.floor import (
    A100,
    GIB,
    GPGPU_START,
    MISSPELT_START,
    T4,
    TWO_GPU_SLOTS_AND_TWO_PLAIN,
    Floor,
    group,
    job,
    node,
    policy,
)

HOUR = 3600


def hosts(claims):
    return [claim.node.name for claim in claims]


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        ('OpSys == "LINUX" && Arch == "X86_64"', {"n1", "n2"}),
        ("Memory >= 32768", {"n2"}),
        ("TARGET.Cpus > MY.RequestCpus * 4", {"n2"}),
        ("HasMatlab", {"n3"}),
        ("HasMatlab =!= true", {"n1", "n2"}),
        ("!HasMatlab", set()),
        ('regexp("^n[13]$", Machine)', {"n1", "n3"}),
        ("Wanted == Machine", {"n2"}),
        ('eval("Cpus") == 8', {"n2"}),
        ('Cpus / "x" > 1', set()),
    ],
)
def test_requirements_choose_the_nodes(requirements, expected):
    nodes = [node(1), node(2, 8), node(3, system="Darwin", attributes={"HasMatlab": "true"})]
    claims = Floor(nodes).plan(job(1, 100, requirements=requirements, attributes={"Wanted": '"n2"'}))
    assert set(hosts(claims)) == expected


def test_a_jobs_rank_fills_the_best_node_first():
    claims = Floor([node(1, 1), node(2, 3), node(3, 2)]).plan(job(1, 6, rank="Memory"))
    assert hosts(claims) == ["n2"] * 3 + ["n3"] * 2 + ["n1"]


def test_the_pools_rank_comes_before_fairness_and_age():
    floor = Floor([node(cpus=2)], rank='Owner == "bob"')
    assert floor.starts(job(1, 5), job(2, 5, owner=2)) == [2, 2]


def test_a_node_takes_each_setting_from_the_first_group_that_has_it():
    groups = [group('Machine == "n1"', rank="1"), group("Cpus < 4", start='Owner == "bob"'), group(start="false")]
    floor = Floor([node(1, 1), node(2, 4)], groups=groups)
    assert [(claim.job.id, claim.node.name) for claim in floor.plan(job(1, 9), job(2, 9, owner=2))] == [(2, "n1")]


@pytest.mark.parametrize("name", ["Owner", "OWNER", "AcctGroup"])
def test_an_attribute_that_we_set_cannot_be_forged(name):
    assert Floor([node()], start=f'{name} == "bob"').plan(job(1, attributes={name: '"bob"'})) == []


def test_start_follows_the_nodes_own_clock():
    floor = Floor([node(1, 1), node(2, 1, utc_offset_s=2 * HOUR)], start="ClockMin >= 18 * 60")
    assert hosts(floor.plan(job(1, 2), at=16 * HOUR - 1)) == []
    assert hosts(floor.plan(at=16 * HOUR)) == ["n2"]
    assert hosts(floor.plan(at=18 * HOUR)) == ["n1"]


@pytest.mark.parametrize(
    "waits_for",
    [
        {"asks": {"requirements": "time() >= 100"}},
        {"asks": {"requirements": "Ready", "attributes": {"Ready": "CurrentTime - QDate >= 100"}}},
        {"asks": {"requirements": "Open"}},
        {"settings": {"start": "Open"}},
        {"settings": {"start": "false", "groups": [group("time() >= 100", start="true")]}},
        {"settings": {"start": "false", "groups": [group("Open", start="true")]}},
    ],
)
def test_the_clock_is_followed_wherever_it_is_read(waits_for):
    floor = Floor([node(attributes={"Open": "time() >= 100"})], **waits_for.get("settings", {}))
    floor.add(job(1, **waits_for.get("asks", {})))
    assert [second for second in range(90, 110) if floor.plan(at=second)] == [100]


@pytest.mark.parametrize(
    "settings", [{"start": "LoadAvg < 0.3"}, {"start": "false", "groups": [group("LoadAvg < 0.3", start="true")]}]
)
def test_the_load_is_followed(settings):
    floor = Floor([busy := node(load_average=2.0)], **settings)
    assert floor.starts(job(1)) == []
    floor.scheduler.node_measured(busy, 0.1, 0)
    assert floor.starts() == [1]
    floor.scheduler.node_measured(busy, 0.9, 0)
    assert floor.starts(job(2)) == []


def test_a_job_that_begins_to_read_the_load_sees_the_latest():
    floor = Floor([quiet := node(load_average=2.0)])
    floor.plan(job(1))
    floor.scheduler.node_measured(quiet, 0.1, 0)
    floor.plan()
    assert floor.starts(job(2, requirements="LoadAvg < 0.3"), job(3, requirements="LoadAvg > 1")) == [2]


def test_a_new_policy_applies_to_jobs_that_already_wait():
    floor = Floor([node()], start="false")
    assert floor.starts(job(1), job(2, attributes={"Urgent": "true"})) == []
    floor.follow(policy(start="Urgent"))
    assert floor.starts() == [2]


def test_a_slow_expression_delays_only_its_own_job():
    ticks = count()
    floor = Floor([node(number) for number in range(100)], stopwatch=lambda: next(ticks) * 0.001)
    assert floor.starts(job(1, requirements='regexp("99", Machine)'), job(2)) == [2]
    passes = []
    while floor.scheduler.is_behind:
        passes.append(floor.starts())
    assert len(passes) > 5 and passes[-1] == [1]


def test_each_gpu_goes_to_one_claim():
    claims = Floor([node(cpus=16, gpus=[A100] * 3)]).plan(job(1, 9, gpus=2), job(2, 9, gpus=1))
    assert [claim.gpus for claim in claims] == [("GPU-1-0", "GPU-1-1"), ("GPU-1-2",)]


@pytest.mark.parametrize(
    ("asks", "given"),
    [({}, ["GPU-1-1"]), ({"gpu_model": "a100"}, ["GPU-1-0"]), ({"gpu_memory_mb": 17 * GIB}, ["GPU-1-0"])],
)
def test_the_smallest_gpu_that_will_do_is_given(asks, given):
    [claim] = Floor([node(gpus=[A100, T4])]).plan(job(1, gpus=1, **asks))
    assert list(claim.gpus) == given


def test_cpu_jobs_go_to_gpu_nodes_last():
    assert hosts(Floor([node(1, 2, gpus=[A100]), node(2, 2)]).plan(job(1, 3))) == ["n2", "n2", "n1"]


def test_a_job_that_can_use_either_takes_a_free_gpu_first():
    floor = Floor([node(1, 2), node(2, 1, gpus=[A100])])
    claims = floor.plan(job(1, 9, gpus=1, gpus_optional=True))
    assert [(claim.node.name, claim.gpus) for claim in claims] == [("n2", ("GPU-2-0",)), ("n1", ()), ("n1", ())]


def test_the_gpgpu_rule_works_as_written_on_fixed_slots():
    floor = Floor([node(gpus=[A100, A100])], start=GPGPU_START, groups=[TWO_GPU_SLOTS_AND_TWO_PLAIN])
    claims = floor.plan(job(1, 9), job(2, 9, attributes={"GPGPU": "True"}))
    assert {(claim.job.id, claim.slot, claim.gpus) for claim in claims} == {
        (1, 3, ()),
        (1, 4, ()),
        (2, 1, ("GPU-1-0",)),
        (2, 2, ("GPU-1-1",)),
    }


def test_the_misspelt_rule_leaves_the_gpu_slots_idle():
    floor = Floor([node(gpus=[A100, A100])], start=MISSPELT_START, groups=[TWO_GPU_SLOTS_AND_TWO_PLAIN])
    assert floor.starts(job(1, 9), job(2, 9, attributes={"GPGPU": "True"})) == [1, 1]


def test_a_fixed_slot_has_its_own_attributes_and_the_smallest_is_taken():
    slots = [SlotPlan(3), SlotPlan(1), SlotPlan(2, attributes={"Fast": "true"})]
    claims = Floor([node(cpus=6)], groups=[group(slots=slots)]).plan(job(1, requirements="Fast"), job(2, 9))
    assert [(claim.slot, claim.cpus) for claim in claims] == [(3, 2), (2, 1), (1, 3)]


def test_splitting_a_busy_node_does_not_overbook_it():
    floor = Floor([node(gpus=[A100, A100])])
    floor.plan(job(1, cpus=3, gpus=1))
    floor.follow(policy(groups=[TWO_GPU_SLOTS_AND_TWO_PLAIN]))
    assert [claim.gpus for claim in floor.plan(job(2, 9, gpus=1), job(3, 9))] == [("GPU-1-1",)]


def test_each_job_that_names_a_machine_goes_there():
    floor = Floor([node(number) for number in range(6)])
    for number, asked in enumerate(['Machine == "n4"', 'Machine == "N2"', 'Machine =?= "n5"', 'Name == "slot1@n1"']):
        assert [claim.node.name for claim in floor.plan(job(number, requirements=asked))] == [asked[-3:-1].lower()]
    assert floor.starts(job(9, requirements='Machine =?= "N3"')) == []
    elsewhere = floor.plan(job(10, 99, requirements='Machine != "n0" && Machine != "n4"'))
    assert {claim.node.name for claim in elsewhere} == {"n1", "n2", "n3", "n5"}


@pytest.mark.parametrize("operator", ["<", "<=", "==", "!=", ">=", ">"])
def test_a_load_is_told_from_a_threshold_however_near(operator):
    loads = [0.99, 1.0, 1.01]
    floor = Floor([node(number, cpus=1, load_average=load) for number, load in enumerate(loads)])
    chosen = [claim.node.load_average for claim in floor.plan(job(1, 3, requirements=f"LoadAvg {operator} 1"))]
    assert sorted(chosen) == [load for load in loads if eval(f"{load} {operator} 1")]
