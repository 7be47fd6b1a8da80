"""How a bridge joins, keeps its turn, and comes to be in control."""

import pytest

from gridconsole import bridge_protocol as wire
from gridconsole.jobs.models import Job
from tests.bridges.scripted import QUEUE, ScriptedBridge, ended, news, ok, queued, refusal, running


@pytest.fixture
def new(admin):
    return ScriptedBridge.of_new_pool(admin, "fresh", "slurm")


def test_joining_needs_a_token_and_may_be_repeated(new):
    hello = wire.Hello("first", True, "root", "1")
    assert new.join("wrong").status_code == 403
    assert new.join(new.token(node_name="n9")).status_code == 403
    assert new.post("hello", hello).status_code == 401
    token = new.token()
    assert [new.join(token).status_code for _ in range(2)] == [200, 200]
    assert new.shown()["troubles"] == ["Its bridge has not connected yet."]
    new.hello()
    assert [new.shown()[each] for each in ("name", "connected", "control")] == ["front", True, False]


@pytest.mark.parametrize(("name", "kind"), [("fresh", "htcondor"), ("default", "slurm")])
def test_a_bridge_of_the_wrong_kind_is_refused(new, admin, name, kind):
    status, detail = refusal(ScriptedBridge(admin, name, kind).join())
    assert status == 409 and f"not {kind}" in detail


def test_a_second_bridge_joins_only_once_the_first_is_disconnected_and_starts_read_only(slurm, admin):
    second = ScriptedBridge(admin, "cluster", "slurm", "the credential of another bridge altogether")
    assert refusal(second.join()) == (
        409,
        "Pool cluster has a bridge, on front. An admin must disconnect that one first.",
    )
    ok(admin.rest("DELETE", "/pools/cluster/bridge"))
    assert slurm.post("orders", wire.Asking(slurm.session)).status_code == 401
    ok(second.join())
    assert sorted(second.hello().nodes) == ["n1", "n2"]
    assert "read-only" in second.shown()["cannot"]["submit"]


@pytest.mark.parametrize("at_bridge", [False, True])
@pytest.mark.parametrize("by_admin", [False, True])
def test_control_needs_both_switches(slurm, alice, operator, at_bridge, by_admin):
    slurm.lists(news(1, running(), account="ali"))
    slurm.hello(allows_control=at_bridge)
    slurm.switch(by_admin)
    answers = [
        alice.rest("POST", "/jobs", {"command": ["true"], "pool": "cluster"}),
        alice.rest("POST", f"/jobs/{slurm.job(1).id}/cancel"),
        operator.rest("POST", "/nodes/n1/drain", {}),
        operator.rest("POST", "/bookings", {"user": "alice", "nodes": ["n2"], "duration_s": 3600}),
    ]
    if at_bridge and by_admin:
        assert [type(each) for each in slurm.orders()] == [wire.Submit, wire.Act, wire.Drain, wire.Reserve]
        return
    for status, detail in map(refusal, answers):
        assert (status, "--allow-control" in detail, "an admin switches" in detail) == (
            409,
            not at_bridge,
            not by_admin,
        )
    alice.rest("POST", "/jobs/bulk", {"action": "cancel", "ids": [slurm.job(1).id]})
    operator.rest("POST", "/node-actions/drain", {"nodes": "n[1-2]"})
    assert slurm.orders() == []


def test_only_an_admin_changes_a_bridge(slurm, alice, operator):
    for person in (alice, operator):
        answers = [
            person.rest("PATCH", "/pools/cluster/bridge", {"control": False}),
            person.rest("DELETE", "/pools/cluster/bridge"),
            person.rest("DELETE", f"/pools/cluster/bridge/sources/{QUEUE}"),
            person.rest("POST", "/pools/cluster/bridge/policy/apply", {"digest": "any"}),
            person.rest("POST", "/pools/cluster/bridge/policy/adopt"),
            *(person.post(f"/pools/cluster/bridge/{each}") for each in ("control", "disconnect", "policy/adopt")),
        ]
        assert {each.status_code for each in answers} == {403}
    assert alice.post("/pools/cluster/bridge/line").status_code == 403
    assert slurm.shown()["control"]


def test_a_repeated_report_is_taken_once(slurm):
    slurm.report(QUEUE, jobs=[news(1, queued())])
    slurm.call("report", wire.Report(slurm.session, slurm.number, QUEUE, jobs=[news(1, ended())]))
    assert [each.state for each in Job.objects.all()] == ["queued"]


@pytest.mark.parametrize("step", [-1, 2])
def test_a_report_out_of_turn_changes_nothing(slurm, step):
    report = wire.Report(slurm.session, slurm.number + step, QUEUE, jobs=[news(1, queued())])
    assert slurm.post("report", report).status_code == 409
    assert not Job.objects.exists()


def test_hello_ends_the_last_session_and_says_what_is_unfinished(slurm):
    slurm.lists(news(1, ended(0), running(1), queued("2-9")), news(2, ended()))
    old = slurm.session
    assert slurm.hello().unfinished == {QUEUE: {"1": "1-9"}}
    assert slurm.post("report", wire.Report(old, 1, QUEUE)).status_code == 409
    assert slurm.post("orders", wire.Asking(old)).status_code == 409


@pytest.mark.parametrize("indices", ["9-1", "1,,2", "0-99999999999"])
def test_a_report_that_makes_no_sense_is_refused_whole(slurm, indices):
    report = wire.Report(slurm.session, slurm.number + 1, QUEUE, jobs=[news(1, queued()), news(2, queued(indices))])
    assert slurm.post("report", report).status_code == 422
    assert slurm.post("report", ["not", "a", "report"]).status_code == 422
    assert not Job.objects.exists()


def test_a_bridge_cannot_answer_for_another_pool(slurm, htcondor, alice):
    job_id = alice.submit(pool="cluster")
    (order,) = slurm.orders()
    htcondor.orders(wire.Outcome(order.id, "refused", "No."))
    htcondor.lists(news(5, queued(), account="ali", tag=order.tag))
    assert Job.objects.values_list("state", "outside_id").get(id=job_id) == ("queued", "")


def test_the_join_line_of_a_bridged_pool_only_monitors(slurm, admin):
    line = admin.rest("POST", "/pools/cluster/join-tokens", {"allow_scavenging": True}).json()["join_line"]
    assert "--monitor-only" in line and "--allow-scavenging" not in line
