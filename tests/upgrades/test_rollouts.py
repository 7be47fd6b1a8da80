"""Rollouts on a clock that the test moves, with node rows written as the controller would write them."""

from datetime import timedelta

import pytest
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent
from gridconsole.pools.installers import current_build
from gridconsole.pools.models import Node
from gridconsole.upgrades import progress
from gridconsole.upgrades.models import Rollout

OLD = "0" * 64


class Fleet:
    def __init__(self, pool, operator):
        self.pool, self.operator, self.now = pool, operator, timezone.now()
        self.messages = {}

    def add(self, *names, **fields):
        fields = {"online": True, "can_upgrade": True, "agent_build": OLD, "agent_version": "0.1.0", **fields}
        Node.objects.bulk_create(Node(name=name, pool=self.pool, credential_digest=name, **fields) for name in names)

    def report(self, name, **fields):
        Node.objects.filter(name=name).update(**fields)

    def succeed(self, name):
        self.report(name, agent_build=current_build(), can_upgrade=True)

    def start(self, **body):
        response = self.operator.rest("POST", "/rollouts", body)
        assert response.status_code == 201, response.json()
        self.path = f"/rollouts/{response.json()['id']}"

    def act(self, action):
        return self.operator.rest("POST", f"{self.path}/{action}")

    def told(self, after_s=2):
        """The nodes that the last pass tells to upgrade, with a pass every ten seconds until then."""
        end = self.now + timedelta(seconds=after_s)
        while self.now < end:
            self.now = min(end, self.now + timedelta(seconds=10))
            sent = {k: v for each in progress.in_progress() for k, v in progress.advance(each, self.now).items()}
        self.messages = {name: sent[id] for id, name in Node.objects.filter(id__in=sent).values_list("id", "name")}
        return sorted(self.messages)

    @property
    def rollout(self):
        return self.operator.rest("GET", self.path).json()

    @property
    def steps(self):
        items = self.operator.rest("GET", f"{self.path}/nodes").json()["items"]
        return {each["node"]: (each["state"], each["note"]) for each in items}


@pytest.fixture
def fleet(pool, operator):
    fleet = Fleet(pool, operator)
    fleet.add("n1", "n2", "n3", "n4")
    return fleet


def test_nodes_go_a_few_at_a_time_and_are_told_again_until_they_answer(fleet):
    fleet.start(at_a_time=2)
    assert fleet.told() == ["n1", "n2"]
    first = fleet.messages
    assert fleet.told() and fleet.messages == first and first["n1"].build == current_build()
    fleet.report("n1", agent_build=current_build(), can_upgrade=False)  # On trial.
    assert fleet.told() == ["n2"]
    fleet.succeed("n1")
    assert fleet.told() == ["n2", "n3"]
    for name in ("n2", "n3"):
        fleet.succeed(name)
    assert fleet.told() == ["n4"]
    fleet.succeed("n4")
    assert fleet.told() == [] and progress.in_progress() == []
    assert (fleet.rollout["state"], fleet.rollout["counts"]["upgraded"]) == ("completed", 4)
    assert AuditEvent.objects.filter(action="upgraded", actor="olga").count() == 4


def test_a_failure_halts_it_until_an_operator_continues_and_a_later_rollout_tries_again(fleet):
    fleet.start(at_a_time=1, nodes="n[1-2]")
    fleet.told()
    fleet.report("n1", failed_upgrade=fleet.messages["n1"].request, upgrade_note="No <b>space</b> left.")
    assert fleet.told(60) == [] and fleet.rollout["state"] == "halted"
    assert "n1 failed. No &lt;b&gt;space&lt;/b&gt; left." in fleet.operator.get("/upgrades").text
    fleet.act("continue")
    assert fleet.told() == ["n2"]
    fleet.succeed("n2")
    fleet.told()
    assert fleet.steps == {"n1": ("failed", "No <b>space</b> left."), "n2": ("upgraded", "")}
    fleet.start(nodes="n1")
    assert fleet.told(10) == fleet.told() == ["n1"]


def test_a_node_that_does_not_come_back_halts_it_but_the_consoles_downtime_does_not_count(fleet):
    fleet.start(at_a_time=1, timeout_s="1m")
    fleet.told()
    Node.objects.update(online=False)
    fleet.now += timedelta(hours=1)
    assert fleet.told(50) == [] and [state for state, _ in fleet.steps.values()] == ["upgrading", *["waiting"] * 3]
    fleet.told(30)
    assert (fleet.rollout["state"], fleet.steps["n1"]) == ("halted", ("failed", "It did not come back within 1m."))


def test_a_node_that_its_elastic_group_stops_is_skipped_and_halts_nothing(fleet):
    fleet.start(at_a_time=1, nodes="n[1-3]")
    assert fleet.told() == ["n1"]
    fleet.report("n1", stopped=True, online=False)
    fleet.report("n2", stopped=True)
    assert fleet.told(20) == ["n3"]
    assert fleet.steps["n1"] == fleet.steps["n2"] == ("skipped", "Its elastic group has stopped it.")


