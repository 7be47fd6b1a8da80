"""Roles that are limited to some pools. tests/access tries every route with them."""

import pytest
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent, User
from gridconsole.accounts.permissions import Action, allowed
from gridconsole.alerts.kinds import Kind
from gridconsole.alerts.models import Alert
from gridconsole.pools.models import JoinRequest, Node, Pool
from tests.bridges.scripted import ok
from tests.conftest import Person
from tests.flows import step, submit
from tests.pools.test_enrolment import SECOND, join


@pytest.fixture
def rates(admin):
    ok(admin.rest("POST", "/pools", {"name": "rates"}))
    return Pool.objects.get(name="rates")


@pytest.fixture
def desk(admin, rates):
    """An admin of pool rates alone."""
    person = Person("dora", "admin")
    ok(admin.rest("PATCH", "/users/dora", {"pools": ["rates"]}))
    return person


@pytest.fixture
def nodes(pool, rates):
    return [
        Node.objects.create(name=name, pool=home, credential_digest=name)
        for name, home in (("d1", pool), ("r1", rates))
    ]


def pools_of(person):
    return ok(person.rest("GET", "/me"))["pools"]


def test_a_limited_role_allows_nothing_more_unless_its_pool_is_named(desk, alice, pool, rates):
    dora = User.objects.get(username="dora")
    for pool_id in (None, pool.id):
        assert [each for each in Action if allowed(dora, each, pool_id=pool_id) != allowed(alice.user, each)] == []
    assert allowed(dora, Action.MANAGE_POLICY, pool_id=rates.id)
    assert not allowed(dora, Action.RUN_AS_CONSOLE, pool_id=rates.id)


def test_only_lifting_a_limit_widens_a_role(desk, admin):
    ok(admin.rest("PATCH", "/users/dora", {"role": "user"}))
    assert admin.post("/users/dora", {"role": "admin", "is_active": "on"}).status_code == 302
    assert pools_of(desk) == ["rates"]
    assert admin.rest("DELETE", "/pools/rates").status_code == 204
    ok(admin.rest("POST", "/pools", {"name": "rates"}))
    assert pools_of(desk) == [] and desk.rest("PATCH", "/pools/rates/policy", {}).status_code == 403

    ok(admin.rest("PATCH", "/users/dora", {"pools": None}))
    assert desk.rest("GET", "/users").status_code == 200
    trail = AuditEvent.objects.filter(target="dora", detail__contains="pools").order_by("id")
    assert [each.detail for each in trail] == ["pools = rates", "pools = (all)"]


def test_the_forms_set_a_limit_and_do_not_drop_one_that_was_meant(admin, rates):
    typed = {"name": "eve", "role": "operator", "pools": "rates"}
    assert admin.post("/add-user", typed | {"reach": "all"}).status_code == 422
    assert admin.post("/add-user", typed | {"reach": "some"}).status_code == 200
    assert "in rates" in admin.get("/users").text
    admin.post("/users/eve", typed | {"reach": "all", "is_active": "on"})
    assert User.objects.get(username="eve").role_pool_names is None


def test_an_unknown_pool_makes_no_account(admin):
    refused = admin.rest("POST", "/users", {"name": "eve", "role": "admin", "pools": ["nowhere"]})
    assert refused.json()["fields"] == {"pools": "there is no pool named 'nowhere'"}
    assert not User.objects.filter(username="eve").exists()


@pytest.mark.parametrize("change", [{"role": "user"}, {"pools": ["rates"]}, {"pools": []}, {"is_active": False}])
def test_a_limited_admin_cannot_stand_in_for_the_last_one(desk, admin, change):
    assert admin.rest("PATCH", "/users/ada", change).status_code == 409


def test_single_sign_on_changes_a_role_and_keeps_its_limit(site, admin, rates):
    site.who("s1", "ann")
    ok(admin.rest("PATCH", "/users/ann", {"pools": ["rates"]}))
    assert site.who("s1", "ann", ["grid-admins"]) == ("ann", "admin")
    assert User.objects.get(username="ann").role_pool_names == ["rates"]


def test_acting_on_many_touches_only_their_own_pool(desk, alice, nodes, pool, rates):
    drained = ok(desk.rest("POST", "/node-actions/drain", {"filter": {}}))
    assert drained["skipped"][0]["nodes"] == "d1"
    assert dict(Node.objects.values_list("name", "draining")) == {"d1": False, "r1": True}

    alice.submit(), alice.submit(pool="rates")
    assert ok(desk.rest("POST", "/jobs/bulk", {"action": "hold", "filter": {}})) == {"count": 1}

    raised = {"kind": next(iter(Kind)), "path": "/", "since": timezone.now(), "opened_at": timezone.now()}
    for home in (pool, rates, None):
        Alert.objects.create(subject=str(home), pool=home, **raised)
    ok(desk.rest("POST", "/alerts/acknowledge", {"all": True}))
    assert [each.pool for each in Alert.objects.exclude(acknowledged_at=None)] == [rates]


def test_moving_a_node_needs_both_pools(desk, admin, nodes):
    def move(name, to):
        return desk.rest("POST", "/node-actions/move", {"nodes": name, "pool": to}).status_code

    assert (move("r1", "default"), move("d1", "rates")) == (403, 403)
    ok(admin.rest("PATCH", "/users/dora", {"pools": ["rates", "default"]}))
    assert move("r1", "default") == 200


def test_a_workflow_needs_the_pools_of_all_its_steps(desk, alice):
    within = submit(alice, step("a", pool="rates"))["id"]
    across = submit(alice, step("a", pool="rates"), step("b", "a"))["id"]
    assert [desk.rest("POST", f"/workflows/{each}/hold").status_code for each in (within, across)] == [200, 403]


def test_they_are_shown_only_their_own_tokens_requests_and_buttons(desk, admin, nodes):
    for node in nodes:
        ok(admin.rest("POST", f"/pools/{node.pool}/join-tokens"))
        JoinRequest.objects.create(node=node, credential_digest=node.name, address="there")
    assert [each["pool"] for each in ok(desk.rest("GET", "/join-tokens"))["items"]] == ["rates"]
    assert [each["node"] for each in ok(desk.rest("GET", "/join-requests"))["items"]] == ["r1"]
    assert ["/drain" in desk.get(f"/nodes/{name}").text for name in ("d1", "r1")] == [False, True]
    assert ["Who sees it" in desk.get(f"/pools/{name}").text for name in ("default", "rates")] == [False, True]
    assert "Add a pool" not in desk.get("/pools").text


def test_their_join_token_takes_no_node_of_another_pool(desk, admin, nodes):
    Node.objects.filter(name="d1").update(credential_digest=None)
    tokens = (ok(each.rest("POST", "/pools/rates/join-tokens", {"node_name": "d1"}))["token"] for each in (desk, admin))
    assert [join("d1", token, SECOND) for token in tokens] == [409, 200]


def test_their_jobs_do_not_run_under_the_consoles_account(desk, admin, bench):
    ok(admin.rest("PATCH", "/users/dora", {"pools": ["default"]}))
    agent = bench.node(cpus=2, shared_account="console", is_console_host=True)
    limited, unlimited = desk.submit(), admin.submit()
    bench.settle()
    assert set(agent.jobs_running) == {unlimited}
    ok(admin.rest("PATCH", "/users/dora", {"pools": None}))
    bench.settle()
    assert set(agent.jobs_running) == {limited, unlimited}
