"""A scavenging rule as people type it, in REST, in a file and in the form."""

import pytest

from gridconsole.policy import files
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.editor.draft import Draft
from gridconsole.policy.editor.reading import Reading
from gridconsole.policy.editor.values import Vocabulary
from gridconsole.policy.scavenging import FOR_SERVERS, ScavengingRule

UNUSUAL = ScavengingRule(
    name="Lab",
    nodes="Room == 4",
    servers=["a", "b"],
    idle_s=0,
    owner_cpus=0,
    office_hours="22:00-06:00",
    office_days=[],
    evict_after_s=0,
    kill='Activity == "Vacating"',
)


def patch(admin, **rule):
    return admin.rest("PATCH", "/pools/default/policy", {"scavenging": [{"name": "d", **rule}]})


@pytest.mark.parametrize(
    "typed", ["08:00-18:00", "8-18", "8:00 \u2013 18:00", "8am to 6pm", "8h-18h", "08.00-18.00", "0800-1800"]
)
def test_office_hours_are_read_as_people_write_them(typed):
    assert ScavengingRule(name="d", office_hours=typed).office_hours == "08:00-18:00"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"office_hours": "9-5"}, "would run overnight"),
        ({"office_hours": "08:00-25:00"}, "not a time of day"),
        ({"office_hours": "mornings"}, "two times of day"),
        ({"office_days": ["someday"]}, "office_days"),
        ({"idle_s": 5}, "at least 10 s"),
        ({"owner_cpus": -1}, "number of cores"),
        ({"suspend": "KeyboardIdle <"}, "suspend"),
    ],
)
def test_a_bad_rule_is_refused_with_the_cause(admin, rule, words):
    answer = patch(admin, **rule)
    assert answer.status_code == 422 and words in answer.json()["detail"]


def test_likely_mistakes_are_warnings(bench, admin):
    bench.node()
    assert (
        patch(admin, office_days=["Saturday", "MON"], preempt='Activity == "Busy" && Owner == "x"').json()["warnings"]
        == []
    )
    assert "Did you mean KeyboardIdle?" in patch(admin, suspend="KeybordIdle < 60").json()["warnings"][0]
    assert patch(admin, servers=["gone"]).json()["warnings"] == ["This pool has no node named gone."]


def test_a_rule_comes_back_unchanged_from_a_file_and_from_the_form():
    exact = ScavengingRule(name="Exact", owner_cpus=1024 + 1 / 3)
    document = PolicyDocument(scavenging=[ScavengingRule(name="Usual"), FOR_SERVERS, UNUSUAL, exact])
    assert files.from_file(files.as_file(document, "default", 1)) == document
    assert Draft.of(document, 1).document(Reading(Vocabulary())) == document


def test_those_who_only_read_the_policy_are_told_it_in_words(admin, alice):
    patch(admin, office_hours="8-18")
    assert "after 15 idle minutes, outside office hours (08:00-18:00, Monday to Friday)" in alice.get("/policy").text
