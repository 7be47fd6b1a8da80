"""Submitting to a bridged pool and acting on its jobs and nodes."""

import pytest

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.models import User
from gridconsole.bridges import orders
from gridconsole.jobs.models import Job
from gridconsole.notices import announcing
from tests.bridges.scripted import QUEUE, ended, news, node, ok, queued, refusal, running


def submitting(person, pool="cluster", **fields):
    return person.rest("POST", "/jobs", {"command": ["true"], "pool": pool, **fields})


@pytest.fixture
def unanswered(slurm, alice):
    alice.submit(pool="cluster")
    (order,) = slurm.orders()
    assert slurm.orders(wire.Outcome(order.id, "uncertain", "sbatch did not answer.")) == []
    return order


def test_a_job_goes_as_its_users_account_and_its_owner_is_told_how_it_ended(slurm, alice):
    job_id = alice.submit(pool="cluster", name="mine", task_count=2, cpus=2, queue="short", project="lab")
    order = slurm.accept(77)
    sent = order.job
    assert (order.account, sent.indices, sent.cpus, sent.queue, sent.project) == ("ali", "0-1", 2, "short", "lab")
    slurm.lists(
        news(77, ended(0), ended(1, code=3), account="ali", name="theirs"), news(78, ended(code=3), account="ali")
    )
    job = slurm.job(77)
    assert (job.id, job.name, job.state, job.failed) == (job_id, "mine", "failed", 1)
    announcing.announce()
    assert ok(alice.rest("GET", "/notices"))["count"] == 1


def test_a_job_that_is_listed_before_its_submission_is_answered_is_one_job(slurm, alice):
    job_id = alice.submit(pool="cluster")
    (order,) = slurm.orders()
    slurm.lists(news(77, running(), account="ali", tag=order.tag))
    assert slurm.orders(wire.Outcome(order.id, "done", source=QUEUE, key="77")) == []
    assert list(Job.objects.values_list("id", "outside_id", "state")) == [(job_id, "77", "running")]


@pytest.mark.parametrize(("account", "cause"), [("", "has no Unix account"), ("root", "never run as root")])
def test_an_unmapped_user_and_root_are_refused(slurm, bob, account, cause):
    User.objects.filter(username="bob").update(unix_account=account)
    status, detail = refusal(submitting(bob))
    assert status == 422 and cause in detail
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("cluster", {"requirements": "Memory > 1"}),
        ("cluster", {"retries": 2}),
        ("cluster", {"priority": 5}),
        ("cluster", {"attributes": {"Colour": '"red"'}}),
        ("flock", {"queue": "short"}),
        ("flock", {"nodes": 2}),
        ("flock", {"indices": "3-5"}),
        ("flock", {"exclusive": True}),
    ],
)
def test_what_a_scheduler_has_no_equivalent_of_is_refused_by_name(slurm, htcondor, alice, name, fields):
    status, detail = refusal(submitting(alice, name, **fields))
    assert status == 422 and detail.startswith(f"{next(iter(fields))}: ") and "has no equivalent" in detail


def test_a_refusal_that_comes_in_time_is_the_answer_to_the_submission(slurm, alice, monkeypatch):
    def refused_at_once(order_id, wait_for=orders.wait_for):
        slurm.orders(wire.Outcome(order_id, "refused", "Invalid partition."))
        return wait_for(order_id)

    monkeypatch.setattr(orders, "wait_for", refused_at_once)
    status, detail = refusal(submitting(alice))
    assert (status, detail.endswith("Invalid partition."), Job.objects.get().state) == (422, True, "failed")


def test_an_unanswered_submission_is_found_by_its_tag_and_account(unanswered, slurm, alice):
    job_id = unanswered.job.id
    assert "will not send it again" in ok(alice.rest("GET", f"/jobs/{job_id}/why"))["summary"]
    slurm.hello()
    assert slurm.orders() == []
    slurm.lists(news(5, queued(), account="mallory", tag=unanswered.tag))
    slurm.lists(news(6, running(), account="ali", tag=unanswered.tag))
    assert (slurm.job(6).id, slurm.job(6).state, Job.objects.count(), slurm.orders()) == (job_id, "running", 2, [])


