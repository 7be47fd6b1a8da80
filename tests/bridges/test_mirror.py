"""Jobs and nodes as a bridge reports them, from their first sight to their removal."""

import time

import pytest

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.models import User
from gridconsole.bridges.tasks import remove_old_mirrors
from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.jobs.models import Attempt, Claim, Job
from gridconsole.ledger import copying
from gridconsole.pools.models import Node, Pool
from tests.bench import Bench
from tests.bridges.scripted import QUEUE, T0, ended, news, node, ok, queued, refusal, running


def counts(job):
    return {state: count for state, count in job.counts.items() if count}


def nodes(person, *fields):
    rows = ok(person.rest("GET", "/nodes?pool=cluster"))["items"]
    return {each["name"]: tuple(each[field] for field in fields) for each in rows}


def record(key, user, **fields):
    times = {"submitted": T0, "started": T0 + 10, "ended": T0 + 70, "run_s": 60}
    return Record(key, **{"outcome": Outcome.COMPLETED, "cpus": 2, "user": user, **times, **fields})


def test_an_array_is_one_job(slurm, admin):
    slurm.lists(news(12345, queued("8-5000")))
    assert (slurm.job(12345).task_count, slurm.job(12345).indices) == (4993, "8-5000")
    slurm.lists(news(12345, running(8), ended(9, code=3), ended(1), wire.Tasks("4000-5000", "cancelled")))
    job = Job.objects.get()
    assert counts(job) == {"queued": 3990, "running": 1, "failed": 1, "completed": 1, "cancelled": 1001}
    tasks = [ok(admin.rest("GET", f"/jobs/{job.id}/tasks/{index}")) for index in (1, 8, 9, 10, 4000)]
    assert [(each["state"], each["exit_code"]) for each in tasks] == [
        *[("completed", 0), ("running", None), ("failed", 3), ("queued", None), ("cancelled", None)]
    ]


@pytest.mark.parametrize("state", ["completed", "failed", "cancelled"])
def test_tasks_that_ended_with_no_run_on_record_are_listed_in_their_state(slurm, admin, state):
    slurm.lists(news(1, wire.Tasks("0-2", state, "So it says."), ended(3, code=0 if state == "failed" else 1)))
    listed = ok(admin.rest("GET", f"/jobs/{slurm.job(1).id}/tasks?state={state}"))
    assert (listed["count"], [each["index"] for each in listed["items"]]) == (3, [0, 1, 2])


def test_a_wide_job_holds_its_gpus_on_each_node_until_it_ends(slurm, admin):
    slurm.lists(news(1, running(on=["n1", "n2"], gpus=4), nodes=2, gpus=4))
    assert nodes(admin, "allocated_gpus") == {"n1": (4,), "n2": (4,)}
    slurm.lists(news(1, ended(on=["n1", "n2"], gpus=4)))
    assert nodes(admin, "allocated_gpus") == {"n1": (0,), "n2": (0,)}
    assert (slurm.job(1).finished_at.timestamp(), Claim.objects.count()) == (T0 + 70, 0)


def test_a_job_may_have_two_slots_of_one_machine(htcondor):
    htcondor.lists(news(1, running(on=["h1", "h1"]), nodes=2))
    assert Node.objects.with_allocation().get(name="h1").allocated_cpus == 2


def test_a_requeued_task_gets_another_attempt(slurm):
    for tasks in (running(), queued(), running(at=100), ended(at=100, until=200, code=1), queued()):
        slurm.lists(news(1, tasks))
    assert (slurm.job(1).state, slurm.job(1).finished_at) == ("queued", None)
    slurm.lists(news(1, ended(at=300, until=400)), news(1, ended(at=100, until=200, code=1)))
    attempts = Attempt.objects.order_by("number").values_list("number", "state", "current")
    assert list(attempts) == [(1, "evicted", False), (2, "failed", False), (3, "completed", True)]
    assert counts(Job.objects.get()) == {"completed": 1}


