import pytest

from gridconsole.control.wire import node_group
from gridconsole.jobs.models import Attempt
from gridconsole.pools import enrolment, inbox, requests, services
from gridconsole.pools.models import Intent, Node
from tests.bench import Bench


@pytest.fixture
def other(pool):
    return Bench(services.add_pool("test", requests.NewPool(name="other")))


def move(bench, agent, to):
    Node.objects.filter(id=agent.id).update(moving_to=to and to.pool)
    inbox.post(bench.pool.id, Intent.Action.REREAD_NODES, node_ids=[agent.id])


def redial(agent, bench):
    bench.agents[node_group(agent.id)] = agent.bench.agents.pop(node_group(agent.id))
    agent.bench = bench
    agent.heartbeat()
    bench.settle()


def test_evicting_requeues_what_can_run_again_and_leaves_the_rest(bench, alice):
    agent = bench.node(cpus=2)
    alice.submit()
    once = alice.submit(rerunnable=False)
    bench.settle()
    Node.objects.update(draining=True)
    inbox.post(bench.pool.id, Intent.Action.REREAD_NODES, node_ids=[agent.id])
    inbox.post(bench.pool.id, Intent.Action.EVICT_NODES, node_ids=[agent.id, 999], reason="Evicted by olga.")
    bench.settle()
    assert agent.jobs_running == [once]
    assert Attempt.objects.get(state="evicted").reason == "Evicted by olga."
    bench.check_books()


def test_a_node_moves_once_its_tasks_end_and_obeys_a_controller_of_a_lower_epoch(bench, other, alice):
    for _ in range(3):
        bench.restart()
    agent = bench.node(cpus=2)
    here = alice.submit()
    bench.settle()
    move(bench, agent, other)
    alice.submit()
    there = alice.submit(pool="other")
    bench.settle()
    assert (agent.jobs_running, agent.dismissed, Node.objects.get().pool) == ([here], False, bench.pool)
    bench.run_to_the_end()
    assert agent.dismissed
    redial(agent, other)
    assert (agent.jobs_running, Node.objects.get().pool, Node.objects.get().moving_to) == ([there], other.pool, None)
    bench.pass_time(20)
    assert Node.objects.get().online


def test_what_is_asked_of_the_old_pool_follows_the_node(bench, other, alice):
    agent = bench.node()
    move(bench, agent, other)
    bench.settle()
    redial(agent, other)
    Node.objects.update(draining=True)
    inbox.post(bench.pool.id, Intent.Action.REREAD_NODE, node_id=agent.id)
    bench.settle()
    alice.submit(pool="other")
    other.settle()
    assert agent.jobs_running == [] and not Intent.objects.exists()


def test_a_move_that_is_called_off_at_the_last_moment_leaves_the_node_working(bench, other, alice):
    agent = bench.node()
    alice.submit()
    bench.settle()
    move(bench, agent, other)
    bench.settle()
    Node.objects.update(moving_to=None)
    bench.run_to_the_end()
    agent.heartbeat()
    job_id = alice.submit()
    bench.settle()
    assert (agent.jobs_running, Node.objects.get().pool) == ([job_id], bench.pool)


def test_a_node_that_joins_another_pool_afresh_is_forgotten_by_its_old_controller(bench, other, admin):
    agent = bench.node()
    admin.rest("POST", "/nodes/n1/revoke")
    bench.settle()
    token = admin.rest("POST", "/pools/other/join-tokens", {"node_name": "n1"}).json()["token"]
    assert enrolment.join(requests.Join(name="n1", token=token), "x" * 40, "10.0.0.1")
    bench.step()
    other.step()
    assert [agent.id in each.controller._state.nodes for each in (bench, other)] == [False, True]


def test_draining_one_node_with_no_reason_keeps_an_earlier_one(bench, operator):
    bench.node()
    operator.rest("POST", "/nodes/n1/drain", {"reason": "bad disk"})
    assert operator.rest("POST", "/nodes/n1/drain", {}).json()["drain_reason"] == "bad disk"
