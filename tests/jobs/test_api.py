import json

import pytest

from gridconsole.jobs.models import Job
from gridconsole.protocol import Outcome

BAD = [
    ("command", []),
    ("command", [""]),
    ("command", ["  "]),
    ("command", "echo hi"),
    ("command", ["echo", "a\0b"]),
    ("command", ["echo", 5]),
    ("command", ["echo", "\ud800"]),
    ("command", ["echo", "x" * 200_000]),
    ("command", None),
    ("name", "a\0b"),
    ("name", "\x1b[31m"),
    ("name", "x" * 201),
    ("pool", "nowhere"),
    ("pool", "a\0"),
    ("task_count", 0),
    ("task_count", 10**30),
    ("task_count", 1.5),
    ("task_count", True),
    ("max_running", -1),
    ("cpus", 0),
    ("cpus", -1),
    ("cpus", 10**9),
    ("memory_mb", -5),
    ("memory_mb", "lots"),
    ("memory_mb", 10**20),
    ("memory_mb", float("nan")),
    ("time_limit_s", 0),
    ("time_limit_s", "90"),
    ("time_limit_s", "9999d"),
    ("retries", -1),
    ("priority", 10**6),
    ("rerunnable", "no"),
    ("cwd", "relative"),
    ("cwd", "/a\0"),
    ("env", {"A=B": "c"}),
    ("env", {"A": "\0"}),
    ("env", {"\0": "a"}),
    ("env", {"A": 1}),
    ("env", ["A"]),
    ("colour", "blue"),
]


@pytest.mark.parametrize(("field", "value"), BAD, ids=[f"{field}-{number}" for number, (field, _) in enumerate(BAD)])
def test_bad_input_is_refused_by_name(alice, field, value):
    response = alice.rest("POST", "/jobs", {"command": ["true"], field: value})
    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"{field}: ")
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"null", b"\xff", b"[" * 100_000, b"", b'{"cpus": ' + b"9" * 5000 + b"}"], ids=range(7)
)
def test_an_unreadable_body_is_refused(alice, body):
    response = alice.rest("POST", "/jobs", body)
    assert 400 <= response.status_code < 500
    assert response.json()["detail"].startswith(("body: ", "command: "))


@pytest.mark.parametrize(
    ("path", "word"),
    [
        ("/jobs?limit=-1", "limit"),
        ("/jobs?offset=x", "offset"),
        ("/jobs?state=odd", "state"),
        ("/jobs?pool=nowhere", "pool"),
        ("/jobs?q=%00", "q"),
        ("/jobs/" + "9" * 30, "no job"),
        ("/jobs/{}/tasks/1", "no task 1"),
        ("/jobs/{}/tasks/0/stdin", "stream"),
        ("/jobs/{}/tasks/0/stdout?attempt=4", "no attempt 4"),
        ("/nowhere", "nothing"),
    ],
)
def test_a_bad_address_names_its_cause(alice, path, word):
    response = alice.rest("GET", path.format(alice.submit()))
    assert 400 <= response.status_code < 500 and word in response.json()["detail"]


def test_the_wrong_method_is_refused_in_json(alice):
    response = alice.rest("DELETE", "/jobs")
    assert response.status_code == 405 and "POST" in response.json()["detail"]


def test_a_job_comes_back_with_its_effective_request(alice):
    job = alice.rest("POST", "/jobs", {"command": ["true"], "memory_mb": "4G", "time_limit_s": "1-12:00:00"}).json()
    expected = {
        "owner": "alice",
        "pool": "default",
        "state": "queued",
        "cpus": 1,
        "memory_mb": 4096,
        "time_limit_s": 129600,
    }
    assert job.items() >= expected.items()
    assert job["counts"] == {"queued": 1, "running": 0, "completed": 0, "failed": 0, "cancelled": 0}


