"""Admission to queues: their limits, the choice of one, and that edits and retries keep to them."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gridconsole.accounts.secrets import digest_of
from gridconsole.jobs.models import Job
from gridconsole.jobs.requests import JobRequest
from gridconsole.protocol import Outcome
from tests.jobs.test_pages import as_sent

SHORT = {"name": "short", "max_time_s": 600, "default_time_s": 300, "max_cpus": 4, "max_queued_per_user": 3}
LONG = {"name": "long", "max_time_s": 86400, "min_cpus": 2, "max_cpus": 64}


@pytest.fixture(autouse=True)
def _edits_do_not_wait(monkeypatch):
    monkeypatch.setattr("gridconsole.jobs.services._EDIT_WAIT_S", 0)


@pytest.fixture
def save(admin):
    def save(*queues, **parts):
        response = admin.rest("PATCH", "/pools/default/policy", {"queues": queues, **parts})
        assert response.status_code == 200, response.json()

    return save


def problems(response):
    assert response.status_code == 422, response.json()
    return response.json()["fields"]


def refusal(person, **fields):
    return problems(person.rest("POST", "/jobs", {"command": ["true"], **fields}))


def queue_of(person, **fields):
    return Job.objects.get(id=person.submit(**fields)).queue


def test_the_new_fields_come_back_and_survive_the_form(alice, save):
    save(LONG, resources=[{"name": "MATLAB", "count": 4}])
    deadline = (datetime.now(UTC) + timedelta(days=1)).replace(microsecond=0)
    job_id = alice.submit(queue="LONG", nodes=2, same="Rack", resources={"Matlab": 2}, deadline=deadline.isoformat())
    alice.cookies[settings.ZONE_COOKIE_NAME] = "Asia/Tokyo|540"
    again = alice.post(f"/submit?like={job_id}", as_sent(alice.get(f"/submit?like={job_id}")))
    for each in (f"/jobs/{job_id}", again.url):
        job = alice.rest("GET", each).json()
        assert [job[name] for name in ("queue", "nodes", "same", "resources")] == ["long", 2, "Rack", {"matlab": 2}]
        assert datetime.fromisoformat(job["deadline"]) == deadline
    assert [alice.rest("GET", f"/jobs?queue={name}").json()["count"] for name in ("Long", "short")] == [2, 0]


def test_a_typed_deadline_is_in_the_viewers_zone_and_can_be_edited(alice, bench):
    alice.cookies[settings.ZONE_COOKIE_NAME] = "Asia/Tokyo|540"
    alice.post("/submit", {"command": "true", "deadline": "2100-01-01T09:00"})
    job = Job.objects.get()
    assert job.deadline == datetime(2100, 1, 1, tzinfo=UTC)
    alice.rest("PATCH", f"/jobs/{job.id}", {"deadline": "2101-01-01T01:00+01:00"})
    bench.settle()
    assert Job.objects.get().deadline == datetime(2101, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"nodes": 4097}, "nodes", "at most 4,096"),
        ({"nodes": 2, "gpus_optional": True}, "gpus_optional", "one node"),
        ({"same": "a b"}, "same", "node attribute"),
        ({"resources": {"ansys": 1}}, "resources", "none named 'ansys' (resources: matlab)"),
        ({"resources": {"matlab": 5}}, "resources", "only 4 of matlab"),
        ({"resources": {"matlab": 1, "MATLAB": 1}}, "resources", "twice"),
        ({"deadline": "2020-01-01T00:00Z"}, "deadline", "passed"),
        ({"deadline": "2100-01-01T00:00"}, "deadline", "zone"),
        ({"queue": "short"}, "queue", "has no queues"),
    ],
)
def test_bad_fields_are_refused(alice, save, fields, field, words):
    save(resources=[{"name": "matlab", "count": 4}])
    assert words in refusal(alice, **fields)[field]


def test_a_key_stored_before_there_were_queues_still_matches(alice):
    body, key = {"command": ["true"]}, {"Idempotency-Key": "k"}
    first = alice.rest("POST", "/jobs", body, **key).json()["id"]
    stored = {
        *("command", "script", "name", "pool", "project", "task_count", "max_running", "cpus", "memory_mb"),
        *("gpus", "gpus_optional", "gpu_model", "gpu_memory_mb", "requirements", "rank", "attributes"),
        *("time_limit_s", "retries", "rerunnable", "priority", "cwd", "cwd_fallback", "env", "umask"),
    }
    Job.objects.update(
        request_digest=digest_of(json.dumps(JobRequest(**body).model_dump(include=stored), sort_keys=True))
    )
    assert alice.rest("POST", "/jobs", body, **key).json()["id"] == first
    assert alice.rest("POST", "/jobs", {**body, "nodes": 2}, **key).status_code == 409


def test_a_repeated_key_is_answered_though_its_job_filled_the_queue(alice, save):
    save(SHORT)
    ask = "POST", "/jobs", {"command": ["true"], "task_count": 3}
    assert len({alice.rest(*ask, **{"Idempotency-Key": "k"}).json()["id"] for _ in range(2)}) == 1


@pytest.mark.parametrize(
    ("fields", "field", "limit", "ending"),
    [
        ({"queue": "short", "time_limit_s": 601, "cpus": 2}, "time_limit_s", "10m (max_time_s)", "take it: long"),
        ({"queue": "short", "nodes": 3, "cpus": 2}, "cpus", "4 cores (max_cpus)", "take it: long"),
        ({"queue": "long"}, "cpus", "2 cores (min_cpus)", "take it: short"),
        ({"queue": "short", "task_count": 4}, "task_count", "(max_queued_per_user)", "No queue would take it"),
        ({"queue": "shut", "cpus": 2}, "queue", "is closed", "take it: short and long"),
        ({"queue": "nosuch"}, "queue", "no queue named 'nosuch'", "take it: short"),
        ({"cpus": 65}, "queue", "64 cores (max_cpus)", "queue shut is closed"),
    ],
)
def test_a_refusal_names_the_limit_and_the_queues_that_would_do(alice, save, fields, field, limit, ending):
    save(SHORT, LONG, {"name": "shut", "open": False})
    text = refusal(alice, **fields)[field]
    assert limit in text and text.endswith(ending)
    assert not Job.objects.exists()


def test_a_queue_is_for_its_users_and_for_jobs_of_its_projects(alice, bob, save):
    bob.user.projects.create(name="vision")
    save({"name": "theirs", "users": ["alice"], "projects": ["vision"]})
    assert queue_of(alice) == queue_of(bob, project="vision") == "theirs"
    assert "not for bob outside a project" in refusal(bob, queue="theirs")["project"]


def test_a_job_without_a_time_limit_gets_the_default_or_else_the_longest(alice, save):
    save(SHORT, LONG, {"name": "free"})
    jobs = [Job.objects.get(id=alice.submit(queue=name, cpus=2)) for name in ("short", "long", "free")]
    assert [job.time_limit_s for job in jobs] == [300, 86400, None]


def test_waiting_and_held_tasks_count_and_running_and_cancelled_ones_do_not(alice, bob, bench, save):
    save(SHORT)
    array, held = alice.submit(task_count=2), alice.submit()
    alice.rest("POST", f"/jobs/{held}/hold")
    bench.settle()
    assert "add 1 to 3" in refusal(alice)["queue"]
    bob.submit(task_count=3, cpus=2)
    assert bench.node().jobs_running == [array]
    alice.submit()
    assert refusal(alice, queue="short")
    alice.rest("POST", f"/jobs/{held}/cancel")
    alice.submit()


def test_the_choice_goes_by_priority_then_tightness_then_order(alice, save):
    save({**LONG, "name": "first"}, LONG, SHORT)
    assert queue_of(alice, cpus=2, time_limit_s=60, task_count=3) == "short"
    assert queue_of(alice, cpus=2, time_limit_s=60) == "first"  # The best is full.
    save(SHORT, {**LONG, "priority": 1})
    job_id = alice.submit(cpus=2, time_limit_s=60)
    assert "queue long was chosen" in alice.rest("GET", f"/jobs/{job_id}/timeline").json()["items"][0]["text"]


def test_a_job_without_a_time_limit_is_not_sent_where_it_would_be_killed_soonest(alice, save):
    save(LONG, SHORT)
    assert queue_of(alice, cpus=2) == "long"


def test_the_choice_looks_at_the_queues_nodes(alice, bench, save):
    for number in range(5):
        bench.node(f"c{number}", cpus=4)
    bench.node("g", cpus=4, gpus=1)
    bench.node("fat", cpus=4, memory_mb=65536)
    plain = "GPUs == 0 && Memory < 5000"
    save(
        {"name": "empty", "nodes": "false", "priority": 9},
        {"name": "gpu", "nodes": "GPUs > 0", "priority": 5},
        {"name": "bigmem", "nodes": "Memory > 5000", "priority": 5},
        {"name": "whole", "nodes": plain, "exclusive": True, "priority": 1},
        {"name": "plain", "nodes": plain},
    )
    asks = [{}, {"cpus": 4}, {"gpus": 1}, {"memory_mb": "32G"}]
    assert [queue_of(alice, **each) for each in asks] == ["plain", "whole", "gpu", "bigmem"]


def test_an_edit_keeps_to_the_limits(alice, bench, save):
    save(SHORT, LONG)
    alice.submit(queue="short", task_count=2)
    path = f"/jobs/{alice.submit(queue='long', cpus=2, task_count=2, time_limit_s=500)}"
    assert "max_cpus" in problems(alice.rest("PATCH", path, {"nodes": 33}))["cpus"]
    assert "max_time_s" in problems(alice.rest("PATCH", path, {"time_limit_s": "2d"}))["time_limit_s"]
    assert "max_queued_per_user" in problems(alice.rest("PATCH", path, {"queue": "short"}))["queue"]
    save(SHORT, {**LONG, "min_cpus": 8, "open": False})
    assert alice.rest("PATCH", path, {"time_limit_s": None, "name": "renamed"}).status_code == 200
    bench.settle()
    assert alice.rest("GET", path).json()["time_limit_s"] == 86400


def test_edits_that_only_together_break_a_limit_are_not_both_applied(alice, bench, save):
    save(SHORT)
    path = f"/jobs/{alice.submit()}"
    assert [alice.rest("PATCH", path, each).status_code for each in ({"nodes": 4}, {"cpus": 4})] == [200, 200]
    bench.settle()
    assert Job.objects.values_list("nodes", "cpus").get() == (4, 1)
    assert "outside its queue's limits" in alice.rest("GET", f"{path}/timeline").json()["items"][-1]["text"]


def test_an_edit_that_is_still_pending_takes_up_its_room(alice, save):
    save(SHORT, LONG)
    job_id = alice.submit(queue="long", cpus=2, task_count=3, time_limit_s=60)
    assert alice.rest("PATCH", f"/jobs/{job_id}", {"queue": "short"}).status_code == 200
    assert "add 1 to 3" in refusal(alice, queue="short")["queue"]


def test_a_job_from_before_the_queues_gets_one_when_it_grows(alice, bench, save):
    job_id = alice.submit()
    save(SHORT, LONG)
    assert "no queue" in problems(alice.rest("PATCH", f"/jobs/{job_id}", {"cpus": 100}))["cpus"]
    alice.rest("PATCH", f"/jobs/{job_id}", {"cpus": 8})
    bench.settle()
    assert Job.objects.values_list("queue", "time_limit_s").get() == ("long", 86400)


def test_a_job_from_before_the_queues_gets_one_when_it_is_retried(alice, bench, save):
    agent, job_id = bench.node(), alice.submit()
    bench.run_to_the_end(Outcome.FAILED, 1)
    save(LONG)
    assert "no queue" in problems(alice.rest("POST", f"/jobs/{job_id}/retry"))["cpus"]
    save(LONG, SHORT)
    assert alice.rest("POST", f"/jobs/{job_id}/retry").status_code == 200
    bench.settle()
    assert Job.objects.values_list("queue", "time_limit_s", "running").get() == ("short", 300, 1)
    assert list(agent.works.values())[-1].time_limit_s == 300


def test_an_operator_extends_a_running_job_but_a_retry_is_within_the_limit_again(alice, operator, bench, save):
    save(SHORT)
    path = f"/jobs/{alice.submit()}"
    agent = bench.node()
    assert alice.rest("PATCH", path, {"queue": None, "nodes": 2}).json()["fields"].keys() == {"queue", "nodes"}
    assert operator.rest("PATCH", path, {"time_limit_s": "1h"}).status_code == 200
    bench.settle()
    assert [work.time_limit_s for work in agent.works.values()] == [3600]
    bench.run_to_the_end(Outcome.FAILED, 1)
    assert "max_time_s" in problems(alice.rest("POST", f"{path}/retry"))["time_limit_s"]
    assert "It cannot be retried: queue short" in alice.post(f"{path}/retry", follow=True).text


def test_retries_take_up_room_singly_and_in_bulk(alice, bench, save):
    save(SHORT)
    bench.node()
    failed = []
    for _ in range(2):
        failed.append(alice.submit(task_count=2))
        bench.run_to_the_end(Outcome.FAILED, 1)
    assert alice.rest("POST", "/jobs/bulk", {"action": "retry", "ids": failed}).json() == {"count": 1}
    assert "add 2 to 2" in problems(alice.rest("POST", f"/jobs/{failed[1]}/retry"))["queue"]
    assert refusal(alice, task_count=2)


def test_the_form_offers_the_queues_that_one_may_use(alice, save):
    save(SHORT, {**LONG, "users": ["bob"]}, {"name": "shut", "open": False})
    page = alice.get("/submit").text
    assert (
        "short: up to 10m, 1 to 4 cores, at most 3 waiting" in page
        and 'value="long"' not in page
        and "shut" not in page
    )
    assert "It went to queue short" in alice.post("/submit", {"command": "true"}, follow=True).text


def test_without_queues_admission_costs_one_query(alice):
    from gridconsole.jobs import services

    with CaptureQueriesContext(connection) as queries:
        services.submit(alice.user, JobRequest(command=["true"]))
    reads = [each["sql"] for each in queries if each["sql"].startswith("SELECT")]
    assert len(reads) == 2 and "pools_pool" in reads[0] and "policy_policyversion" in reads[1]
