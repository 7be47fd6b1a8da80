"""The form and the job page, for jobs with files, indices and waits."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent
from tests.jobs.test_pages import as_sent

OWN_COMMANDS = [{"count": 2, "command": ["echo", "low", "%{task}"]}, {"count": 3, "command": ["echo", "high"]}]


def stored(job):
    columns = ("staging", "indices", "task_count", "notify", "disk_mb", "exclusive", "periodic_hold", "after_any")
    waits = job.dependencies.order_by("id").values_list("upstream", "when", "by_task", "task")
    return [getattr(job, name) for name in columns], list(job.groups.values_list("first", "variant")), list(waits)


@pytest.fixture
def elaborate(alice):
    upstream = alice.submit(indices="0-30", name="before")
    return alice.submit(
        indices="3,10-11,20-21",
        groups=OWN_COMMANDS,
        after=[{"job": upstream, "by_task": True}, {"job": upstream, "task": 0, "when": "ended"}],
        after_any=True,
        outputs=[{"path": "out", "to": "out.%{task}", "optional": True}],
        checkpoint={"files": ["state"], "signal": "USR1", "exit_code": 85},
        stdout="log.%{task}",
        results_to="/home/a",
        placeholders=True,
        dialect="htcondor",
        notify=["cancelled"],
        disk_mb=1500,
        exclusive=True,
        periodic_hold="NumJobStarts > 3",
    )


def test_running_again_loses_nothing(alice, elaborate):
    form = alice.get(f"/submit?like={elaborate}")
    assert "each task&#x27;s own command" in form.text
    assert alice.post(f"/submit?like={elaborate}", as_sent(form)).status_code == 302
    assert stored(Job.objects.first()) == stored(Job.objects.get(id=elaborate))


@pytest.mark.parametrize("path", ["/submit?like={}", "/jobs/{}/edit"])
def test_a_command_that_would_never_run_is_refused(alice, elaborate, path):
    path = path.format(elaborate)
    response = alice.post(path, as_sent(alice.get(path)) | {"command": "echo new"})
    assert list(response.context["form"].errors) == ["command"]


def test_an_edit_changes_only_what_was_retyped(alice, elaborate, monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)
    path = f"/jobs/{elaborate}/edit"
    alice.post(path, as_sent(alice.get(path)) | {"disk_mb": "3G"})
    assert Intent.objects.get(action="edit").details == {"disk_mb": 3072}


def test_the_form_sends_files_and_running_again_keeps_them(alice):
    typed = {"command": "cat a", "indices": "5-6", "outputs": "one\r\ntwo", "checkpoint_files": "state"}
    first = alice.post("/submit", typed | {"inputs": SimpleUploadedFile("a", b"data")}).url.rpartition("/")[2]
    alice.post(f"/submit?like={first}", as_sent(alice.get(f"/submit?like={first}")))
    again, original = Job.objects.all()
    assert stored(again) == stored(original) and (again.task_count, again.staged.checkpoint.grace_s) == (2, 60)
    assert [each.path for each in (*again.staged.inputs, *again.staged.outputs)] == ["a", "one", "two"]


@pytest.mark.parametrize(
    ("field", "typed"), [("after", "soon"), ("after", "99"), ("indices", "9-1"), ("outputs", "../x"), ("disk_mb", "x")]
)
def test_a_new_fields_problem_is_shown_on_it(alice, field, typed):
    assert list(alice.post("/submit", {"command": "true", field: typed}).context["form"].errors) == [field]


def test_the_page_starts_at_the_first_index_and_links_both_ways(alice, bob, elaborate):
    page, upstream = alice.get(f"/jobs/{elaborate}").text, Job.objects.get(name="before").id
    for text in ("Task 3", "echo low 3", "/home/a/log.3", "SIGUSR1", "NumJobStarts &gt; 3", "1500 MiB", "task by task"):
        assert text in page
    assert f'href="/jobs/{upstream}"' in page and f'href="/jobs/{elaborate}"' in alice.get(f"/jobs/{upstream}").text
    assert "echo high" in alice.get(f"/jobs/{elaborate}?task=21").text
    assert "/home/a" not in bob.get(f"/jobs/{elaborate}").text


def test_one_task_can_be_cancelled_by_its_owner(alice, bob, bench):
    job_id = alice.submit(indices="5-7")
    assert bob.post(f"/jobs/{job_id}/cancel-task", {"task": "6"}).status_code == 403
    assert alice.post(f"/jobs/{job_id}/cancel-task", {"task": "6"}).url == f"/jobs/{job_id}?task=6"
    bench.settle()
    assert Job.objects.values_list("queued", "cancelled").get() == (2, 1)
