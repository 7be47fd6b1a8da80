"""Versions, files and expressions, through REST."""

import pytest

from gridconsole.accounts.models import AuditEvent
from gridconsole.policy.document import PolicyDocument
from gridconsole.pools.models import Intent

POLICY = "/pools/default/policy"
RULE = {"name": "gpus", "cpus_per_gpu": 4}
FULL = {
    "start": 'Owner != "m\\"x" &&\n  LoadAvg < 1 // café',
    "rank": "RequestGPUs",
    "reservations": [{**RULE, "memory_mb_per_gpu": "16G", "lend": True}],
    "groups": [
        {"name": "big", "nodes": "Cpus > 8", "slots": [{"count": 2, "gpus": 1, "attributes": {"Kind": '"gpu"'}}, {}]},
        {"name": "rest", "start": "false", "owner": "lab"},
    ],
    "queues": [
        {"name": "plain"},
        {
            "name": "Wide",
            "nodes": "TotalCpus >= 24",
            "users": ["alice", "bob"],
            "projects": ["lab"],
            "max_time_s": 90061,
            "default_time_s": "0.3h",
            "min_cpus": 1224,
            "max_cpus": 3072,
            "max_running_per_user": 1,
            "max_queued_per_user": 1000,
            "exclusive": True,
            "priority": -1000,
            "open": False,
            "units_per_core_hour": 0,
            "units_per_gpu_hour": 1234.0625,
        },
    ],
    "caps": [{"gpus": 0}, {"per": "project", "name": "lab", "cpus": 2000, "memory_mb": 1500, "evictable_beyond": True}],
    "resources": [{"name": "MATLAB", "count": 0}],
    "shares": [{"name": "lab", "share": 3000}],
    "order": "easy",
    "patience_s": "36h",
    "half_life_s": "2w",
    "overflow_pool": "cloud",
}


def patch(person, **body):
    return person.rest("PATCH", POLICY, body)


def settings_of(response):
    assert response.status_code == 200, response.text
    return {name: response.json()[name] for name in PolicyDocument.model_fields}


def test_a_new_pool_has_the_default_policy(alice):
    expected = {
        "version": 0,
        "note": "",
        "start": "true",
        "rank": "0",
        "groups": [],
        "reservations": [],
        **{name: [] for name in ("queues", "caps", "resources", "shares")},
        "order": "fair",
        "patience_s": 86400,
        "half_life_s": 7 * 86400,
        "scavenging": [],
        "overflow_pool": "",
        "warnings": [],
    }
    assert alice.rest("GET", POLICY).json() == expected


def test_a_patch_replaces_only_the_keys_given_and_fills_in_defaults(admin):
    patch(admin, start="LoadAvg < 1", reservations=[{**RULE, "name": "old"}])
    saved = patch(admin, reservations=[RULE]).json()
    defaults = {"nodes": "GPUs > 0", "jobs": "RequestGPUs > 0", "memory_mb_per_gpu": 0, "lend": False}
    assert (saved["version"], saved["start"], saved["reservations"]) == (2, "LoadAvg < 1", [RULE | defaults])


def test_a_save_is_audited_and_reaches_the_controller(admin):
    patch(admin, rank="1", note="Why not")
    event = AuditEvent.objects.get(kind="policy")
    assert (event.actor, event.target, event.detail) == ("ada", "default", "version 1: Why not")
    assert Intent.objects.filter(action=Intent.Action.REREAD_POLICY).count() == 1


def test_what_was_read_can_be_sent_back(admin):
    first = patch(admin, **FULL)
    body = admin.rest("GET", POLICY).json()
    del body["warnings"]
    assert settings_of(patch(admin, **body)) == settings_of(first)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("PATCH", "", {"rank": "2"}), ("POST", "/rollback", {"to": 0}), ("POST", "/import", {"file": 'rank = "2"'})],
)
def test_every_kind_of_save_needs_an_admin_and_a_current_version(alice, operator, admin, method, path, body):
    patch(admin, rank="1")
    assert {person.rest(method, POLICY + path, body).status_code for person in (alice, operator)} == {403}
    stale = admin.rest(method, POLICY + path, {**body, "version": 0})
    assert stale.status_code == 409 and "at version 1, saved by ada" in stale.json()["detail"]
    assert admin.rest(method, POLICY + path, {**body, "version": 1}).json()["version"] == 2


def test_everyone_reads_the_policy_but_only_admins_see_into_jobs(alice, operator):
    for person in (alice, operator):
        assert {person.rest("GET", POLICY + path).status_code for path in ("", "/versions", "/export")} == {200}
        assert person.rest("GET", f"{POLICY}/attributes").status_code == 403
        assert person.rest("POST", f"{POLICY}/preview", {}).status_code == 403


