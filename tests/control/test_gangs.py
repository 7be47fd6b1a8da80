"""A task on several nodes starts, ends and is lost as one."""

import random

import pytest
from asgiref.sync import async_to_sync

from gridconsole.control import wire
from gridconsole.control.gangs import SET_UP_S
from gridconsole.control.relay import Router
from gridconsole.jobs.models import Attempt, Claim, Job
from gridconsole.protocol import Host, Outcome, Relay


@pytest.fixture
def agents(bench):
    return [bench.node(name, cpus=2) for name in "abc"]


@pytest.fixture
def start(bench, agents, alice):
    """Submits a job for all three nodes, and gives their agents in the gang's order."""

    def start(settle=True, **fields):
        alice.submit(**{"nodes": 3, "cpus": 2, **fields})
        bench.settle() if settle else bench.step()
        by_name = {agent.name: agent for agent in agents}
        return [by_name[name] for name in Attempt.objects.get().node_names.split(",")]

    return start


def history():
    return list(Attempt.objects.order_by("id").values_list("state", "reason"))


def states():
    return [state for state, _ in history()]


def end_part(agent, *how, **fields):
    (claim,) = agent.running
    agent.finish(claim, *how, **fields)


def test_the_command_is_sent_only_once_every_member_is_ready(bench, start):
    lead, quick, slow = start(settle=False)
    bench.deliver()
    quick.start()
    bench.pass_time(10, [lead, quick, slow])
    assert not lead.works and Job.objects.get().state == "queued" and Claim.objects.count() == 3
    bench.settle()
    works = [work for agent in (lead, quick, slow) for work in agent.works.values()]
    assert [(work.command, work.gang.position) for work in works] == [(["true"], 0), ([], 1), ([], 2)]
    assert works[2].gang.hosts == [Host(agent.name, 2) for agent in (lead, quick, slow)]
    assert Job.objects.get().running == 1
    bench.check_books()


def test_it_ends_when_its_last_node_is_clear_and_counts_what_all_used(bench, start, alice):
    lead, *members = start()
    waiting = alice.submit()
    end_part(lead, cpu_s=1.0, peak_memory_mb=10)
    bench.step()
    assert states() == ["running"] and Claim.objects.count() == 3
    for member in members:
        end_part(member, Outcome.CANCELLED, cpu_s=2.0, peak_memory_mb=30)
    bench.settle()
    attempt = Attempt.objects.earliest("id")
    assert (attempt.state, attempt.exit_code, attempt.cpu_s, attempt.peak_memory_mb) == ("completed", 0, 5.0, 30)
    assert Claim.objects.get().job_id == waiting and not any(agent.results for agent in (lead, *members))


def test_short_tasks_are_never_sent_ahead(bench, agents, start):
    start(task_count=6)
    for _ in range(6):
        assert Attempt.objects.exclude(claim_id=None).count() == 1
        for agent in agents:
            agent.finish_all()
        bench.settle()
    assert states() == ["completed"] * 6


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("fate", ["restarted.", "was revoked.", "was retired.", "was silent for 1m."])
def test_losing_any_node_ends_it_everywhere_at_no_cost(bench, start, operator, settings, position, fate):
    settings.NODE_LOST_S = 60
    gang = start(retries=0)
    victim = gang.pop(position)
    if fate == "restarted.":
        victim.reboot()
        victim.facts.cpus = 1  # So that it cannot start again at once.
        victim.heartbeat()
    elif fate == "was revoked.":
        operator.rest("POST", f"/nodes/{victim.name}/revoke")
    elif fate == "was retired.":
        operator.rest("POST", "/node-actions/retire", {"nodes": victim.name})
    else:
        bench.pass_time(62, gang)
    bench.settle()
    assert history() == [("lost", f"Node {victim.name} {fate}")]
    assert not any(agent.running for agent in gang) and not Claim.objects.exists()
    bench.node("spare", cpus=2)
    bench.run_to_the_end()
    assert states() == ["lost", "completed"]


@pytest.mark.parametrize("how", [(Outcome.FAILED, 1), (Outcome.COMPLETED, 0)])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_command_that_exits_before_the_loss_is_known_is_not_believed(bench, start, settings, how, restarts):
    lead, other, dead = start(retries=0)
    end_part(lead, *how)
    bench.pass_time(2, [lead, other])
    if restarts:
        bench.restart()
    bench.pass_time(settings.NODE_LOST_S + 2, [lead, other])
    ((state, reason),) = history()
    assert state == "lost" and reason.startswith(f"Node {dead.name} was silent") and Job.objects.get().queued == 1


def test_its_own_failure_costs_a_retry(bench, start):
    start(retries=1)
    bench.run_to_the_end(Outcome.FAILED, 3)
    assert states() == ["failed", "failed"] and Job.objects.get().state == "failed"


def test_a_members_failure_is_the_attempts(bench, start):
    _, member, _ = start()
    end_part(member, Outcome.FAILED, reason="Ended at its memory limit.")
    bench.settle()
    assert history() == [("failed", f"On node {member.name}: Ended at its memory limit.")]


def test_one_that_is_not_rerunnable_fails_only_if_its_command_may_have_run(bench, agents, start):
    *_, member = start(settle=False, rerunnable=False)
    member.reboot()
    member.heartbeat()
    bench.settle()
    assert history() == [("running", "")]
    member.reboot()
    member.heartbeat()
    bench.settle()
    ((state, reason),) = history()
    assert state == "failed" and "outcome unknown" in reason and f"Node {member.name} restarted" in reason


