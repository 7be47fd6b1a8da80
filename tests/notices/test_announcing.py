"""Which ends become notices, and that each does once."""

from datetime import timedelta

import pytest
from django.db.models import F, QuerySet

from gridconsole.jobs.models import Job
from gridconsole.notices import announcing, timing
from gridconsole.notices.models import Notice
from gridconsole.notices.tasks import remove_old_notices
from gridconsole.protocol import Outcome
from tests import flows
from tests.flows import step


def told(person, query=""):
    announcing.announce()
    return person.rest("GET", f"/notices{query}").json()["items"]


def test_only_its_owner_is_told_and_only_when_it_has_ended(bench, node, alice, admin):
    job = alice.submit(name="train")
    bench.settle()
    assert told(alice) == []
    bench.now += 90
    bench.run_to_the_end()
    [notice] = told(alice)
    assert (notice["title"], notice["text"]) == (f"Job {job} (train) completed", "It ran for 1m 30s.")
    assert notice["url"].endswith(f"/jobs/{job}") and not notice["is_read"] and notice["mail"] == "unwanted"
    assert told(admin) == []
    assert admin.get(f"/notices/{notice['id']}").status_code == 404
    assert admin.rest("POST", "/notices/read", {"ids": [notice["id"]]}).json() == {"count": 0}


def test_an_array_is_one_notice_that_names_its_first_failure(bench, node, alice):
    job = alice.submit(task_count=4)
    bench.settle()
    node.finish_task(job, 3, Outcome.FAILED, 9)
    node.finish_task(job, 2, Outcome.FAILED, 7)
    bench.run_to_the_end()
    [notice] = told(alice)
    assert notice["end"] == "failed"
    assert notice["text"].startswith("Of 4 tasks: 2 completed, 2 failed. Task 2 failed on n1. Exited with code 7.")


def test_a_retried_job_ends_again(bench, node, alice):
    job = alice.submit()
    bench.settle()
    node.finish_all(Outcome.FAILED, 137, reason="It used too much memory.")
    bench.settle()
    assert "It failed on n1. It used too much memory." in told(alice)[0]["text"]
    bench.now += 1
    alice.rest("POST", f"/jobs/{job}/retry")
    bench.run_to_the_end()
    assert [each["end"] for each in told(alice)] == ["completed", "failed"]


def test_a_cancellation_is_news_only_if_it_was_not_ones_own(bench, alice, operator):
    own, other = alice.submit(), alice.submit()
    alice.submit(after=[{"job": own}], cancel_if_stranded=True)
    alice.rest("POST", f"/jobs/{own}/cancel")
    operator.rest("POST", f"/jobs/{other}/cancel")
    bench.settle()
    bench.pass_time(2)
    skipped, by_operator, by_owner = sorted(told(alice), key=lambda each: -each["job_id"])
    assert (by_owner["text"], by_owner["is_read"]) == ("Cancelled by alice.", True)
    assert (by_operator["text"], by_operator["is_read"]) == ("Cancelled by olga.", False)
    assert skipped["text"].startswith(f"It was skipped. It waits for job {own} to succeed")


def test_a_crash_neither_drops_a_notice_nor_repeats_one(bench, node, alice, monkeypatch):
    alice.submit()
    bench.run_to_the_end()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(QuerySet, "update", lambda *_, **__: (_ for _ in ()).throw(SystemExit))
        announcing.announce()
    assert not Notice.objects.exists()
    bench.restart()
    bench.settle()
    assert len(told(alice)) == 1
    Job.objects.update(needs_notice=True)  # As a second worker, which read it at the same time, would find it.
    assert len(told(alice)) == 1 and not Job.objects.filter(needs_notice=True).exists()


def test_a_workflow_is_one_notice_each_time_it_comes_to_rest(bench, node, alice):
    flow = flows.submit(alice, step("fetch"), step("train", "fetch"), step("report", "train"))["id"]
    bench.settle()
    node.finish_all()
    bench.settle()
    assert told(alice) == []
    bench.pass_time(1, [node])
    bench.run_to_the_end(Outcome.FAILED, 1)
    bench.pass_time(2, [node])
    [stalled] = told(alice)
    assert (stalled["title"], stalled["job_id"]) == (f"Workflow {flow} (flow) failed", None)
    assert stalled["text"] == "It can go no further. Of 3 steps: 1 failed, 1 stranded, 1 completed. Failed: train."
    alice.rest("POST", f"/workflows/{flow}/rerun")
    while flows.state_of(alice, flow) != "completed":
        assert len(told(alice)) == 1
        bench.pass_time(1, [node])
        bench.run_to_the_end()
    assert [each["end"] for each in told(alice)] == [each["end"] for each in told(alice)] == ["completed", "failed"]


def test_many_ends_take_few_queries_and_none_take_two(bench, node, alice, django_assert_max_num_queries):
    for _ in range(40):
        alice.submit()
    bench.run_to_the_end(Outcome.FAILED, 1)
    with django_assert_max_num_queries(9):
        announcing.announce()
    with django_assert_max_num_queries(2):
        announcing.announce()
    assert Notice.objects.count() == 40


def test_reading_and_the_bell(bench, node, alice):
    alice.rest("PATCH", "/notice-settings", {"unread_on": ["failed"]})
    alice.submit()
    bench.run_to_the_end()
    jobs = [alice.submit(name="<b>x</b>") for _ in range(3)]
    bench.run_to_the_end(Outcome.FAILED, 1)
    third, second, _ = told(alice, "?unread=true")
    assert "<b>x" not in alice.get("/notices").text and alice.get("/jobs").context["unread_notices"]() == 3
    assert alice.get(f"/notices/{third['id']}").url == f"/jobs/{jobs[2]}"
    assert alice.post("/notices/read", {"only": second["id"]}).status_code == 302
    assert alice.rest("POST", "/notices/read", {}).status_code == 422
    assert alice.post("/notices/read", {"only": "x"}).status_code == 422
    assert alice.get(f"/notices/{10**30}").status_code == 404
    assert alice.rest("POST", "/notices/read", {"all": True}).json() == {"count": 1}
    assert (len(told(alice)), len(told(alice, "?end=completed")), told(alice, "?unread=true")) == (4, 1, [])


def test_old_notices_go_and_so_do_those_past_a_users_share(bench, node, alice, bob, monkeypatch):
    old, kept = bob.submit(), bob.submit()
    jobs = [alice.submit() for _ in range(5)]
    bench.run_to_the_end()
    announcing.announce()
    Notice.objects.filter(job=old).update(made_at=F("made_at") - timedelta(days=31))
    monkeypatch.setattr(timing, "MOST_KEPT", 2)
    remove_old_notices()
    assert sorted(Notice.objects.values_list("job", flat=True)) == [kept, *jobs[-2:]]