def test_an_id_that_is_used_again_is_another_job(slurm):
    slurm.lists(news(1, running()), news(2, ended()))
    slurm.lists(news(1, queued(), account="other"), news(2, queued(), submitted_at=T0 + 2900))
    assert sorted(Job.objects.values_list("outside_id", "account", "state")) == [
        *[("1", "other", "queued"), ("1", "stranger", "failed")],
        *[("2", "stranger", "completed"), ("2", "stranger", "queued")],
    ]
    assert not Claim.objects.exists()


def test_two_schedds_may_use_one_id(htcondor):
    htcondor.lists(news(1, queued()), source="a")
    htcondor.lists(news(1, ended(on=["h1"])), source="b")
    assert sorted(Job.objects.values_list("outside_source", "state")) == [("a", "queued"), ("b", "completed")]


def test_a_job_belongs_to_whoever_has_its_account_now(slurm, alice, bob, operator):
    slurm.lists(news(1, queued(), account="ali", command="secret"))

    def commands():
        shown = (ok(each.rest("GET", f"/jobs/{slurm.job(1).id}")) for each in (alice, bob, operator))
        return [each["script"] for each in shown]

    assert commands() == ["secret", None, "secret"]
    User.objects.filter(username="bob").update(unix_account="ali")
    slurm.lists()
    assert (commands(), slurm.job(1).owner_name) == ([None, None, "secret"], "ali")


def test_others_are_not_shown_what_a_diagnosis_quotes(htcondor, alice, bob):
    finding = wire.Finding("requirements", "Its Requirements need Secret", True, 2, ("h1", "h2"))
    why = wire.Diagnosis("Never. It needs Secret.", True, "Never.", 2, None, (finding,))
    held = wire.Tasks("1", "held", "HTCondor says: Secret is missing.")
    htcondor.lists(news(1, queued(), held, account="ali", why="w"), diagnoses=[("w", why)])
    job_id = htcondor.job(1).id
    assert ok(alice.rest("GET", f"/jobs/{job_id}/why"))["summary"] == "Never. It needs Secret."
    answers = [bob.rest("GET", path) for path in ("/jobs", f"/jobs/{job_id}/why", f"/jobs/{job_id}/timeline")]
    answers += [bob.get(path) for path in ("/jobs?pool=flock", f"/jobs/{job_id}", "/dashboard", "/?pool=flock")]
    assert [each.request["PATH_INFO"] for each in answers if b"Secret" in each.content] == []


def test_a_failed_poll_and_a_silent_bridge_make_things_stale_and_end_nothing(slurm, admin, later):
    slurm.lists(news(1, running()))
    as_of = slurm.shown()["as_of"]
    assert slurm.shown()["troubles"] == []
    slurm.poll(QUEUE, problem="squeue did not answer.")
    assert (slurm.shown()["troubles"], slurm.shown()["as_of"]) == (["queue is stale. squeue did not answer."], as_of)
    later(hours=3)
    assert slurm.shown()["troubles"][0].startswith("Its bridge has been silent for 3")
    assert (slurm.job(1).state, nodes(admin, "state")["n1"]) == ("running", ("online",))
    assert "no bridge connected" in refusal(admin.rest("POST", f"/jobs/{slurm.job(1).id}/cancel"))[1]


def test_the_pools_own_controller_leaves_the_mirror_alone(slurm, admin):
    slurm.lists(news(1, running(), queued("1-3")), news(2, running(), account="ada", time_limit_s=1))
    Bench(Pool.objects.get(name="cluster")).pass_time(200)
    assert (counts(slurm.job(1)), counts(slurm.job(2))) == ({"running": 1, "queued": 3}, {"running": 1})
    assert nodes(admin, "state", "allocated_cpus") == {"n1": ("online", 2), "n2": ("online", 0)}


