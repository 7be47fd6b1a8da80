"""The policy's pages, without their script."""

from html.parser import HTMLParser

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from gridconsole.policy.editor.presets import PRESETS
from tests.conftest import Person
from tests.policy.test_api import FULL, POLICY, RULE, patch, settings_of

MARKUP = "<img src=x onerror=alert(1)>"


class Form(HTMLParser):
    """The fields that a browser would send from a page."""

    def __init__(self, person, response):
        super().__init__()
        self.person, self.response, self.fields, self._open = person, response, {}, None
        self.feed(response.text[response.text.index('<form id="policy"') :].partition("</form>")[0])

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        if tag == "input" and attributes.get("type") == "checkbox":
            self.fields |= {attributes["name"]: "on"} if "checked" in attributes else {}
        elif tag == "input" and (attributes.get("type") != "radio" or "checked" in attributes):
            self.fields[attributes["name"]] = attributes["value"]
        elif tag in ("select", "textarea"):
            self._name = attributes["name"]
        is_chosen = tag == "option" and ("selected" in attributes or self._name not in self.fields)
        self._open = self._name if is_chosen or tag == "textarea" else None

    def handle_data(self, data):
        if self._open:
            self.fields[self._open], self._open = data.removeprefix("\n"), None

    def press(self, command, typed=None):
        sent = {name: value.replace("\n", "\r\n") for name, value in (self.fields | (typed or {})).items()}
        response = self.person.post("/policy", {**sent, "do": command})
        return response if response.status_code in (302, 400) else Form(self.person, response)


def opened(person):
    return Form(person, person.get("/policy"))


def in_force(person):
    return person.rest("GET", POLICY).json()


def test_a_rule_is_built_from_rows_and_saved(admin):
    form = opened(admin).press("add reservations").press("add reservations.0.jobs.clauses")
    row = {"reservations.0.jobs.clauses.1.attribute": "Owner", "reservations.0.jobs.clauses.1.value": "alice"}
    form.press("save", {**row, "reservations.0.lend": "on", "reservations.0.memory_mb_per_gpu": "8g", "note": "Hers"})
    saved = in_force(admin)
    expected = {"jobs": 'RequestGPUs > 0 && Owner == "alice"', "memory_mb_per_gpu": 8192, "lend": True}
    assert saved["note"] == "Hers" and saved["reservations"][0].items() >= expected.items()


def test_the_form_changes_nothing_that_was_not_touched(admin):
    attributes = {"A": "True", "B": "Cpus *\n2", "C": '"=1"'}
    group = {"name": "all", "nodes": "TRUE", "start": "true", "slots": [{"memory_mb": 1500, "attributes": attributes}]}
    before = settings_of(patch(admin, **FULL | {"groups": [*FULL["groups"], group]}))
    opened(admin).press("save")
    assert in_force(admin)["version"] == 1
    opened(admin).press("switch reservations.0.jobs").press("save", {"reservations.0.cpus_per_gpu": "5"})
    before["reservations"][0]["cpus_per_gpu"] = 5
    assert settings_of(admin.rest("GET", POLICY)) == before


def test_groups_get_slots_and_attributes_and_are_reordered_and_removed(admin):
    form = opened(admin).press("add groups").press("add groups").press("add groups").press("add groups.2.slots")
    form = form.press("add groups.2.slots.0.attributes").press("add groups.2.slots.0.attributes")
    typed = {"count": "2", "attributes.0.name": "Kind", "attributes.0.value": "fast"}
    typed |= {"attributes.1.name": "Half", "attributes.1.value": "= Cpus / 2"}
    form = form.press("raise groups.2", {f"groups.2.slots.0.{name}": text for name, text in typed.items()})
    form.press("remove groups.0").press("save")
    first, second = in_force(admin)["groups"]
    assert (first["name"], second["name"], first["slots"][0]["count"]) == ("Group 3", "Group 2", 2)
    assert first["slots"][0]["attributes"] == {"Kind": '"fast"', "Half": "Cpus / 2"}


@pytest.mark.parametrize("key", [key for key, preset in PRESETS.items() if not isinstance(preset.entry, list)])
def test_a_preset_opens_as_rows_and_saves_as_it_is(admin, key):
    form = opened(admin).press(f"preset {key}")
    assert "text" not in form.fields.values()
    form.press("save")
    saved = in_force(admin)
    assert saved["reservations"] + saved["groups"] + saved["scavenging"] == [PRESETS[key].entry.model_dump()]


def test_a_refused_draft_keeps_what_was_typed_and_shows_every_problem(admin):
    typed = {"start.text": "Cpus > > 1", "reservations.0.cpus_per_gpu": "four", "reservations.0.name": ""}
    form = opened(admin).press("switch start").press("add reservations").press("save", typed)
    assert form.response.status_code == 422 and form.fields.items() >= typed.items()
    for text in ("Column 8", "Cpus &gt; <mark>&gt;</mark> 1", "Cores: must be a whole number.", "Must not be empty."):
        assert text in form.response.text
    assert in_force(admin)["version"] == 0


def test_a_conflict_keeps_the_draft_and_shows_the_other_change(admin):
    other, form = Person("grace", "admin"), opened(admin).press("add reservations")
    patch(other, start="LoadAvg < 7", note="Busy")
    form = form.press("save", {"reservations.0.name": "Mine"})
    assert form.response.status_code == 409 and form.fields["reservations.0.name"] == "Mine"
    assert "grace saved version 1" in form.response.text and "LoadAvg &lt; 7" in form.response.text
    assert form.press("save").response.status_code == 409
    patch(other, rank="1")
    assert form.press("save 1").response.status_code == 409
    form.press("save 2")
    assert (in_force(admin)["version"], in_force(admin)["start"]) == (3, "true")


