"""What people are shown of usage: a project's page, the overview's warnings, and fair share."""

import time
from datetime import timedelta

import pytest

from gridconsole.accounts.allocation import day_of
from gridconsole.policy import allocations
from gridconsole.policy.allocations import Account, Charge
from gridconsole.pools.models import Node

WEEK_S = 7 * 86400


def in_days(days):
    return day_of(time.time()) + timedelta(days=days)


@pytest.fixture
def used(pool, admin, alice, bob):
    """Alice and Bob are in project climate."""
    admin.rest("POST", "/projects", {"name": "climate", "members": ["alice", "bob"], "field_of_study": "<Weather>"})

    def used(person, units, project="climate", days_ago=0, queue=""):
        at = time.time() - days_ago * 86400
        charge = Charge(units * 3600, 0, units, at)
        allocations.record(pool.id, {Account(day_of(at), person.user.id, project, queue): charge}, WEEK_S, None)

    return used


def allocate(admin, units, first=0, last=100):
    dates = {"allocation_starts_on": str(in_days(first)), "allocation_ends_on": str(in_days(last))}
    return admin.rest("PATCH", "/projects/climate", {"allocation_units": units, **dates}).json()


def concerns(person):
    found = person.rest("GET", "/pools/default/overview").json()["concerns"]
    return [(each["text"], each["is_urgent"]) for each in found if each["url"].startswith("/projects")]


def standings(person, query=""):
    return person.rest("GET", f"/pools/default/standings{query}").json()["items"]


def test_members_see_what_is_used_and_left_and_by_whom(used, admin, alice, bob, operator):
    used(alice, 999, days_ago=5)
    used(alice, 30, days_ago=2, queue="long")
    used(bob, 70, days_ago=1)
    assert allocate(admin, 300, first=-2)["left_units"] == 200
    usage = alice.rest("GET", "/projects/climate/usage").json()
    assert [(each["user"], each["core_hours"]) for each in usage["by_user"]] == [("bob", 70), ("alice", 30)]
    assert [(each["queue"], each["units"]) for each in usage["by_queue"]] == [("", 70), ("long", 30)]
    assert [each["units"] for each in usage["by_day"][-6:]] == [0, 0, 0, 30, 70, 0]
    assert (usage["runs_out_on"], usage["shares"]) == (str(in_days(4)), {"default": 1})
    assert "100 of 300" in alice.get("/projects").text and "&lt;Weather&gt;" in alice.get("/projects/climate").text

    assert {operator.rest("GET", f"/projects/climate{part}").status_code for part in ("", "/usage")} == {403}
    assert operator.get("/projects/climate").status_code == 403 and "climate" not in operator.get("/projects").text


def test_members_and_admins_are_warned_before_work_is_held(used, admin, alice, operator):
    used(alice, 95)
    allocate(admin, 1000)
    assert concerns(alice) == []
    allocate(admin, 1000, last=3)
    ending = f"The allocation of project climate ends on {in_days(3)}, with 905 of its 1,000 service units left."
    assert concerns(alice) == [(ending, False)]
    allocate(admin, 100)
    low = "Project climate has only 5 of its 100 service units left."
    assert concerns(alice) == concerns(admin) == [(low, False)] and concerns(operator) == []
    assert low in alice.get("/projects/climate").text and low in alice.get("/").text

    allocate(admin, 100, first=-9, last=-1)
    assert concerns(alice) == []
    alice.submit(project="climate")
    assert concerns(alice) == [
        (f"The allocation of project climate ended on {in_days(-1)}. Its jobs are waiting.", True)
    ]


@pytest.mark.parametrize(("units", "words"), [(1.01, "1 service unit,"), (1.5, "1.5 service units,")])
def test_usage_that_reads_as_one_unit_is_singular(used, alice, units, words):
    used(alice, units)
    assert f"Recent usage is {words}" in standings(alice, "?user=alice")[0]["explanation"][1]


def test_a_standing_is_explained_from_faded_usage(used, admin, alice, bob, operator):
    admin.rest("PATCH", "/pools/default/policy", {"shares": [{"name": "climate", "share": 3}]})
    used(alice, 120, days_ago=7)
    used(bob, 30)
    used(operator, 10, project="")
    assert standings(alice, "?user=alice")[0]["explanation"] == [
        "Among like jobs, your next one would start 2nd of 3.",
        "Project climate has a share of 3, which is due 75% of the pool. "
        "Recent usage is 90 service units, or 90%: more than what is due.",
        "You have had 67% of that: more than an equal part among its 2 recent users.",
        "Project climate has no cores in use now.",
    ]
    assert "your next one would start 2nd of 3" in alice.get("/share").text
    assert "bob&#x27;s next one would start 1st of 3" in alice.get("/share?user=bob").text
    assert alice.get("/share?user=nobody").status_code == 404


def test_someone_new_sees_where_they_would_come(used, alice, admin):
    used(alice, 50)
    assert [(each["user"], each["place"]) for each in standings(admin)] == [("ada", 1), ("alice", 2)]
    assert standings(alice)[0]["explanation"][0].startswith("Nobody else has used this pool lately")


def test_jobs_start_in_the_order_shown(used, bench, admin, alice, bob, operator):
    admin.rest("PATCH", "/pools/default/policy", {"shares": [{"name": "climate", "share": 3}]})
    used(alice, 500)
    used(bob, 20)
    used(operator, 300, project="")
    bench.restart()
    jobs = {operator.submit(): "olga", alice.submit(project="climate"): "alice", bob.submit(project="climate"): "bob"}
    shown, agent, started = [each["user"] for each in standings(alice)], bench.node(), []
    for _ in jobs:
        started += [jobs[job] for job in agent.jobs_running]
        agent.finish_all()
        bench.settle()
    assert started == shown == ["bob", "alice", "olga"]


@pytest.mark.parametrize("held_back", [{"monitor_only": True}, {"quarantined": True}])
def test_usage_is_measured_against_the_cores_that_take_work(used, bench, alice, held_back):
    bench.node("works", cpus=4), bench.node("stands-by", cpus=60)
    Node.objects.filter(name="stands-by").update(**held_back)
    used(alice, 2)
    assert standings(alice)[0]["usage_fraction"] == pytest.approx(0.5, rel=1e-2)
