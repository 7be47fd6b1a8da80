"""Pools that only some people see. tests/access tries every route with one."""

import json
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from gridconsole.accounts import audit
from gridconsole.accounts.models import AuditEvent
from gridconsole.alerts.fleet_checks import upgrades_halted
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node, Pool
from gridconsole.protocol import Outcome
from gridconsole.upgrades.models import Rollout, Step
from tests.bridges.scripted import ok
from tests.conftest import Person
from tests.control.leases import lasting_leases  # noqa: F401
from tests.control.test_moves import new_bench, pool_of, sweep
from tests.flows import post, step, submit


def restrict(admin, pool="default", **named):
    return ok(admin.rest("PUT", f"/pools/{pool}/visibility", {"restricted": True, **named}))


def seen_by(person):
    return [each["name"] for each in ok(person.rest("GET", "/pools"))["items"]]


def test_it_is_seen_by_those_named_by_members_and_by_its_operators(admin, operator, alice, bob):
    ok(admin.rest("POST", "/projects", {"name": "rates", "members": ["bob"]}))
    restrict(admin, users=["alice"])
    assert list(map(seen_by, (operator, alice, bob))) == [["default"], ["default"], []]
    assert restrict(admin, projects=["RATES"]) == {"restricted": True, "users": [], "projects": ["rates"]}
    assert list(map(seen_by, (alice, bob))) == [[], ["default"]]
    assert admin.rest("DELETE", "/projects/rates").status_code == 204
    assert seen_by(bob) == []


def test_the_form_checks_the_names_and_is_audited(admin, alice, bob):
    refused = admin.post("/pools/default/visibility", {"seen_by": "named", "users": "alice", "projects": "nothing"})
    assert "There is no project named" in refused.text and seen_by(bob) == ["default"]
    admin.post("/pools/default/visibility", {"seen_by": "named", "users": "alice,\nada"})
    assert seen_by(bob) == []
    assert AuditEvent.objects.get(action="changed who sees").detail == (
        "restricted = True, users = ada alice, projects = none"
    )


def test_it_answers_as_one_that_does_not_exist_and_is_nobodys_default(admin, alice):
    ok(admin.rest("POST", "/pools", {"name": "open"}))
    restrict(admin)
    hidden, absent = (alice.rest("POST", "/jobs", {"command": ["true"], "pool": name}) for name in ("default", "other"))
    assert hidden.status_code == 422 and hidden.text.replace("default", "other") == absent.text
    assert post(alice, step("a"), step("b", pool="default")).status_code == 422 and not Job.objects.exists()
    assert pool_of(alice.submit()) == pool_of(submit(alice, step("a"))["jobs"]["a"]) == "open"


def test_someone_who_sees_no_pool_is_told_so_and_their_pages_still_open(admin, alice):
    restrict(admin)
    assert "no pool that you may use" in alice.rest("POST", "/jobs", {"command": ["true"]}).text
    pages = ("/", "/jobs", "/nodes", "/pools", "/submit", "/dashboard", "/map", "/gpus", "/reports", "/bookings")
    assert {page: alice.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)


def test_owners_keep_their_jobs_there_but_add_no_work(admin, alice, bob, bench):
    agent, failed = bench.node(), alice.submit()
    bench.settle()
    agent.finish_all(Outcome.FAILED, 1)
    bench.settle()
    waiting = alice.submit()
    restrict(admin)
    assert [ok(each.rest("GET", "/jobs"))["count"] for each in (alice, bob)] == [2, 0]
    assert [each.get(f"/jobs/{failed}").status_code for each in (alice, bob)] == [200, 404]
    assert alice.rest("POST", f"/jobs/{waiting}/cancel").status_code == 200
    assert alice.rest("POST", f"/jobs/{failed}/retry").status_code == 409
    assert ok(alice.rest("POST", "/jobs/bulk", {"action": "retry", "ids": [failed]})) == {"count": 0}


@pytest.mark.usefixtures("lasting_leases")
def test_only_the_jobs_of_those_who_see_it_overflow_into_it(admin, alice, bob, bench):
    spare = new_bench("spare")
    ok(admin.rest("PATCH", "/pools/default/policy", {"overflow_pool": "spare"}))
    restrict(admin, "spare", users=["alice"])
    earlier = [alice.submit(), bob.submit()]
    bench.settle()
    spare.node("away", cpus=8)
    sweep(bench, spare)
    assert list(map(pool_of, [*earlier, alice.submit(), bob.submit()])) == ["spare", "default"] * 2


def test_a_job_that_others_see_does_not_tell_them_of_it(admin, alice, bob):
    ok(admin.rest("POST", "/pools", {"name": "hush"}))
    restrict(admin, "hush", users=["alice"])
    job_id = alice.submit(pools=["default", "hush"], after=[{"job": alice.submit(pool="hush", name="hush")}])
    Job.objects.filter(id=job_id).update(former_pools=["hush"])
    for path in ("/api/v1/jobs", f"/api/v1/jobs/{job_id}", f"/jobs/{job_id}"):
        assert ["hush" in each.get(path).text for each in (alice, bob)] == [True, False]


def test_submitting_to_an_open_pool_reads_nothing_about_who_sees_what(alice):
    with CaptureQueriesContext(connection) as queries:
        alice.submit()
    of_access = re.compile(r'pools_pool_(staff|viewer)|WHERE "pools_pool"."is_restricted"')
    assert len(queries) and not [each["sql"] for each in queries if of_access.search(each["sql"])]


def test_the_commands_limit_a_role_and_restrict_a_pool(console, unique):
    pool, name = console.admin.add_pool(unique("pool")).name, unique("user")

    def limit():
        return next(each.pools for each in console.admin.users(limit=1000) if each.name == name)

    console.run("gridconsole", "user", "add", name, "--role", "admin", "--pool", pool)
    assert limit() == [pool]
    assert "the whole console" in console.run("gridconsole", "user", "limit", name, "--lift").stdout
    assert limit() is None

    assert f"only by its operators and admins, {name}" in console.run("grid", "visibility", pool, "--user", name).stdout
    assert console.admin.visibility(pool).users == [name]
    assert not json.loads(console.run("grid", "visibility", pool, "--everyone", "--json").stdout)["restricted"]


def test_an_alert_and_a_timeline_do_not_name_it(admin, alice):
    ok(admin.rest("POST", "/pools", {"name": "hush"}))
    restrict(admin, "hush")
    node = Node.objects.create(name="hush-n1", pool=Pool.objects.get(name="hush"))
    rollout = Rollout.objects.create(build="b", at_a_time=1, timeout_s=60, state="halted", reason="hush-n1 failed.")
    Step.objects.create(rollout=rollout, node=node)
    (trouble,) = upgrades_halted().troubles
    assert "halted" in trouble.text and "hush" not in trouble.text

    job_id, desk = alice.submit(), Person("dora", "operator")
    ok(admin.rest("PATCH", "/users/dora", {"pools": ["default"]}))
    Job.objects.update(former_pools=["hush"])
    audit.record("the console", "moved", "job", job_id, "because pool hush had no working node")
    told = [each.rest("GET", f"/jobs/{job_id}/timeline").text for each in (alice, admin, desk)]
    assert [("Moved" in each, "hush" in each) for each in told] == [(True, True), (True, True), (True, False)]
