"""Who may see, run and change a template, and what it takes from a job."""

import pytest

from gridconsole.jobs.models import Job
from gridconsole.jobtemplates.models import Template
from tests.conftest import Person
from tests.jobtemplates.conftest import preview, save
from tests.packages.conftest import publish, versions_of

JOB = {"command": ["run"]}


def run(person, name="train", query="", **body):
    return person.rest("POST", f"/templates/{name}/run{query}", body)


def change(person, **fields):
    return person.rest("PATCH", "/templates/train", fields)


def test_a_private_template_is_hidden_even_from_admins(alice, bob, admin):
    save(alice, JOB)
    page = Template.objects.get().get_absolute_url()
    for person in (bob, admin):
        assert person.rest("GET", "/templates").json()["count"] == 0
        assert run(person, query="?owner=alice").status_code == 404
        assert {person.get(page + rest).status_code for rest in ("", "/edit", "/copy")} == {404}
        assert {person.post(page + rest).status_code for rest in ("", "/preview", "/delete")} == {404}


def test_members_run_it_as_themselves_and_cannot_change_it(alice, bob, admin, physics):
    save(alice, JOB, project="physics")
    job = Job.objects.get(id=run(bob).json()["id"])
    assert (job.owner, job.name) == (bob.user, "train")
    assert run(Person("carol", "user")).status_code == 404
    assert change(bob, job=JOB).status_code == change(admin, job=JOB).status_code == 403
    assert bob.get(f"{Template.objects.get().get_absolute_url()}/edit").status_code == 403
    assert bob.rest("DELETE", "/templates/train").status_code == 403
    assert admin.rest("DELETE", "/templates/train").status_code == 204


def test_leaving_the_project_ends_both_running_and_rewriting(alice, bob, physics):
    save(alice, JOB, project="physics")
    physics.members.clear()
    assert run(bob).status_code == 404
    assert "project" in change(alice, job={"command": ["other"]}).json()["fields"]
    assert change(alice, project=None).json()["project"] is None


def test_it_gives_the_runner_no_more_than_they_may_ask_for(alice, bob, physics):
    publish(alice)
    save(alice, JOB | {"packages": ["solver"]}, project="physics")
    assert "packages" in run(bob).json()["fields"]


def test_ones_own_name_comes_first_and_others_must_be_told_apart(alice, bob, physics):
    physics.members.add((carol := Person("carol", "user")).user)
    for person in (alice, bob):
        save(person, JOB, project="physics")
    assert save(alice, JOB, name="TRAIN").status_code == 409
    assert run(bob).json()["template"] == "bob/train"
    assert "alice/train, bob/train" in run(carol).json()["detail"]
    assert run(carol, query="?owner=alice").json()["template"] == "alice/train"


def test_a_run_is_refused_if_the_template_changed_since_it_was_seen(alice, bob, physics):
    save(alice, JOB, project="physics")
    assert change(alice, job={"command": ["other"]}).json()["revision"] == 2
    assert run(bob, revision=1).status_code == 409
    page = bob.post(Template.objects.get().get_absolute_url(), {"revision": "1"})
    assert "has been changed since you saw it" in page.text and not Job.objects.exists()


def test_a_repeated_run_makes_one_job(alice):
    save(alice, JOB)
    ids = {alice.rest("POST", "/templates/train/run", {}, **{"Idempotency-Key": "k"}).json()["id"] for _ in range(2)}
    assert len(ids) == Job.objects.count() == 1


def test_showing_variables_to_a_project_needs_a_yes(alice, physics):
    save(alice, JOB | {"env": {"KEY": "secret", "MODE": "{{mode}}"}}, "mode")
    assert "values of KEY." in change(alice, project="physics").json()["fields"]["share_env"]
    assert change(alice, project="physics", share_env=True).status_code == 200
    assert change(alice, description="Still the same").status_code == 200
    assert change(alice, job=JOB | {"env": {"KEY": "newer secret"}}).status_code == 422


