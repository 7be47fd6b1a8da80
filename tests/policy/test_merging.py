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