def test_an_admin_gives_up_on_a_schedd_only_while_it_is_stale(htcondor, admin):
    htcondor.lists(news(1, running(on=["h1"])), source="old")
    htcondor.lists(news(2, queued()))
    assert admin.rest("DELETE", "/pools/flock/bridge/sources/old").status_code == 409
    htcondor.poll("old", problem="It is down.")
    ok(admin.rest("DELETE", "/pools/flock/bridge/sources/old"))
    assert (htcondor.job(1).state, htcondor.job(2).state, htcondor.shown()["troubles"]) == ("failed", "queued", [])
    assert list(htcondor.hello().unfinished) == [QUEUE]
    htcondor.lists(news(1, running(on=["h1"])), source="old")
    assert (counts(htcondor.job(1)), htcondor.job(1).finished_at) == ({"running": 1}, None)


def test_only_nodes_that_can_take_work_are_idle_capacity(slurm, admin):
    slurm.has(
        node("drained", draining=True),
        node("silent", online=False),
        node("reserved", unavailable="in a reservation"),
        node("asleep", online=False, stopped=True),
        node("n2", used=(3, 0, 0)),
    )
    assert [name for name, (accepting,) in nodes(admin, "accepting").items() if accepting] == ["n1", "n2"]
    assert ok(admin.rest("GET", "/pools/cluster/overview"))["cpu_split"]["idle"] == 5


def test_a_node_that_is_no_longer_listed_fades_and_may_come_back(slurm, admin, later):
    slurm.has(unlisted_nodes=["n2"])
    assert nodes(admin, "state")["n2"] == ("unavailable",)
    later(minutes=21)
    slurm.poll(wire.NODES, problem="sinfo did not answer.")
    assert nodes(admin, "state")["n2"] == ("unavailable",)
    slurm.has()
    assert nodes(admin, "state")["n2"] == ("offline",)
    later(days=1)
    slurm.has()
    assert list(nodes(admin, "state")) == ["n1"]
    slurm.has(node("n2"))
    assert nodes(admin, "state")["n2"] == ("online",)


def test_nodes_get_names_that_no_other_has(slurm, htcondor):
    htcondor.has(node("n1"), node("a|b"), node("a b"), node("a/b"), node("\N{GRINNING FACE}"))
    names = dict(Node.objects.filter(pool__name="flock").values_list("outside_name", "name"))
    assert (names["n1"], names["a b"], names["\N{GRINNING FACE}"]) == ("n1.flock", "a-b", "node")
    assert len({*names.values()}) == 7


def test_a_finished_job_is_in_the_ledger_once_under_its_users_name(slurm, alice, admin):
    alice.submit(pool="cluster")
    slurm.accept(1)
    records = [record("1", "ali"), record("2", "stranger"), record("3", "ali", run_s=float("nan"))]
    for _ in range(2):
        slurm.lists(news(1, ended(), account="ali"), records=records)
    copying.catch_up()
    reports = [ok(admin.rest("GET", f"/reports?pool=cluster{it}")) for it in ("", "&user=alice", "&user=stranger")]
    assert [each["job_count"] for each in reports] == [2, 1, 1]


def test_only_old_finished_jobs_that_were_submitted_elsewhere_are_removed(slurm, alice, later):
    alice.submit(pool="cluster")
    slurm.accept(1)
    slurm.lists(news(1, ended(), account="ali"), news(2, ended()), news(3, running()))
    later(days=8)
    slurm.lists(news(4, ended(until=time.time() - T0 + 7 * 86_400)))
    remove_old_mirrors()
    assert sorted(Job.objects.values_list("outside_id", flat=True)) == ["1", "3", "4"]


def test_a_pool_is_removed_with_all_that_mirrors_it_once_its_bridge_is_disconnected(slurm, alice, admin):
    slurm.lists(news(1, running(on=["n1", "gone"]), queued("1-5")), records=[record("9", "ali")])
    alice.submit(pool="cluster", after=[{"job": alice.submit(pool="cluster")}])
    ok(admin.rest("POST", "/bookings", {"user": "alice", "nodes": ["n1"], "duration_s": 3600}))
    assert refusal(admin.rest("DELETE", "/pools/cluster"))[0] == 409
    ok(admin.rest("DELETE", "/pools/cluster/bridge"))
    ok(admin.rest("DELETE", "/pools/cluster"))
    assert (Job.objects.count(), Node.objects.count(), Claim.objects.count()) == (0, 0, 0)