def test_a_merge_keeps_both_changes_and_saves_nothing_yet(admin):
    other, form = Person("grace", "admin"), opened(admin).press("add reservations")
    patch(other, start="LoadAvg < 7")
    form = form.press("save", {"note": "Mine"})
    patch(other, rank="1")
    form = form.press("merge 1")
    assert form.fields["version"] == "0" and "grace saved version 2" in form.response.text
    form = form.press("merge 2")
    assert in_force(admin)["reservations"] == [] and "while you were editing" not in form.response.text
    form.press("save")
    saved = in_force(admin)
    assert (saved["start"], saved["rank"], len(saved["reservations"]), saved["note"]) == ("LoadAvg < 7", "1", 1, "Mine")


def test_an_import_opens_as_a_draft(admin):
    before = settings_of(patch(admin, **FULL))
    exported = admin.get("/policy/versions/1/export")
    assert 'filename="default-policy-1.toml"' in exported["Content-Disposition"]
    admin.post("/policy/versions/0/rollback")
    form = Form(admin, admin.post("/policy/import", {"file": SimpleUploadedFile("old.toml", exported.content)}))
    assert in_force(admin)["version"] == 2 and "unsaved changes" in form.response.text
    form.press("save")
    assert settings_of(admin.rest("GET", POLICY)) == before and in_force(admin)["note"] == "Imported from old.toml"


@pytest.mark.parametrize(("content", "cause"), [(b"\n# caf\xe9", "line 2 is not UTF-8"), (b"start = ?", "line 1")])
def test_a_bad_upload_says_where(admin, content, cause):
    response = admin.post("/policy/import", {"file": SimpleUploadedFile("bad.toml", content)})
    assert response.status_code == 422 and cause in response.text


def test_a_rollback_from_a_stale_page_does_nothing(admin):
    patch(admin, rank="1")
    patch(admin, rank="2")
    assert "Nothing was rolled back" in admin.post("/policy/versions/0/rollback", {"version": 1}, follow=True).text
    assert "as version 3" in admin.post("/policy/versions/1/rollback", {"version": 2}, follow=True).text
    assert in_force(admin)["rank"] == "1"


def test_others_only_read(admin, alice, operator):
    patch(admin, **FULL)
    for person in (alice, operator):
        pages = [person.get(path).text for path in ("/policy", "/policy/history", "/policy/versions/0")]
        assert "for each free GPU" in pages[0] and not any('name="do"' in each or "Roll back" in each for each in pages)
        paths = ("/policy", "/policy/import", "/policy/versions/0/rollback")
        assert {person.post(path, {"version": 1, "do": "save"}).status_code for path in paths} == {403}


def test_text_stays_text(admin, alice):
    patch(admin, start=f'Owner == "{MARKUP}"', reservations=[{**RULE, "name": MARKUP}], note=MARKUP)
    patch(admin, start=f'Owner != "{MARKUP}" // {MARKUP}')
    pages = [admin.get(path) for path in ("/policy", "/policy/history", "/policy/versions/1")]
    pages += [alice.get("/policy"), opened(admin).press("save", {"start.text": MARKUP}).response]
    assert all("&lt;" in each.text and MARKUP not in each.text for each in pages)


def test_each_pool_has_its_own(admin):
    admin.rest("POST", "/pools", {"name": "other"})
    form = Form(admin, admin.get("/policy?pool=other")).press("add reservations")
    assert 'action="/policy?pool=other"' in form.response.text
    form.press("save")
    assert (in_force(admin)["version"], admin.rest("GET", "/pools/other/policy").json()["version"]) == (0, 1)


@pytest.mark.parametrize(
    ("command", "typed"),
    [
        *((command, {}) for command in ("add start", "remove groups.0", "remove start", "preset none", "switch", "")),
        *(("preview", typed) for typed in ({"start": "x"}, {"version": "x"}, {"groups.x.name": "a"})),
    ],
)
def test_a_form_that_we_did_not_make_is_refused(admin, command, typed):
    assert opened(admin).press(command, typed).status_code == 400


def test_the_preview_names_nodes_jobs_and_mistakes(admin, alice, bench):
    bench.node("small", cpus=1)
    bench.node("large", cpus=4)
    alice.submit(cpus=4)
    waiting = alice.submit(cpus=4)
    bench.settle()
    found = admin.rest("POST", f"{POLICY}/preview", {"start": "TotalCpus < 2", "rank": "Onwer == 1"}).json()
    assert (found["accepting"]["nodes"], found["refusing"]["nodes"]) == (["small"], ["large"])
    assert [(each["job_ids"], each["slots_after"]) for each in found["effects"]] == [([waiting], 0)]
    assert any(each["field"] == "rank" and "Owner" in each["text"] for each in found["warnings"])
    page = opened(admin).press("switch start").press("preview", {"start.text": "TotalCpus < 2"}).response.text
    assert "Left with nowhere to run" in page and f'href="/jobs/{waiting}"' in page
    assert "Owner" in [each["name"] for each in admin.rest("GET", f"{POLICY}/attributes").json()["items"]]
    assert in_force(admin)["version"] == 0