def test_a_job_gives_its_request_without_its_environment(alice, bob):
    publish(alice)
    asked = {"command": ["run", "a b"], "cpus": 2, "memory_mb": 3072, "time_limit_s": 5400, "indices": "1-5:2"}
    asked |= {"groups": [{"count": 2, "cwd": "/a"}, {"count": 1, "cwd": "/b"}], "retries": 1}
    job_id = alice.submit(**asked, packages=["solver"], env={"KEY": "secret", "MODE": "fast"}, outputs=["*.csv"])
    assert save(bob, from_job=job_id).status_code == 403
    saved = save(alice, from_job=job_id, keep_env=["MODE"]).json()
    assert saved["warnings"] == [f"Left out of job {job_id}: 1 of its environment variables."]
    made = preview(alice)
    assert {name: made[name] for name in asked} == asked
    assert made["env"] == {"MODE": "fast"} and made["outputs"][0]["path"] == "*.csv"
    publish(alice, files={"run": b"two"})
    assert versions_of(alice, run(alice).json()["id"]) == ["solver@2"]


def test_a_job_that_asked_for_no_mail_gives_a_template_that_does(alice):
    save(alice, from_job=alice.submit(notify=[]))
    assert Job.objects.get(id=run(alice).json()["id"]).notify == []


def test_a_job_that_has_been_through_many_workers_gives_a_template_that_runs(alice):
    job_id = alice.submit(workers={}, max_running=4)
    Job.objects.filter(id=job_id).update(task_count=50)
    save(alice, from_job=job_id)
    assert run(alice).status_code == 201


def test_a_job_files_own_variables_stay_and_are_no_secret(alice, physics):
    env = {"SLURM_ARRAY_TASK_ID": "%{task}", "SLURM_NNODES": "1"}
    job_id = alice.submit(script="true", dialect="slurm", placeholders=True, env=env | {"SLURM_JWT": "secret"})
    assert save(alice, from_job=job_id, project="physics").json()["job"]["env"] == env
    assert "directives were read once" in alice.get(f"{Template.objects.get().get_absolute_url()}/edit").text


@pytest.mark.parametrize("runs", [{"command": ["run", "a b", "{{ size }}"]}, {"script": "\n#!/bin/sh\necho 'é'\n"}])
def test_saving_the_editor_untouched_changes_nothing(alice, runs):
    job = runs | {"cpus": "{{n}}", "memory_mb": "4G", "time_limit_s": 90, "env": {"A": " x\ny"}, "retries": 2}
    parameters = [{"name": "size", "choices": ["a,b", "c"]}, {"name": "n", "type": "integer"}]
    save(alice, job, *parameters, {"name": "note", "default": ""})
    before, path = preview(alice, size="a,b", n=2), f"{Template.objects.get().get_absolute_url()}/edit"
    form = alice.get(path).context["form"]
    typed = {each.name: each.value() for each in form if each.value() is not None}
    typed |= {f"parameter_{column}": [row[column] for row in form.rows] for column in form.rows[0]}
    assert alice.post(path, typed).status_code == 302
    assert preview(alice, size="a,b", n=2) == before


def test_the_editor_keeps_what_was_typed_when_it_refuses(alice):
    typed = {"name": "train", "runs_as": "command", "runs": "run {{ v }}", "time_limit_s": "30"}
    page = alice.post("/templates/new", typed)
    assert "needs a unit" in page.context["form"].errors["time_limit_s"][0] and "run {{ v }}" in page.text
    assert "other" in alice.post("/templates/new", typed | {"other": "[1"}).context["form"].errors


def test_its_text_stays_text_on_every_page(alice):
    markup = "<img src=x>"
    parameter = {"name": "v", "default": markup, "choices": [markup], "help": markup}
    save(alice, {"command": ["run", markup], "env": {"A": markup}, "name": markup}, parameter, description=markup)
    path = Template.objects.get().get_absolute_url()
    for page in (*map(alice.get, ("/templates", path, f"{path}/edit")), alice.post(f"{path}/preview")):
        assert "&lt;img src=x&gt;" in page.text and markup not in page.text