def test_a_repeated_idempotency_key_returns_the_first_job(alice, bob):
    def send(person, *command):
        return person.rest("POST", "/jobs", {"command": command}, **{"Idempotency-Key": "k"})

    first = send(alice, "true").json()["id"]
    assert send(alice, "true").json()["id"] == first
    assert send(alice, "false").status_code == 409
    assert send(bob, "true").json()["id"] != first
    assert Job.objects.count() == 2


def test_a_script_saved_on_windows_is_the_clean_script(alice):
    assert Job.objects.get(id=alice.submit(script="\ufeff#!/bin/sh\r\necho a\r\n")).script == "#!/bin/sh\necho a\n"


def test_lists_are_filtered_and_paged(alice, bob):
    ids = [alice.submit(name=f"run {number}") for number in range(3)] + [bob.submit(name="other")]

    def found(query):
        page = alice.rest("GET", f"/jobs?{query}").json()
        return [job["id"] for job in page["items"]], page["count"]

    assert found("limit=2&offset=1") == ([ids[2], ids[1]], 4)
    assert found("mine=true&q=RUN 1") == ([ids[1]], 1)
    assert found("owner=bob") == ([ids[3]], 1)
    assert found("q=" + "9" * 30) == found("state=failed") == ([], 0)


def test_tasks_are_listed_by_state(alice, bench):
    agent, job_id = bench.node(cpus=2), alice.submit(task_count=100)
    bench.settle()
    bench.now += 2
    agent.finish(min(agent.running), Outcome.FAILED, 3)
    bench.settle()

    def indices(query):
        return [task["index"] for task in alice.rest("GET", f"/jobs/{job_id}/tasks?{query}").json()["items"]]

    assert (indices("state=failed"), indices("state=running")) == ([0], [1, 2])
    assert indices("state=queued&offset=95") == indices("offset=98") == [98, 99]


@pytest.mark.parametrize(
    ("header", "status", "body"),
    [("bytes=2-4", 206, b"234"), ("bytes=7-", 206, b"789"), ("bytes=-2", 206, b"89"), ("lines=1", 200, b"0123456789")],
)
def test_output_supports_ranges(alice, bench, header, status, body):
    agent, job_id = bench.node(), alice.submit()
    bench.settle()
    agent.finish_all(stdout=b"0123456789", stdout_size=10)
    bench.settle()
    response = alice.rest("GET", f"/jobs/{job_id}/tasks/0/stdout", Range=header)
    assert (response.status_code, response.content) == (status, body)
    assert alice.rest("GET", f"/jobs/{job_id}/tasks/0/stdout", Range="bytes=10-").status_code == 416


def test_actions_that_make_no_sense_are_conflicts(alice, bench):
    bench.node()
    job_id = alice.submit()
    bench.run_to_the_end()
    assert {alice.rest("POST", f"/jobs/{job_id}/{each}").status_code for each in ("cancel", "hold", "retry")} == {409}
    assert alice.rest("PATCH", f"/jobs/{job_id}", {"cpus": 2}).status_code == 409


def test_a_bulk_action_passes_over_other_peoples_jobs(alice, bob, bench):
    mine, theirs = [alice.submit(), alice.submit()], bob.submit()
    body = {"action": "cancel", "filter": {"state": "queued"}}
    assert alice.rest("POST", "/jobs/bulk?dry_run=true", body).json() == {"count": 2}
    assert alice.rest("POST", "/jobs/bulk", body).json() == {"count": 2}
    bench.settle()
    assert dict(Job.objects.values_list("id", "state")) == {**dict.fromkeys(mine, "cancelled"), theirs: "queued"}
    assert alice.rest("POST", "/jobs/bulk", {"action": "cancel"}).status_code == 422


def test_openapi_describes_the_fixed_routes(client, db):
    paths = json.loads(client.get("/api/v1/openapi.json").content)["paths"]
    assert {"/api/v1/jobs", "/api/v1/jobs/{job_id}/why", "/api/v1/nodes/{name}/drain"} <= paths.keys()
