"""A native pool's overflow, as agents that run as jobs in a bridged pool."""

import pytest
from django.test import Client

from gridconsole import protocol
from gridconsole.accounts.models import User
from gridconsole.control.wire import node_group
from gridconsole.jobs.models import Job
from gridconsole.pools import enrolment
from gridconsole.pools.models import Node
from gridconsole.pools.requests import Join
from gridconsole.ui.refusals import Forbidden
from tests.bench import ScriptedAgent
from tests.bridges.scripted import ended, news, ok
from tests.elastic.conftest import site  # noqa: F401
from tests.packages.conftest import publish


@pytest.fixture
def spill(site, slurm):  # noqa: F811
    site.group("spill", "spill[1-2]", provisioner="pool.cluster", idle_s=5)
    return site


def boot(spill, order):
    name, token = order.job.name.rpartition(" ")[2], order.job.env["GRID_JOIN_TOKEN"]
    assert enrolment.join(Join(name=name, token=token), f"credential of {token}", "10.0.0.1")
    row, facts = Node.objects.get(name=name), protocol.Facts(2, 4096, 1000, "Linux", "x86_64", "1", order.account)
    facts.can_stage = True
    agent = spill.machines[name] = spill.bench.agents[node_group(row.id)] = ScriptedAgent(spill.bench, row, facts)
    spill.scale()
    return agent


def test_a_pilot_runs_as_the_user_whose_work_waits_and_takes_only_theirs(spill, slurm, alice, bob, admin):
    others = [bob.submit(pool="default"), admin.submit(pool="default")]
    assert spill.scale() == []
    own = alice.submit(pool="default")
    assert spill.scale() == ["start spill1"]
    order = slurm.accept(1)
    assert (order.account, order.job.cpus, order.job.rerunnable) == ("ali", 2, False)
    assert order.job.env["GRID_JOIN_TOKEN"].encode() not in bob.rest("GET", f"/jobs/{order.job.id}").content
    agent = boot(spill, order)
    assert agent.jobs_running == [own]
    spill.finish()
    assert (agent.jobs_running, {Job.objects.get(id=each).state for each in others}) == ([], {"queued"})
    assert "another user" in str(ok(bob.rest("GET", f"/jobs/{others[0]}/why")))


def test_a_pilots_token_is_shown_only_to_its_owner(spill, slurm, alice, operator):
    alice.submit(pool="default")
    spill.scale()
    job = slurm.accept(1).job
    token = job.env["GRID_JOIN_TOKEN"]
    for address in (f"/api/v1/jobs/{job.id}", f"/jobs/{job.id}", f"/submit?like={job.id}"):
        assert [token in each.get(address).text for each in (alice, operator)] == [True, False], address
    copy = {"name": "copy", "from_job": job.id, "keep_env": ["GRID_JOIN_TOKEN"]}
    assert operator.rest("POST", "/templates", copy).status_code == 422


def test_running_anothers_pilot_again_does_not_copy_its_token(spill, slurm, alice, operator):
    alice.submit(pool="default")
    spill.scale()
    again = f"/submit?like={(pilot := slurm.accept(1).job).id}"
    shown = {name: value for name, value in operator.get(again).context["form"].initial.items() if value}
    assert operator.post(again, shown | {"pool": "default", "queue": ""}).status_code == 302
    assert pilot.env.keys() - Job.objects.latest("id").env.keys() == {"GRID_JOIN_TOKEN"}


def test_no_pilot_is_started_for_a_user_from_whom_its_pool_is_hidden(spill, slurm, alice, bob, admin):
    User.objects.filter(username="bob").update(unix_account="rob")
    ok(admin.rest("PUT", "/pools/cluster/visibility", {"restricted": True, "users": ["bob"]}))
    alice.submit(pool="default")
    assert spill.scale() == []
    bob.submit(pool="default")
    assert spill.scale() == ["start spill1"] and slurm.accept(1).account == "rob"


def test_each_user_gets_a_pilot_of_their_own(spill, slurm, alice, bob):
    User.objects.filter(username="bob").update(unix_account="rob")
    wanted = {"ali": [alice.submit(pool="default")], "rob": [bob.submit(pool="default")]}
    assert spill.scale() == ["start spill1", "start spill2"]
    assert {order.account: boot(spill, order).jobs_running for order in slurm.orders()} == wanted


def test_work_that_comes_while_anothers_pilot_is_on_its_way_gets_its_own(spill, slurm, alice, bob):
    User.objects.filter(username="bob").update(unix_account="rob")
    alice.submit(pool="default")
    assert spill.scale() == ["start spill1"]
    bob.submit(pool="default")
    assert spill.scale() == ["start spill2"]
    assert [each.account for each in slurm.orders()] == ["ali", "rob"]


def test_an_idle_pilot_is_cancelled_and_its_credential_ends(spill, slurm, alice):
    alice.submit(pool="default")
    spill.scale()
    agent = boot(spill, slurm.accept(1))
    spill.finish()
    slurm.lists()
    assert spill.scale() + spill.scale(after_s=6) == ["stop spill1"]
    assert [(each.action, each.key) for each in slurm.orders()] == [("cancel", "1")]
    assert not Node.objects.filter(credential_digest=agent.digest).exists()


def test_a_pilot_that_ends_without_joining_gives_up_its_node_and_its_token(spill, slurm, alice):
    alice.submit(pool="default")
    spill.scale()
    order = slurm.accept(1)
    slurm.lists(news(1, ended(code=127), account="ali"))
    spill.scale()
    assert spill.states("spill")["spill1"] != "starting"
    with pytest.raises(Forbidden):
        boot(spill, order)


def test_a_pilot_is_not_offered_the_private_package_of_its_nodes_last_user(spill, slurm, alice, bob):
    User.objects.filter(username="bob").update(unix_account="rob")
    ok(publish(alice))
    job_id = alice.submit(pool="default", packages=["solver"])
    spill.scale()
    assert boot(spill, slurm.accept(1)).jobs_running == [job_id]
    spill.finish()
    assert spill.scale() + spill.scale(after_s=6) == ["stop spill1"]
    slurm.agree()
    spill.power_off("spill1")
    slurm.lists()
    assert bob.rest("POST", "/jobs", {"command": ["true"], "packages": ["solver"]}).status_code >= 400
    bob.submit(pool="default", requirements='Machine == "spill1"')
    assert spill.scale() == ["start spill1"]
    boot(spill, order := slurm.accept(2))
    credential = f"Bearer credential of {order.job.env['GRID_JOIN_TOKEN']}"
    offered = Client(headers={"Authorization": credential}).get(f"/{protocol.PACKAGES_PATH}?held=solver")
    assert ok(offered) == {"packages": []}
