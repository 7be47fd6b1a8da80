import pytest

from gridconsole.scheduler.explain import explain
from gridconsole.scheduler.findings import Places
from tests.scheduler.floor import (
    A100,
    GIB,
    MISSPELT_START,
    T4,
    TWO_GPU_SLOTS_AND_TWO_PLAIN,
    Floor,
    booking,
    job,
    node,
    rule,
)


def thirteen_nodes():
    return [*(node(number, 8, 48 * GIB) for number in range(12)), node(12, 8, 16 * GIB, attributes={"Matlab": "true"})]


def why(nodes, waiting, *ahead, at=0, **settings):
    floor = Floor(nodes, **settings)
    floor.plan(*ahead, at=at)
    assert floor.plan(waiting) == []
    return floor.why(waiting)


@pytest.mark.parametrize(
    ("asks", "start", "sentence"),
    [
        ({"memory_mb": 64 * GIB}, "true", "No node has 64 GiB; at 48 GiB, 12 would do."),
        ({"cpus": 9, "memory_mb": 64 * GIB}, "true", "No node has 9 cores; at 8 cores and 48 GiB, 12 would do."),
        ({"gpus": 1}, "true", "No node has a GPU; without a GPU, 13 would do."),
        (
            {"requirements": 'OpSys == "LINUX" && Memory >= 65536'},
            "true",
            "No node meets Memory >= 65536; with Memory >= 49152, 12 nodes would do.",
        ),
        (
            {"requirements": "Matlab", "memory_mb": 20 * GIB},
            "true",
            "No node meets Matlab and also has 20 GiB; at 16 GiB, 1 node would do.",
        ),
        (
            {"requirements": "Matlb"},
            "true",
            "No node meets Matlb (no node defines Matlb, but there is Matlab); without Matlb, 13 nodes would do.",
        ),
        (
            {"cpus": 4},
            "RequestCpus < 3",
            "No node accepts it under the pool's START, which needs RequestCpus < 3; at 2 cores, 13 nodes would do.",
        ),
        (
            {},
            "Approved",
            "No node accepts it under the pool's START, which needs Approved;"
            " with the attribute Approved = true, 13 nodes would do.",
        ),
        ({}, 'Owner == "bob"', 'No node accepts it under the pool\'s START, which needs Owner == "bob".'),
    ],
)
def test_a_job_that_no_node_suits_is_told_the_smallest_change(asks, start, sentence):
    answer = why(thirteen_nodes(), job(1, **asks), start=start)
    assert answer.summary == sentence and answer.needs_action and not answer.suited


@pytest.mark.parametrize(
    ("asks", "sentence"),
    [
        ({"gpus": 2}, "No node has 2 GPUs; with 1 GPU, 1 node would do."),
        (
            {"gpus": 1, "gpu_model": "H100"},
            "No node has a GPU of model “H100”; with any model of GPU, 1 node would do.",
        ),
        (
            {"gpus": 1, "gpu_memory_mb": 40 * GIB},
            "No node has a GPU with 40 GiB; at 16 GiB of GPU memory, 1 node would do.",
        ),
    ],
)
def test_a_gpu_that_is_not_there_is_named(asks, sentence):
    assert why([node(gpus=[T4])], job(1, **asks)).summary == sentence


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([], "no nodes"),
        ([{"accepting": False}], "offline or drained"),
        ([{"admins_only": True}], "admins' jobs"),
    ],
)
def test_a_pool_that_takes_no_work_says_so(nodes, words):
    answer = why([node(**each) for each in nodes], job(1))
    assert words in answer.summary and answer.needs_action


def test_each_clause_and_resource_lists_the_nodes_that_it_rules_out():
    nodes = [node(1, 2), node(2, 8, attributes={"Matlab": "true"}), node(3, 8, system="Darwin")]
    answer = why(
        nodes, job(1, cpus=4, requirements='OpSys == "LINUX" && Matlab'), job(2, cpus=8, requirements="Matlab")
    )
    assert {each.text: (each.places.nodes, each.lasting) for each in answer.reasons} == {
        "Matlab": (["n1", "n3"], True),
        'OpSys == "LINUX"': (["n3"], True),
        "Does not have 4 cores.": (["n1"], True),
        "Other jobs hold the cores that it needs.": (["n2"], False),
    }
    assert answer.suited == Places(["n2"]) and not answer.needs_action


def test_a_job_waiting_for_room_is_told_what_would_fit_now():
    assert why([node()], job(1, cpus=3), job(2, 2)).summary == (
        "Waiting its turn for cores on the one node that can run it; at 2 cores, 1 node would have room now."
    )


def test_waiting_for_the_clock_needs_no_action():
    answer = why([node()], job(1), start="ClockMin > 600")
    assert answer.summary.startswith("At present no node accepts it") and not answer.needs_action


def test_a_rule_that_holds_idle_cores_is_named():
    answer = why([node(cpus=8, gpus=[A100])], job(1), job(2, 4), rules=[rule()])
    assert answer.summary == "What is free on the one node that can run it is reserved for GPU jobs by rule “gpus”."
    assert [each.kind for each in answer.reasons] == ["reservation"]


def test_a_job_wider_than_what_a_rule_leaves_is_told_how_wide_it_may_be():
    answer = why([node(cpus=8, gpus=[A100])], job(1, cpus=6), rules=[rule()])
    assert answer.advice == "At 4 cores, 1 node would do." and answer.needs_action


def test_evictions_under_way_are_told():
    assert "being evicted" in why([node(gpus=[A100])], job(1, gpus=1), job(2, 4), rules=[rule(lend=True)]).summary


def test_a_booking_is_named_with_its_end():
    assert why([node()], job(1), at=140, bookings=[booking({1: None})]).summary == (
        "Every node that could run it is booked. Booking 7, for bob, lasts another 1m."
    )


def test_a_job_kept_off_a_node_that_is_being_emptied_is_told_for_whom():
    answer = why([node()], job(3, owner=3), job(1), job(2, owner=2, cpus=4), at=100, order="easy")
    assert "behind job 2" in answer.summary


def test_a_start_that_misspells_the_jobs_attribute_is_pointed_out():
    marked = job(1, attributes={"GPGPU": "True"})
    answer = why([node(gpus=[A100] * 2)], marked, start=MISSPELT_START, groups=[TWO_GPU_SLOTS_AND_TWO_PLAIN])
    assert "(START reads GPUGPU, but this job sets GPGPU)" in answer.summary and "sets" not in answer.public_summary


def test_others_are_not_shown_a_jobs_expressions():
    assert why([node()], job(1, requirements="Secret")).public_summary == "No node meets its requirements."


def test_an_answer_that_runs_out_of_time_says_so():
    assert "not enough time" in explain(job(1), Floor([node()]).survey(), lambda: False).summary


def test_the_gpus_that_it_wants_are_named_once():
    floor = Floor([node(1), node(2, gpus=[T4])])
    assert floor.why(job(1, gpus=1, gpu_model="a100")).summary.startswith("No node has a GPU of model “a100”; ")
