"""Scavenged machines, as the controller and the pages see them. Their agents are scripted."""

from datetime import timedelta

import pytest
from django.db.models import Sum
from django.utils import timezone

from gridconsole.alerts.node_checks import nodes_lost
from gridconsole.jobs.models import Attempt, Job
from gridconsole.policy.models import Usage
from gridconsole.pools.models import Node
from gridconsole.protocol import Outcome
from gridconsole.reports import idleness

DESKTOPS = {"name": "Desktops", "nodes": 'regexp("^desk", Machine)'}
NEW = {"can_scavenge": True}
SERVER = {"monitor_only": True, "only_if_scavenged": True}


def follow(bench, admin, *rules):
    answer = admin.rest("PATCH", "/pools/default/policy", {"scavenging": list(rules)})
    assert answer.status_code == 200, answer.json()
    bench.settle()
    return answer.json()


def say(bench, agent, **news):
    vars(agent).update(news)
    agent.heartbeat()
    bench.settle()


def why(person, job_id):
    return person.rest("GET", f"/jobs/{job_id}/why").json()


@pytest.fixture
def desk(bench, admin):
    follow(bench, admin, DESKTOPS)
    return bench.node("desk", cpus=2, says=NEW)


def test_nothing_starts_until_the_agent_has_the_very_rule(bench, admin, alice, desk):
    admin.rest("PATCH", "/pools/default/policy", {"scavenging": [DESKTOPS | {"idle_s": "20m"}]})
    job_id = alice.submit()
    bench.step()
    bench.downlink.clear()
    assert not Attempt.objects.exists() and Node.objects.get().state == "reclaimed"
    say(bench, desk)
    assert desk.jobs_running == [job_id] and desk.rule.start.startswith("KeyboardIdle >= 1200 ")


def test_an_agent_too_old_to_watch_for_the_owner_gets_neither_the_rule_nor_work(bench, admin, alice):
    follow(bench, admin, DESKTOPS)
    old = bench.node("desk")
    alice.submit()
    bench.settle()
    assert (old.rule, old.jobs_running) == (None, [])
    assert "too old to watch for its owner" in admin.get("/nodes/desk").text.replace("&#x27;", "'")
    follow(bench, admin)
    assert old.jobs_running and Node.objects.get().state == "online"


def test_a_node_whose_rule_is_removed_is_the_grids_own_again_even_if_it_is_off(bench, admin, alice, desk):
    bench.node("desk2", says=NEW)
    bench.pass_time(20, hearing_from=[desk])
    follow(bench, admin)
    job_id = alice.submit(rerunnable=False)
    bench.settle()
    assert (desk.rule, desk.jobs_running) == (None, [job_id])
    assert set(Node.objects.values_list("scavenging_rule", "owner_refusal")) == {("", "")}


def test_the_agent_is_given_the_attributes_that_its_rule_reads(bench, admin, alice):
    follow(bench, admin, DESKTOPS | {"suspend": "KeyboardIdle < Patience && TARGET.Owner != Person"})
    desk = bench.node(
        "desk", says=NEW, attributes={"Patience": "TotalCpus * 60", "Rack": "1"}, labels={"Person": '"al"'}
    )
    assert desk.rule.attributes == (("patience", "TotalCpus * 60"), ("person", '"al"'), ("totalcpus", "1"))
    alice.submit(attributes={"Urgent": "true"})
    bench.settle()
    assert next(iter(desk.works.values())).attributes["Urgent"] == "true"


def test_offering_only_spare_memory_does_not_take_a_node_out_of_its_rule(bench, admin, alice):
    follow(bench, admin, DESKTOPS | {"nodes": "Memory >= 16000 && TotalMemory >= 16000"})
    desk = bench.node("desk", memory_mb=9000, says=NEW | {"whole_memory_mb": 16384})
    assert desk.rule.name == "Desktops" and Node.objects.get().attributes["Memory"] == "9000"
    found = why(alice, alice.submit(memory_mb="12G"))
    assert found["summary"].startswith("At present no node has 12 GiB to spare") and not found["needs_action"]


def test_a_reclaimed_node_takes_nothing_and_says_why_also_to_a_new_controller(bench, alice, desk):
    say(bench, desk, refusal="these hours are its owner's")
    job_id = alice.submit()
    bench.restart()
    say(bench, desk)
    assert not desk.jobs_running and alice.rest("GET", "/nodes/desk").json()["state"] == "reclaimed"
    assert why(alice, job_id)["needs_action"] is False
    say(bench, desk, refusal="")
    assert desk.jobs_running == [job_id]


