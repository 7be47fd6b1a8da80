"""GPUs, expressions, attributes and the project: what a job may ask, through REST and the forms."""

import pytest

from gridconsole.accounts.models import AuditEvent, Project
from gridconsole.jobs.models import Attempt, Job
from gridconsole.pools.models import Intent, Node
from tests.jobs.test_pages import MARKUP, as_sent

REQUEST = {
    "gpus": 2,
    "gpu_model": "A100",
    "gpu_memory_mb": 40961,
    "gpus_optional": True,
    "requirements": 'OpSys == "LINUX"\n  && Memory > 7',
    "rank": "Memory",
    "attributes": {"GPGPU": "True", "Sizes": "{1,\n 2}"},
    "project": "vision",
}
NO_GPU = {"gpus": 0, "gpu_model": "", "gpu_memory_mb": None, "gpus_optional": False}


@pytest.fixture(autouse=True)
def vision(alice, monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)
    Project.objects.create(name="others")
    return alice.user.projects.create(name="vision")


def asked(person, job_id, fields=REQUEST):
    job = person.rest("GET", f"/jobs/{job_id}").json()
    return {name: job[name] for name in fields}


def edit_intent():
    return Intent.objects.get(action=Intent.Action.EDIT).details


def test_a_request_comes_back_as_it_was_given(alice):
    assert asked(alice, alice.submit(**REQUEST)) == REQUEST


@pytest.mark.parametrize("described", [{"gpu_model": "a100"}, {"gpu_memory_mb": "24G"}, {"gpus_optional": True}])
def test_describing_a_gpu_asks_for_one(alice, described):
    assert asked(alice, alice.submit(**described))["gpus"] == 1
    alice.rest("PATCH", f"/jobs/{alice.submit()}", described)
    assert edit_intent()["gpus"] == 1
    refused = alice.rest("POST", "/jobs", {"command": ["true"], "gpus": 0, **described})
    assert refused.json()["fields"].keys() == described.keys()


def test_editing_to_no_gpus_drops_their_description(alice):
    alice.rest("PATCH", f"/jobs/{alice.submit(**REQUEST)}", {"gpus": 0})
    assert edit_intent() == NO_GPU


def test_editing_the_model_keeps_the_count(alice):
    alice.rest("PATCH", f"/jobs/{alice.submit(**REQUEST)}", {"gpu_model": "H100"})
    assert edit_intent() == {"gpu_model": "H100"}