def test_a_new_controller_does_not_rerun_what_a_lost_lead_may_have_run(bench, agents, start):
    lead, *_ = start(settle=False, rerunnable=False)
    while not lead.running:
        bench.step()
        bench.deliver()
        for agent in agents:
            agent.start()
    bench.uplink.clear()
    lead.reboot()
    lead.heartbeat()
    bench.step()
    bench.restart()
    bench.pass_time(3, agents)
    ((state, reason),) = history()
    assert state == "failed" and "outcome unknown" in reason and f"Node {lead.name} " in reason


def test_a_member_that_never_gets_ready_is_named(bench, agents, start):
    _, quick, stuck = start(settle=False)
    bench.deliver()
    quick.start()
    bench.pass_time(SET_UP_S + 2, agents)
    assert history()[0] == ("lost", f"Node {stuck.name} was not ready within 2m.")


def test_an_agent_from_before_gangs_is_sent_nothing(bench, alice):
    new, old = bench.node("new"), bench.node("old")
    old.facts.multi_node = False
    old.heartbeat()
    bench.settle()
    job_id = alice.submit(nodes=2)
    bench.pass_time(2, [new, old])
    assert not old.works and not new.works and not Claim.objects.exists()
    reasons = alice.rest("GET", f"/jobs/{job_id}/why").json()["reasons"]
    assert [each["nodes"] for each in reasons if "too old" in each["text"]] == [["old"]]


@pytest.mark.parametrize("is_running", [False, True])
def test_cancelling_frees_every_node(bench, agents, start, alice, is_running):
    start(settle=is_running)
    alice.rest("POST", f"/jobs/{Job.objects.get().id}/cancel")
    bench.settle()
    assert states() == ["cancelled"] * is_running and Job.objects.get().finished_at
    assert not Claim.objects.exists() and not any(agent.running for agent in agents)


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("path", ["/jobs/{job}/hold", "/nodes/{node}/drain"])
def test_a_hold_or_a_drain_stops_only_one_that_has_not_started(bench, start, operator, path, is_running):
    *_, member = start(settle=is_running)
    operator.rest("POST", path.format(job=Job.objects.get().id, node=member.name), {} if "drain" in path else None)
    bench.run_to_the_end()
    assert states() == ["completed"] * is_running and not Claim.objects.exists()


def test_it_runs_on_through_a_new_controller(bench, agents, start, alice):
    start()
    alice.submit(cpus=2)
    bench.restart()
    bench.pass_time(3, agents)
    assert states() == ["running"] and all(agent.running for agent in agents)
    bench.run_to_the_end()
    assert states() == ["completed", "completed"]


def test_evicting_one_member_evicts_it_all(bench, admin, alice, bob):
    agents = [bench.node("plain", cpus=2), bench.node("gpu", cpus=2, gpus=1)]
    rule = {"name": "gpus", "cpus_per_gpu": 1, "lend": True}
    admin.rest("PATCH", "/pools/default/policy", {"reservations": [rule]})
    wide = bob.submit(nodes=2, cpus=2, retries=0)
    bench.settle()
    wanted = alice.submit(gpus=1)
    bench.settle()
    assert [agent.jobs_running for agent in agents] == [[], [wanted]] and not agents[0].running
    evicted = Attempt.objects.get(job=wide)
    assert evicted.state == "evicted" and f"job {wanted}" in evicted.reason
    bench.run_to_the_end()
    assert Job.objects.get(id=wide).state == "completed"


@pytest.mark.django_db(transaction=True)
def test_web_relays_only_within_a_gang(bench, alice):
    agents = {agent.id: agent for agent in (bench.node(name) for name in "abcde")}
    jobs = [alice.submit(nodes=2), alice.submit(nodes=2), alice.submit()]
    bench.settle()
    (lead, member), (stranger, _), (single,) = (Claim.objects.filter(job=job).order_by("position") for job in jobs)

    def route(sender, claim, peer):
        return async_to_sync(Router(agents[sender.node_id].id).route)(Relay(claim.id, peer, b"x"))

    assert route(member, member, 0) == (wire.node_group(lead.node_id), wire.forward(Relay(lead.id, 1, b"x")))
    assert route(lead, lead, 2) is route(stranger, lead, 1) is route(single, single, 0) is None


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_the_books_balance_whatever_is_lost_repeated_or_restarted(bench, agents, alice, seed):
    chance = random.Random(seed)
    jobs = [alice.submit(nodes=nodes, task_count=5) for nodes in (2, 3, 1)]
    once_only = alice.submit(nodes=2, task_count=4, rerunnable=False)
    for turn in range(150):
        bench.now += chance.choice([0.01, 0.3, 0.6])
        agent = chance.choice(agents)
        agent.finish_all()
        agent.start()
        chance.choices([agent.heartbeat, bench.restart], [20, 1])[0]()
        if turn == 60:
            bench.uplink = [each for each in bench.uplink if each.node_id != agent.id]
            agent.reboot()
        bench.step_garbled(chance)
        if turn % 10 == 0:
            bench.check_books()

    for _ in range(3):
        bench.pass_time(6, agents)
        bench.run_to_the_end()
    bench.check_books()
    assert [Job.objects.get(id=job).completed for job in jobs] == [5] * 3
    assert not Job.objects.filter(finished_at=None).exists()
    assert not any(agent.running or agent.results for agent in agents)
    assert all(sum(agent.started[once_only, index] for agent in agents) <= 1 for index in range(4))


def test_why_counts_a_task_once_however_many_nodes_it_has(bench, agents, alice):
    job_id = alice.submit(nodes=2, cpus=2, task_count=5, max_running=2)
    bench.settle()
    assert alice.rest("GET", f"/jobs/{job_id}/why").json()["summary"].startswith("It has room for 1 task at once.")
