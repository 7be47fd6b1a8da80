"""What an admin is told of a policy before saving it."""

import pytest

from gridconsole.scheduler.findings import JobEffect, Places
from gridconsole.scheduler.policy import SlotPlan
from gridconsole.scheduler.preview import Cohort, preview
from tests.scheduler.floor import (
    A100,
    GPGPU_START,
    MISSPELT_START,
    TWO_GPU_SLOTS_AND_TWO_PLAIN,
    Floor,
    group,
    job,
    node,
    policy,
    rule,
)

FIXED = [TWO_GPU_SLOTS_AND_TWO_PLAIN]


def trial(new, waiting=(), job_names=("GPGPU",), has_time=lambda: True, **old):
    floor = Floor([node(1, gpus=[A100, A100], attributes={"Rack": '"a"'})], **old)
    cohorts = [Cohort(each, [each.id], 1) for each in waiting]
    return preview(floor.survey(), floor.survey(new), cohorts, job_names, has_time)


def warnings(new, **how):
    return [(each.field, each.text) for each in trial(new, **how).warnings]


def test_the_misspelt_gpu_rule_is_caught():
    assert warnings(policy(MISSPELT_START, groups=FIXED)) == [
        ("start", "No node or job defines GPUGPU. Did you mean GPGPU?"),
        ("start", "2 slots can match nothing, and would stay idle: slot1@n1 and slot2@n1."),
    ]
    assert warnings(policy(GPGPU_START, groups=FIXED)) == []


def test_it_is_caught_before_any_job_has_been_marked():
    found = warnings(policy(MISSPELT_START, groups=FIXED), job_names=())
    assert ("start", "No node or job defines GPUGPU. Did you mean GPGPU, which this policy also uses?") in found


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        ({"start": 'Onwer == "bob"'}, "start", "Did you mean Owner?"),
        ({"rank": "Rakc"}, "rank", "Did you mean Rack"),
        ({"start": 'MY.Owner == "bob"'}, "start", "TARGET.Owner, not MY.Owner"),
        ({"start": "RequestGPUs > 2"}, "start", "can match nothing"),
        ({"start": "regex(Rack)"}, "start", "did you mean regexp?"),
        ({"groups": [group(start="Cpus > 4")]}, "groups.0.start", "can match nothing"),
        ({"groups": [group('Rack == "b"')]}, "groups.0.nodes", "selects no node"),
        ({"groups": [group('Owner == "bob"')]}, "groups.0.nodes", "Owner belongs to jobs"),
        ({"groups": [group(slots=[SlotPlan(3, gpus=2), SlotPlan(3)])]}, "groups.0.slots", "Not all of these slots fit"),
        ({"groups": [group(slots=[SlotPlan(4, gpus=1)])]}, "groups.0.slots", "GPUs of n1 are in no slot"),
        ({"rules": [rule(cpus=3)]}, "reservations.0.cpus_per_gpu", "more than there is on n1"),
        ({"rules": [rule(nodes="GPUs > 2")]}, "reservations.0.nodes", "selects no node that has a GPU"),
    ],
)
def test_a_likely_mistake_is_pinned_to_its_field(settings, field, words):
    assert any(where == field and words in text for where, text in warnings(policy(**settings)))


@pytest.mark.parametrize("start", ["ClockMin > 600", "LoadAvg > 5", 'Owner == "dave"', "RequestCpus == 3 && GPGPU"])
def test_a_start_that_could_hold_some_day_draws_no_warning(start):
    assert warnings(policy(start)) == []


def test_jobs_left_with_nowhere_come_first():
    waiting = [job(1), job(2, attributes={"GPGPU": "True"}), job(3, owner=2)]
    found = trial(policy(MISSPELT_START, groups=FIXED), waiting, groups=FIXED)
    assert found.effects == [
        JobEffect([2], 1, 4, 0, Places(), Places(["n1"])),
        JobEffect([1, 3], 2, 4, 2, Places(), Places([], ["slot1@n1", "slot2@n1"])),
    ]
    assert found.accepting == Places([], ["slot3@n1", "slot4@n1"])


def test_a_job_that_gains_a_node_is_listed_and_an_unaffected_one_is_not():
    found = trial(policy(), [job(1), job(2, owner=2)], start='Owner == "bob"')
    assert found.effects == [JobEffect([1], 1, 0, 1, Places(["n1"]), Places())]


def test_a_rule_that_leaves_too_little_for_a_waiting_job_shows_as_a_loss():
    found = trial(policy(rules=[rule(cpus=1)]), [job(1, cpus=3), job(2, cpus=2)])
    assert [(each.job_ids, each.slots_after) for each in found.effects] == [([1], 0)]
    assert found.reservations == [Places(["n1"])]


def test_a_preview_that_runs_out_of_time_says_so_and_still_checks_the_spelling():
    found = trial(policy("GPUGPU"), [job(1)], has_time=lambda: False)
    assert not found.is_complete and "GPGPU?" in found.warnings[0].text