@pytest.mark.parametrize(
    ("body", "field", "cause"),
    [
        ({"start": "Cpus > > 1"}, "start", "column 8"),
        ({"start": None}, "start", "must be text"),
        ({"strat": "true"}, "strat", "not a known field"),
        ({"reservations": [RULE, {**RULE, "name": "b", "jobs": "(a"}]}, "reservations.1.jobs", "column"),
        ({"reservations": [{"name": "a"}]}, "reservations.0.cpus_per_gpu", "required"),
        ({"reservations": [{**RULE, "name": ""}]}, "reservations.0.name", "empty"),
        ({"reservations": [RULE, RULE]}, "reservations", "two are named"),
        ({"reservations": [3]}, "reservations", "item 0 must be"),
        ({"groups": [{"name": "g", "slots": [{"cpus": 0}]}]}, "groups.0.slots.0.cpus", "at least 1"),
        (
            {"groups": [{"name": "g", "slots": [{"attributes": {"Cpus": "1"}}]}]},
            "groups.0.slots.0.attributes",
            "set by",
        ),
        ({"version": 10**30}, "version", "at most"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(admin, body, field, cause):
    response = patch(admin, **body)
    assert response.status_code == 422 and cause in response.json()["fields"][field]
    assert admin.rest("GET", POLICY).json()["version"] == 0


def test_history_says_what_each_version_changed(admin):
    patch(admin, reservations=[RULE], note="Keep cores")
    patch(admin, reservations=[{**RULE, "lend": True}], start="false")
    newest, oldest = admin.rest("GET", f"{POLICY}/versions").json()["items"]
    assert (oldest["version"], oldest["author"], oldest["note"]) == (1, "ada", "Keep cores")
    assert "keeps: 4 cores for each free GPU" in oldest["changes"][0]["after"]
    assert newest["changes"] == [
        {"subject": "START", "before": "true", "after": "false"},
        {"subject": "Rule “gpus”, lending", "before": "off", "after": "on"},
    ]
    assert admin.rest("GET", f"{POLICY}/versions?limit=1").json() == {"items": [newest], "count": 2}
    assert admin.rest("GET", f"{POLICY}/versions/2").json() == newest
    assert admin.rest("GET", f"{POLICY}/versions/2?against=0").json()["changes"][1]["subject"] == "Rule “gpus”"
    assert {admin.rest("GET", f"{POLICY}/versions/{number}").status_code for number in (3, 10**30)} == {404}


def test_reordering_groups_is_a_change(admin):
    patch(admin, groups=FULL["groups"])
    patch(admin, groups=FULL["groups"][::-1])
    expected = {"subject": "Order of groups", "before": "big\nrest", "after": "rest\nbig"}
    assert admin.rest("GET", f"{POLICY}/versions/2").json()["changes"] == [expected]


def test_a_rollback_is_a_new_version(admin):
    first = patch(admin, **FULL)
    patch(admin, groups=[], start="false")
    back = admin.rest("POST", f"{POLICY}/rollback", {"to": 1})
    assert settings_of(back) == settings_of(first)
    assert (back.json()["version"], back.json()["note"]) == (3, "Rolled back to version 1")
    assert admin.rest("POST", f"{POLICY}/rollback", {"to": 9}).status_code == 404


@pytest.mark.parametrize("resave", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_an_export_imports_as_the_same_policy(admin, resave):
    first = patch(admin, **FULL)
    admin.rest("POST", f"{POLICY}/rollback", {"to": 0})
    text = admin.rest("GET", f"{POLICY}/export?version=1").text
    assert settings_of(admin.rest("POST", f"{POLICY}/import", {"file": resave(text)})) == settings_of(first)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('start = "true"\nrank = Memory', "line 2, column 8), at 'Memory'; names, sizes and expressions go in quotes"),
        ('\ufeffstart =\xa0"true"', "column 8); there is a no-break space there"),
        ("start = “true”", "there is a left double quotation mark there"),
        ('```toml\r\nstart = "true"\r\n```', "line 1, column 1), at '```toml'"),
        ('[[reservations]]\nname = "a"\ncpus_per_gpu = 1\njobs = "a &&"', "reservations.0.jobs: column 5"),
        ("cls = 1", "cls: is not a known field"),
        ("# Nothing\n", "has no settings"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=["unquoted", "space", "curly", "fenced", "expression", "unknown", "empty", "deep"],
)
def test_a_bad_file_is_refused_with_its_line_or_field(admin, text, cause):
    response = admin.rest("POST", f"{POLICY}/import", {"file": text})
    assert response.status_code == 422 and cause in response.json()["detail"]


def test_an_expression_is_evaluated_between_two_ads(alice):
    def evaluate(expr, **ads):
        return alice.rest("POST", "/expressions/evaluate", {"expr": expr, **ads})

    found = evaluate("{Half, Missing}", my={"HALF": "TARGET.memory / 2"}, target={"Memory": "9"}).json()
    assert found == {"type": "list", "value": [{"type": "integer", "value": 4}, {"type": "undefined", "value": None}]}
    assert {evaluate(text).status_code for text in ("1 +", "")} == {422}
    assert "A, column 3" in evaluate("1", my={"A": "1 1"}).json()["fields"]["my"]