def test_attributes_may_be_named_as_in_a_submit_file(alice):
    job_id = alice.submit(attributes={"+GPGPU": "True", "my.Team": '"red"'})
    assert asked(alice, job_id)["attributes"] == {"GPGPU": "True", "Team": '"red"'}


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("gpus", -1, "at least 0"),
        ("gpus", True, "whole number"),
        ("gpu_memory_mb", "lots", "not a size"),
        ("gpu_model", "a\nb", "one line"),
        ("requirements", "Memory > > 1", "column 10"),
        ("rank", "(1", "column 3"),
        ("attributes", {"A": "1 +"}, "A, column 4"),
        ("attributes", {"+owner": '"bob"'}, "Owner is set by gridconsole"),
        ("attributes", {"MY.AcctGroup": '"others"'}, "AcctGroup is set by gridconsole"),
        ("attributes", {"+A": "1", "MY.A": "2"}, "twice"),
        ("attributes", {"++A": "1"}, "not an attribute's name"),
        ("attributes", ["A"], "must be an object"),
        ("project", "others", "their projects: vision"),
        ("project", "nothing", "their projects: vision"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(alice, field, value, cause):
    submitted = alice.rest("POST", "/jobs", {"command": ["true"], field: value})
    for response in (submitted, alice.rest("PATCH", f"/jobs/{alice.submit()}", {field: value})):
        assert response.status_code == 422 and cause in response.json()["fields"][field]


def test_an_edit_is_written_as_columns_and_the_project_is_the_owners(alice, operator, vision):
    job_id = alice.submit()
    operator.user.projects.add(Project.objects.get(name="others"))
    assert operator.rest("PATCH", f"/jobs/{job_id}", {"project": "others"}).status_code == 422
    operator.rest("PATCH", f"/jobs/{job_id}", REQUEST)
    assert "project = vision" in AuditEvent.objects.first().detail
    Job.objects.filter(id=job_id).update(**edit_intent())
    assert edit_intent()["project_id"] == vision.id and asked(alice, job_id) == REQUEST


def test_none_of_them_changes_while_tasks_run(alice):
    job_id = alice.submit()
    Job.objects.update(running=1)
    response = alice.rest("PATCH", f"/jobs/{job_id}", REQUEST)
    assert response.status_code == 409 and response.json()["fields"].keys() == REQUEST.keys()
    form = alice.get(f"/jobs/{job_id}/edit").context["form"]
    assert all(form.fields[name].disabled for name in REQUEST)


@pytest.mark.parametrize("running", [0, 1])
def test_the_edit_form_leaves_alone_what_was_not_retyped(alice, vision, running):
    job_id = alice.submit(**REQUEST)
    Job.objects.update(running=running)
    vision.members.clear()
    alice.post(f"/jobs/{job_id}/edit", {**as_sent(alice.get(f"/jobs/{job_id}/edit")), "name": "new"})
    assert edit_intent() == {"name": "new"}


def test_running_again_keeps_them(alice):
    url = f"/submit?like={alice.submit(**REQUEST)}"
    alice.post(url, as_sent(alice.get(url)))
    assert Job.objects.count() == 2 and asked(alice, Job.objects.first().id) == REQUEST


def test_the_form_reads_attribute_lines_and_offers_ones_own_projects(alice, bob):
    lines = "+GPGPU=True\r\n\r\n# a comment\r\nMY.Same = A =?= B"
    alice.post("/submit", {"command": "true", "attributes": lines, "gpu_memory_mb": "24G"})
    job = Job.objects.get()
    assert (job.attributes, job.gpus, job.gpu_memory_mb) == ({"GPGPU": "True", "Same": "A =?= B"}, 1, 24576)
    assert alice.get("/submit").context["form"].projects == ["vision"]
    assert 'name="project"' not in bob.get("/submit").text


@pytest.mark.parametrize(
    ("field", "typed", "cause"),
    [
        ("requirements", "Memory + * 1", "olumn 10"),
        ("attributes", "A = 1\nGPGPU", "Line 2 is not"),
        ("attributes", "A = 1\nA = 2", "a second time"),
        ("attributes", "+Owner = 1", "set by gridconsole"),
    ],
)
def test_a_refused_form_unfolds_and_keeps_what_was_typed(alice, field, typed, cause):
    response = alice.post("/submit", {"command": "true", field: typed})
    form = response.context["form"]
    assert cause in form.errors[field][0] and form.is_matching_unfolded and typed in response.text


def test_expressions_are_private_and_markup_in_them_stays_text(alice, bob):
    quoted = '"' + MARKUP.replace('"', "'") + '"'
    job_id = alice.submit(requirements=f"A == {quoted}", rank=quoted, attributes={"A": quoted}, gpus=1)
    for path in (f"/jobs/{job_id}", f"/jobs/{job_id}/edit"):
        assert alice.get(path).text.count("&lt;img src=x") >= 3 and "<img src=x" not in alice.get(path).text
    assert "img src=x" not in bob.get(f"/jobs/{job_id}").text
    seen = asked(bob, job_id)
    assert (seen["gpus"], seen["requirements"], seen["rank"], seen["attributes"]) == (1, None, None, None)


def test_an_attempt_shows_its_slot_and_gpus(alice, pool):
    job_id = alice.submit(gpus=2)
    where = {"node": Node.objects.create(name="n1", pool=pool), "slot": 3, "gpu_uuids": "GPU-a,GPU-b"}
    Attempt.objects.create(
        id=1, job_id=job_id, task_index=0, number=1, cpus=1, memory_mb=1, state="evicted", current=False, **where
    )
    (attempt,) = alice.rest("GET", f"/jobs/{job_id}/tasks/0").json()["attempts"]
    assert (attempt["state"], attempt["slot"], attempt["gpu_uuids"]) == ("evicted", 3, ["GPU-a", "GPU-b"])
    page = alice.get(f"/jobs/{job_id}").text
    assert all(text in page for text in ("slot 3", "GPU-b", "state evicted"))