def test_an_unanswered_submission_is_given_up_only_after_whole_answers_and_may_yet_turn_up(unanswered, slurm, later):
    later(minutes=11)
    slurm.poll(QUEUE, problem="squeue did not answer.")
    slurm.poll(QUEUE, history_problem="History cannot be read: it is down.")
    assert Job.objects.get().state == "queued"
    slurm.lists()
    assert (Job.objects.get().state, slurm.orders()) == ("failed", [])
    slurm.lists(news(6, running(), account="ali", tag=unanswered.tag))
    assert Job.objects.values_list("state", "failed", "finished_at").get() == ("running", 0, None)


def test_cancelling_an_unanswered_submission_waits_for_its_id(unanswered, slurm, alice):
    ok(alice.rest("POST", f"/jobs/{unanswered.job.id}/cancel"))
    assert slurm.orders() == []
    slurm.lists(news(6, running(), account="ali", tag=unanswered.tag))
    assert [(each.action, each.key) for each in slurm.orders()] == [("cancel", "6")]


def test_a_submission_is_delivered_again_only_to_a_bridge_that_has_its_journal(slurm, alice):
    alice.submit(pool="cluster")
    first = slurm.orders()
    slurm.hello()
    assert slurm.orders() == first
    slurm.hello(incarnation="wiped")
    assert slurm.orders() == []
    assert [each["state"] for each in slurm.shown("/orders")["items"]] == ["uncertain"]


def test_a_job_that_is_cancelled_first_is_never_sent_nor_is_one_that_waits_for_it(slurm, alice):
    first = alice.submit(pool="cluster")
    alice.submit(pool="cluster", after=[{"job": first}])
    ok(alice.rest("POST", f"/jobs/{first}/cancel"))
    assert slurm.orders() == []
    assert list(Job.objects.order_by("id").values_list("state", flat=True)) == ["cancelled", "failed"]


def test_a_job_is_sent_once_the_one_that_it_waits_for_has_an_id(slurm, alice):
    alice.submit(pool="cluster", after=[{"job": alice.submit(pool="cluster")}])
    slurm.accept(41)
    assert slurm.accept(42).job.after == [wire.Wait("41", "succeeded")]


def test_a_native_job_that_waits_for_a_bridged_one_is_refused_or_runs_after_it(slurm, alice, bench):
    agent = bench.node("native")
    slurm.lists(news(1, running(), account="ali"))
    response = submitting(alice, "default", after=[{"job": slurm.job(1).id}])
    bench.settle()
    slurm.lists(news(1, ended(), account="ali"))
    bench.pass_time(30, hearing_from=[agent])
    bench.settle()
    assert response.status_code == 422 or agent.jobs_running == [response.json()["id"]]


@pytest.mark.parametrize("was_delivered", [False, True])
def test_no_order_is_handed_over_once_control_is_off(slurm, alice, operator, was_delivered):
    slurm.lists(news(1, running()))
    alice.submit(pool="cluster")
    ok(operator.rest("POST", f"/jobs/{slurm.job(1).id}/cancel"))
    ok(operator.rest("POST", "/nodes/n1/drain", {}))
    if was_delivered:
        slurm.orders()
    slurm.switch(False)
    assert slurm.orders() == []


@pytest.mark.parametrize("was_delivered", [False, True])
def test_an_order_is_not_carried_out_days_late(slurm, operator, later, was_delivered):
    ok(operator.rest("POST", "/nodes/n1/drain", {}))
    if was_delivered:
        slurm.orders()
    later(days=3)
    slurm.hello()
    assert slurm.orders() == []


