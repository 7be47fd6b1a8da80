"""Two admins' edits of one version."""

import pytest

from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.merging import merged, overridden


def rules(*names, **changed):
    listed = [{"name": name, "cpus_per_gpu": 4, **changed.get(name, {})} for name in names]
    return PolicyDocument(reservations=listed)


BASE = rules("a", "b")
ONE_CORE, TWO_CORES, MEMORY = {"cpus_per_gpu": 1}, {"cpus_per_gpu": 2}, {"memory_mb_per_gpu": 512}


@pytest.mark.parametrize(
    ("mine", "theirs", "both"),
    [
        (rules("a", "b", "c"), rules("a", "b", "d"), rules("a", "b", "d", "c")),
        (rules("a", "b", a=ONE_CORE), rules("a", "b", a=MEMORY), rules("a", "b", a=ONE_CORE | MEMORY)),
        (rules("a", "b", a=ONE_CORE), rules("a", "b", a=ONE_CORE), rules("a", "b", a=ONE_CORE)),
        (rules("a", "b", a=ONE_CORE), rules("a"), rules("a", a=ONE_CORE)),
        (rules("a", "b", "c"), rules("b", "a"), rules("b", "a", "c")),
        (rules("b", "a"), rules("a", "b", "c"), rules("b", "a", "c")),
    ],
    ids=["both add", "other settings", "the same edit", "they remove", "they reorder", "I reorder"],
)
def test_edits_that_do_not_clash_are_all_kept(mine, theirs, both):
    assert merged(BASE, mine, theirs) == both
    assert overridden(BASE, mine, theirs) == []


@pytest.mark.parametrize(
    ("mine", "theirs", "subject"),
    [
        (rules("a", "b", a=ONE_CORE), rules("a", "b", a=TWO_CORES), "Rule “a”, keeps"),
        (rules("b"), rules("a", "b", a=TWO_CORES), "Rule “a”"),
        (rules("a", "b", a=ONE_CORE), rules("b"), "Rule “a”"),
        (rules("a", "b", "c", c=ONE_CORE), rules("a", "b", "c"), "Rule “c”, keeps"),
    ],
    ids=["both edit", "I remove", "they remove", "both add"],
)
def test_where_edits_clash_mine_holds_and_that_is_said(mine, theirs, subject):
    assert {rule.name: rule for rule in merged(BASE, mine, theirs).reservations} == {
        rule.name: rule for rule in mine.reservations
    }
    assert overridden(BASE, mine, theirs) == [subject]


def test_queues_caps_resources_and_shares_merge_entry_by_entry():
    lab = {"per": "project", "name": "lab", "gpus": 8}
    base = PolicyDocument(queues=[{"name": "q"}], caps=[{"gpus": 1}], resources=[{"name": "matlab", "count": 1}])
    mine = PolicyDocument(
        queues=[{"name": "q", "min_cpus": 2}], caps=[{"gpus": 2}, {"per": "project", "cpus": 9}], order="easy"
    )
    theirs = PolicyDocument(
        queues=[{"name": "q", "max_cpus": 4}],
        caps=[{"gpus": 3}, lab],
        resources=base.resources,
        shares=[{"name": "lab", "share": 2}],
    )
    assert merged(base, mine, theirs) == PolicyDocument(
        queues=[{"name": "q", "min_cpus": 2, "max_cpus": 4}],
        caps=[{"gpus": 2}, lab, {"per": "project", "cpus": 9}],
        shares=theirs.shares,
        order="easy",
    )
    assert overridden(base, mine, theirs) == ["Cap on each user"]
