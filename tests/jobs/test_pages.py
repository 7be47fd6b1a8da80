import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gridconsole.jobs.models import Job
from gridconsole.pools.models import Intent

MARKUP = '<img src=x onerror="alert(1)">'


def as_sent(response):
    """What a browser would post back from this page's form."""
    fields = [field for field in response.context["form"] if not field.field.disabled and field.value() is not False]
    return {field.name: re.sub(r"\r\n?|\n", "\r\n", str(field.value() or "")) for field in fields}


def test_the_form_submits_with_defaults_for_what_is_blank(alice):
    response = alice.post("/submit", {"command": "echo a\r\necho b", "memory_mb": "512 MiB", "rerunnable": "on"})
    job = Job.objects.get()
    assert response.url == f"/jobs/{job.id}"
    assert (job.script, job.memory_mb, job.cpus, job.time_limit_s) == ("echo a\necho b", 512, 1, None)


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("command", " "),
        ("command", "a\0"),
        ("cpus", "-1"),
        ("cpus", "two"),
        ("memory_mb", "much"),
        ("env", "oops"),
        ("pool", "none"),
    ],
)
def test_a_refused_form_names_the_field_and_keeps_what_was_typed(alice, field, typed):
    response = alice.post("/submit", {"command": "echo kept", "name": "my name", field: typed})
    assert response.status_code == 422 and list(response.context["form"].errors) == [field]
    assert 'value="my name"' in response.text and not Job.objects.exists()


def test_running_again_keeps_the_exact_request(alice):
    request = {
        "command": ["printf", "%s\r\n", "$HOME 'x'"],
        "env": {"F": "() {\n x\n}"},
        "cwd": "/w",
        "cwd_fallback": True,
    }
    first = alice.submit(**request, memory_mb=1500, time_limit_s=3601, rerunnable=False, priority=-2)
    alice.post(f"/submit?like={first}", as_sent(alice.get(f"/submit?like={first}")))
    again, original = Job.objects.values(*request, "memory_mb", "time_limit_s", "rerunnable", "priority", "script")
    assert again == original


def test_an_operators_edit_of_a_running_job_changes_only_the_time_limit(alice, operator, bench, monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)
    bench.node()
    job_id = alice.submit(time_limit_s=60, cwd="/w", cwd_fallback=True, env={"A": "1"}, memory_mb=100)
    bench.settle()
    form = as_sent(operator.get(f"/jobs/{job_id}/edit"))
    assert operator.post(f"/jobs/{job_id}/edit", {**form, "time_limit_s": "2h"}).status_code == 302
    assert Intent.objects.get().details == {"time_limit_s": 7200}


def test_markup_stays_text_on_every_page(admin, bench):
    agent = bench.node()
    job_id = admin.submit(
        name=MARKUP, command=[MARKUP], env={MARKUP.replace("=", ""): MARKUP}, cwd=f"/{MARKUP}", task_count=3
    )
    admin.rest("POST", "/tokens", {"label": MARKUP})
    bench.settle()
    agent.finish_all(stdout=MARKUP.encode(), stdout_size=len(MARKUP), reason=MARKUP)
    bench.settle()
    admin.rest("POST", "/nodes/n1/drain", {"reason": MARKUP})
    for path in ("/", "/jobs", f"/jobs/{job_id}", f"/jobs/{job_id}/edit", "/nodes", "/nodes/n1", "/tokens", "/audit"):
        page = admin.get(path).text
        assert "&lt;img src=x" in page and "<img src=x" not in page, path


def test_cancelling_many_first_says_how_many_and_asks_again_if_that_grows(alice):
    alice.submit(task_count=7)
    assert "Cancel 1 job?" in alice.post("/jobs/bulk", {"action": "cancel"}).text
    alice.submit()
    assert "It ends 8 tasks" in alice.post("/jobs/bulk", {"action": "cancel", "confirmed": 1}).text
    assert not Intent.objects.filter(action="cancel").exists()
    alice.post("/jobs/bulk", {"action": "cancel", "confirmed": 2})
    assert Intent.objects.filter(action="cancel").count() == 2


@pytest.mark.parametrize(
    "query", ["sort=nonsense", "page=0", "page=x", "page=99", "sort=-owner", "sort=run_s", "sort=state", "q=%E2%80%AE"]
)
@pytest.mark.parametrize("path", ["/jobs", "/nodes", "/users", "/audit", "/tokens", "/jump"])
def test_an_odd_url_never_breaks_a_list(admin, bench, path, query):
    bench.node()
    admin.submit()
    assert admin.get(f"{path}?{query}").status_code < 500


def test_the_queue_takes_the_same_queries_for_any_number_of_jobs(alice, django_assert_max_num_queries):
    alice.submit()
    with CaptureQueriesContext(connection) as queries:
        alice.get("/jobs")
    for_one = len(queries)
    for cpus in range(1, 60):
        alice.submit(cpus=cpus)
    with django_assert_max_num_queries(for_one):
        assert "1–50 of 60" in alice.get("/jobs").text  # noqa: RUF001


def test_the_form_reads_thousands_and_reports_every_problem_at_once(alice):
    form = alice.post("/submit", {"command": "true", "task_count": "1,000", "cpus": "two", "memory_mb": "lots"})
    assert set(form.context["form"].errors) == {"cpus", "memory_mb"}