def test_a_user_acts_with_their_own_account_and_an_operator_with_the_bridges(slurm, alice, bob, operator):
    slurm.lists(news(1, queued("0-9"), account="ali"), news(2, queued()))
    own, nobodys = slurm.job(1).id, slurm.job(2).id
    for person, job_id in ((bob, own), (bob, nobodys), (alice, nobodys)):
        assert person.rest("POST", f"/jobs/{job_id}/cancel").status_code == 403
    assert ok(alice.rest("POST", f"/jobs/{own}/hold"))["pending_action"] == "hold"
    ok(alice.rest("POST", f"/jobs/{own}/cancel-tasks", {"indices": "2-3"}))
    ok(operator.rest("POST", f"/jobs/{nobodys}/cancel"))
    assert [(each.action, each.key, each.account, each.indices) for each in slurm.agree()] == [
        *[("hold", "1", "ali", ""), ("cancel", "1", "ali", "2-3"), ("cancel", "2", "", "")]
    ]
    shown = ok(alice.rest("GET", f"/jobs/{own}"))
    assert (shown["state"], shown["pending_action"]) == ("queued", None)
    listed = [ok(each.rest("GET", "/pools/cluster/bridge/orders"))["count"] for each in (bob, alice, operator)]
    assert listed == [0, 2, 3]


def test_a_bulk_action_reaches_only_the_jobs_that_one_may_manage(slurm, alice, operator):
    slurm.lists(news(1, queued(), account="ali"), news(2, queued()))
    for person, keys in ((alice, ["1"]), (operator, ["1", "2"])):
        ok(person.rest("POST", "/jobs/bulk", {"action": "cancel", "ids": [slurm.job(1).id, slurm.job(2).id]}))
        assert sorted(each.key for each in slurm.agree()) == keys


def test_a_node_changes_only_when_its_scheduler_says_so(slurm, alice, operator):
    assert alice.rest("POST", "/nodes/n1/drain", {}).status_code == 403
    assert ok(operator.rest("POST", "/nodes/n1/drain", {"reason": "fan"}))["state"] == "online"
    assert [(each.nodes, each.reason) for each in slurm.agree()] == [(["n1"], "fan")]
    slurm.has(node("n1", draining=True, reason="fan"))
    ok(operator.rest("POST", "/node-actions/resume", {"nodes": "n[1-2]"}))
    assert [(type(each), each.nodes) for each in slurm.agree()] == [(wire.Resume, ["n1"])]


def test_what_only_a_native_pool_can_do_is_explained(slurm, admin, bench):
    bench.node("native")
    slurm.lists(news(1, ended(0, code=1), queued("1")))
    job_id, group = slurm.job(1).id, {"name": "g", "nodes": "c1", "provisioner": "pool.cluster", "cpus": 1}
    answers = [
        admin.rest("POST", f"/jobs/{job_id}/retry"),
        admin.rest("PATCH", f"/jobs/{job_id}", {"priority": 1}),
        admin.rest("PATCH", "/nodes/n1", {"labels": {"Rack": "1"}}),
        admin.rest("POST", "/node-actions/move", {"nodes": "native", "pool": "cluster"}),
        admin.rest("POST", "/pools/cluster/elastic-groups", group),
    ]
    for status, detail in map(refusal, answers):
        assert status == 409 and detail.startswith("Slurm runs pool cluster, so the console cannot")
    for action, more in (("evict", {}), ("benchmark", {}), ("retire", {}), ("move", {"pool": "default"})):
        assert b"Slurm" in admin.rest("POST", f"/node-actions/{action}", {"nodes": "n1", **more}).content
    assert (slurm.orders(), ok(admin.rest("GET", "/nodes/n1"))["state"]) == ([], "online")


def test_every_button_on_a_job_that_is_nobodys_answers(slurm, admin):
    slurm.lists(news(1, ended(0, code=1), running(1), queued("2")), news(2, ended()))
    for job_id in (slurm.job(1).id, slurm.job(2).id):
        answers = [
            admin.post(f"/jobs/{job_id}/{each}", {"index": 1}) for each in ("hold", "retry", "edit", "cancel-task")
        ]
        answers += [admin.rest("DELETE", f"/jobs/{job_id}/files"), admin.post(f"/templates/from-job/{job_id}")]
        answers += [admin.post("/storage/delete", {"job": job_id}), admin.post("/jobs/bulk", {"action": "cancel"})]
        assert max(each.status_code for each in answers) < 500