def test_the_list_of_builds_counts_as_ready_what_a_rollout_would_take(fleet):
    fleet.report("n1", stopped=True)
    builds = fleet.operator.rest("GET", "/builds").json()["items"]
    plan = fleet.operator.rest("POST", "/rollouts/plan", {}).json()
    assert sum(each["ready"] for each in builds) == plan["ready"]["nodes"] == 3


def test_nodes_that_cannot_be_upgraded_are_skipped_with_the_reason_and_never_told(fleet):
    fleet.add("away", online=False)
    fleet.add("ancient", agent_build="", can_upgrade=False)
    fleet.add("unwilling", can_upgrade=False, upgrade_note="It was started without --allow-upgrades.")
    fleet.add("fresh", agent_build=current_build())
    fleet.start(at_a_time=1)
    fleet.report("n1", can_upgrade=False, upgrade_note="It has no pip.")
    fleet.report("n2", online=False)
    fleet.report("n3", online=False)
    assert fleet.told() == [] and fleet.told() == ["n4"]
    fleet.succeed("n4")
    assert fleet.told(30) == []
    fleet.report("n3", online=True)
    assert fleet.told() == ["n3"]
    fleet.succeed("n3")
    fleet.told(60)
    assert fleet.rollout["state"] == "completed"
    assert {name: note[:20] for name, (state, note) in fleet.steps.items() if state == "skipped"} == {
        "away": "It is offline.",
        "ancient": "Its agent is too old",
        "unwilling": "It was started witho",
        "n1": "It has no pip.",
        "n2": "It is offline.",
    }


def test_pausing_and_cancelling_let_those_that_have_begun_finish(fleet):
    fleet.start(at_a_time=2)
    fleet.told()
    assert fleet.operator.rest("POST", "/rollouts").status_code == 409
    fleet.act("pause")
    fleet.succeed("n1")
    assert fleet.told() == ["n2"]
    assert fleet.act("cancel").json()["state"] == "cancelled" and fleet.act("continue").status_code == 409
    fleet.succeed("n2")
    assert fleet.told() == []
    assert [state for state, _ in fleet.steps.values()] == ["upgraded", "upgraded", "skipped", "skipped"]


def test_a_rollout_ends_if_the_console_stops_serving_its_build(fleet):
    fleet.start()
    Rollout.objects.update(build="1" * 64)
    assert fleet.told() == [] and "no longer serves" in fleet.rollout["reason"]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"nodes": "n[1-5]"}, "nodes: there is no node named n5"),
        ({"nodes": ""}, "nodes: must name at least one node"),
        ({"at_a_time": 0}, "at_a_time: must be at least 1"),
        ({"timeout_s": 5}, "timeout_s: must be at least 30s"),
        ({"pool": "nope"}, "pool: there is no pool named 'nope'"),
        ({"nodes": "away"}, "nodes: none can be upgraded now (away: It is offline)"),
    ],
)
def test_a_bad_request_names_its_field(fleet, body, detail):
    fleet.add("away", online=False)
    assert fleet.operator.rest("POST", "/rollouts", body).json()["detail"].startswith(detail)


def test_users_may_look_but_not_act(fleet, alice):
    fleet.start()
    assert "Pause" not in alice.get("/upgrades").text and "Pause" in fleet.operator.get("/upgrades").text
    for path in ("/rollouts", *(f"{fleet.path}/{action}" for action in ("pause", "continue", "cancel"))):
        assert alice.rest("POST", path).status_code == 403
    assert alice.get("/upgrades/new").status_code == 403


def test_the_page_starts_only_what_it_has_shown(fleet):
    fleet.report("n3", online=False)
    page = fleet.operator.get("/upgrades/new?nodes=n[1-3]").text
    assert "Upgrade 2 nodes" in page and "It is offline." in page
    assert "Upgrade 3 nodes" in fleet.operator.post("/upgrades/new", {"nodes": "", "start": "/n[1-3]"}).text
    assert not Rollout.objects.exists()
    page = fleet.operator.post("/upgrades/new", {"nodes": "n[1-3]", "start": "/n[1-3]", "at_a_time": 1}, follow=True)
    assert "1 at a time" in page.text and Rollout.objects.get().counts["waiting"] == 2


def test_three_thousand_nodes_cost_no_more_queries(fleet, django_assert_max_num_queries):
    fleet.add(*(f"gpu{number:04}" for number in range(3000)))
    with django_assert_max_num_queries(45):  # SQLite takes about 110 rows in an INSERT.
        fleet.start(at_a_time=100)
    with django_assert_max_num_queries(15):
        assert len(fleet.told()) == 100
    with django_assert_max_num_queries(15):
        assert "gpu[0000-2999]" in fleet.operator.get("/upgrades").text
    [current, old] = fleet.operator.rest("GET", "/builds").json()["items"]
    assert (current["nodes"], current["is_current"], old["nodes"], old["ready"]) == (0, True, 3004, 3004)