def test_dedicated_nodes_come_first_and_alone_take_what_cannot_be_evicted(bench, alice, desk):
    rack = bench.node("rack")
    first, once_only, third = alice.submit(), alice.submit(rerunnable=False), alice.submit()
    bench.settle()
    assert (rack.jobs_running, desk.jobs_running) == ([first], [third])
    assert any("the job is not rerunnable" in each["text"] for each in why(alice, once_only)["reasons"])


def test_suspension_shows_costs_nothing_and_eviction_costs_no_retry(bench, alice, desk):
    job_id = alice.submit()
    bench.settle()
    say(bench, desk, suspension="its owner is at the <keyboard>", refusal="it is in use")
    assert "because its owner is at the &lt;keyboard&gt;" in alice.get(f"/jobs/{job_id}").text
    assert "1 task suspended" in alice.get("/scavenging").text
    for path in ("/jobs", f"/jobs/{job_id}"):
        assert "state suspended" in (text := alice.get(path).text) and "state running" not in text
    bench.pass_time(20, hearing_from=[desk])
    assert not Usage.objects.aggregate(total=Sum("core_s"))["total"]

    rack = bench.node("rack")
    desk.finish_all(Outcome.CANCELLED, 143, reason="Evicted from its node.", is_evicted=True, suspended_s=20)
    bench.settle()
    first, second = Attempt.objects.order_by("number")
    assert (first.state, first.reason, first.suspension, first.suspended_s) == (
        "evicted",
        "Evicted from its node.",
        "",
        20,
    )
    assert (second.earlier_failures, second.earlier_losses, rack.jobs_running) == (0, 0, [job_id])
    bench.check_books()


def test_a_task_that_may_not_run_twice_fails_if_a_later_rule_evicts_it(bench, admin, alice):
    desk = bench.node("desk", says=NEW)
    alice.submit(rerunnable=False)
    bench.settle()
    follow(bench, admin, DESKTOPS)
    desk.finish_all(Outcome.CANCELLED, 143, reason="Evicted.", is_evicted=True)
    bench.settle()
    assert (Job.objects.get().state, Attempt.objects.get().reason) == ("failed", "Evicted. The task is not rerunnable.")


def test_start_and_requirements_can_read_the_keyboard(bench, alice):
    node = bench.node()
    job_id = alice.submit(requirements="KeyboardIdle > 600 && OwnerLoad < 1")
    say(bench, node, owner={"keyboard_idle_s": 5, "owner_load": 0.1})
    bench.pass_time(1)
    bench.settle()
    assert not node.jobs_running
    say(bench, node, owner={"keyboard_idle_s": 601, "owner_load": 0.1})
    bench.pass_time(1, hearing_from=[node])
    bench.settle()
    assert node.jobs_running == [job_id]


def test_a_desktop_that_is_switched_off_raises_no_alert(bench, desk):
    bench.node("rack")
    bench.pass_time(20)
    assert [each.subject for each in nodes_lost(timezone.now(), []).troubles] == ["rack"]


def test_the_report_counts_idle_cores_and_only_quiet_spells_as_what_could_be_given(bench, alice):
    server, now = bench.node("db", cpus=16, says=SERVER | NEW), timezone.now()
    for days_ago, load in ((9, 0.0), (1, 2.0), (0, 12.0)):
        say(bench, server, owner={"owner_load": load})
        bench.pass_time(3, hearing_from=[server])
        for _ in range(30):
            idleness.save(idleness.sample(now - timedelta(days=days_ago)))
    (found,) = alice.rest("GET", "/pools/default/idle-servers").json()["servers"]
    assert (found["watched_s"], found["idle_core_hours"], found["weekly_core_hours"]) == (3600, 9, 7 * 168)


def test_one_click_names_the_willing_servers_and_only_an_admin_has_it(bench, admin, operator, alice):
    willing, unwilling = bench.node("db", cpus=16, says=SERVER | NEW), bench.node("web", says=SERVER)
    follow(bench, admin, {"name": "Everything"})
    job_id = alice.submit()
    assert operator.post("/scavenging/start").status_code == 403
    assert "start-scavenging" not in operator.get("/scavenging").text
    assert admin.rest("POST", "/pools/default/idle-servers/scavenge", {"servers": ["web"]}).status_code == 409
    assert admin.rest("POST", "/pools/default/idle-servers/scavenge", {"servers": ["nope"]}).status_code == 422
    bench.settle()
    assert not willing.jobs_running

    assert "Scavenging 1 server." in admin.post("/scavenging/start", follow=True).text
    bench.settle()
    assert (willing.jobs_running, unwilling.rule) == ([job_id], None)
    assert willing.rule.suspend == "OwnerLoad > max({1, TotalCpus * 0.25})"
