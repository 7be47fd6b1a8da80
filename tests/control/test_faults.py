"""Messages that arrive twice, late or never; nodes that vanish or lie; controllers that die."""

import random

import pytest

from gridconsole.control.attempts import MOST_LOSSES
from gridconsole.control.lease import Deposed, Tenure
from gridconsole.jobs.models import Attempt, Job
from gridconsole.pools.models import Intent, Lease, Node
from gridconsole.protocol import Outcome, Report, Result, Started


def attempts():
    return list(Attempt.objects.order_by("id").values_list("state", "node__name"))


def test_a_held_lease_cannot_be_taken_and_a_deposed_controller_writes_nothing(bench, alice):
    bench.node()
    assert Tenure.acquire(bench.pool.id, "rival") is None
    Lease.objects.update(expires_at="2000-01-01T00:00Z")
    assert Tenure.acquire(bench.pool.id, "rival").epoch == 2
    alice.submit()
    with pytest.raises(Deposed):
        bench.step()
    assert Intent.objects.count() == 1 and not Attempt.objects.exists() and not bench.downlink


def test_a_commit_renews_the_lease(bench, alice):
    Lease.objects.update(expires_at="2000-01-01T00:00Z")
    alice.submit()
    bench.step()
    assert Tenure.acquire(bench.pool.id, "rival") is None


def test_an_assignment_that_never_arrived_is_made_again_without_a_trace(bench, alice):
    agent = bench.node()
    alice.submit(rerunnable=False)
    bench.step()
    bench.downlink.clear()
    bench.pass_time(2, [agent])
    bench.run_to_the_end()
    assert attempts() == [("completed", "n1")]


def test_a_silent_nodes_task_moves_and_its_late_result_is_dropped(bench, alice, settings):
    silent = bench.node("silent")
    alice.submit()
    bench.settle()
    other = bench.node("other")
    bench.pass_time(settings.NODE_LOST_S - 1, [other])
    assert attempts() == [("running", "silent")] and not Node.objects.get(name="silent").online
    bench.pass_time(2, [other])
    silent.finish_all(Outcome.FAILED, 9)
    silent.heartbeat()
    bench.run_to_the_end()
    assert attempts() == [("lost", "silent"), ("completed", "other")] and not silent.results


def fall_silent_together(bench, alice, settings):
    agents = [bench.node(name) for name in ("n1", "n2")]
    alice.submit(task_count=2, rerunnable=False)
    bench.settle()
    bench.pass_time(3 * settings.NODE_LOST_S)
    assert [state for state, _ in attempts()] == ["running", "running"]
    return agents


def test_nodes_that_fall_silent_together_have_their_grace_once_any_is_heard(bench, alice, settings):
    first, _ = fall_silent_together(bench, alice, settings)
    bench.pass_time(settings.NODE_LOST_S - 2, [first])
    assert sorted(attempts()) == [("running", "n1"), ("running", "n2")]
    bench.pass_time(4, [first])
    assert sorted(attempts()) == [("failed", "n2"), ("running", "n1")]


def test_nodes_that_fall_silent_together_are_lost_in_the_end(bench, alice, settings):
    fall_silent_together(bench, alice, settings)
    bench.now += 3600
    bench.pass_time(settings.NODE_LOST_S + 2)
    assert [state for state, _ in attempts()] == ["failed", "failed"]


def test_nodes_that_fell_silent_together_keep_their_tasks_under_a_new_controller(bench, alice, settings):
    fall_silent_together(bench, alice, settings)
    bench.restart()
    bench.pass_time(2 * settings.NODE_LOST_S)
    assert [state for state, _ in attempts()] == ["running", "running"]


def test_a_node_that_has_long_been_offline_does_not_make_anothers_silence_an_outage(bench, alice, settings):
    _, last = bench.node("old"), bench.node("last")
    bench.pass_time(settings.NODE_LOST_S, [last])
    alice.submit()
    bench.settle()
    bench.restart()
    bench.pass_time(settings.NODE_LOST_S + 2)
    assert attempts() == [("lost", "last")]


def test_no_node_is_lost_while_the_console_cannot_listen(bench, alice, settings):
    bench.node()
    alice.submit()
    bench.settle()
    for _ in range(3):
        bench.pass_time(settings.NODE_LOST_S / 2)
        bench.controller.could_not_listen(bench.now)
    bench.now += 3600  # The console's machine slept.
    bench.step()
    assert attempts() == [("running", "n1")]


def test_a_lost_attempt_that_is_not_rerunnable_fails_as_unknown(bench, alice):
    agent = bench.node()
    alice.submit(rerunnable=False)
    bench.settle()
    agent.reboot()
    agent.heartbeat()
    bench.settle()
    assert Job.objects.get().state == "failed" and "outcome unknown" in Attempt.objects.get().reason


def test_a_task_that_keeps_being_lost_is_given_up(bench, alice):
    bench.node()
    alice.submit()
    bench.run_to_the_end(Outcome.LOST, None)
    assert [state for state, _ in attempts()] == ["lost"] * (MOST_LOSSES - 1) + ["failed"]


def test_revoking_a_node_dismisses_it_and_requeues_its_task(bench, alice, operator):
    agent = bench.node()
    alice.submit()
    bench.settle()
    operator.rest("POST", "/nodes/n1/revoke")
    agent.finish_all()
    bench.settle()
    assert agent.dismissed and attempts() == [("lost", "n1")] and Job.objects.get().state == "queued"


def test_a_node_cannot_speak_for_anothers_attempt(bench, alice):
    bench.node("honest")
    alice.submit()
    bench.settle()
    attempt = Attempt.objects.get()
    bench.node("liar").say(Report(bench.now, [], [Result(attempt.claim_id, attempt.id, Outcome.COMPLETED)]))
    bench.settle()
    assert attempts() == [("running", "honest")]


def test_a_nodes_wrong_clock_is_corrected(bench, alice):
    agent = bench.node()
    alice.submit()
    bench.settle(start=False)
    attempt, bench.now = Attempt.objects.get(), bench.now + 3
    agent.say(Report(bench.now - 86400, [Started(attempt.claim_id, attempt.id, bench.now - 86401)], []))
    bench.step()
    assert Attempt.objects.get().started_at.timestamp() == pytest.approx(bench.now - 1, abs=0.01)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_the_books_balance_whatever_is_lost_repeated_or_restarted(bench, alice, seed):
    chance = random.Random(seed)
    agents = [bench.node(name, cpus=2) for name in ("a", "b")]
    jobs = [alice.submit(task_count=count, retries=1) for count in (60, 25, 25)]
    once_only = alice.submit(task_count=6, rerunnable=False)
    for turn in range(120):
        bench.now += chance.choice([0.01, 0.01, 0.3])
        agent = chance.choice(agents)
        for claim in list(agent.running):
            agent.finish(claim, *chance.choices([(Outcome.COMPLETED, 0), (Outcome.FAILED, 1)], [4, 1])[0])
        agent.start()
        chance.choices(
            [
                agent.heartbeat,
                bench.restart,
                lambda: alice.rest("POST", f"/jobs/{jobs[1]}/{chance.choice(['hold', 'release', 'retry'])}"),
            ],
            [12, 1, 2],
        )[0]()
        if turn == 40:
            alice.rest("POST", f"/jobs/{jobs[2]}/cancel")
        if turn == 60:
            bench.uplink = [each for each in bench.uplink if each.node_id != agent.id]
            agent.reboot()
        bench.step_garbled(chance)
        if turn % 10 == 0:
            bench.check_books()

    alice.rest("POST", f"/jobs/{jobs[1]}/release")
    for _ in range(3):
        bench.pass_time(6, agents)
        bench.run_to_the_end()
    bench.check_books()
    assert not Job.objects.filter(finished_at=None).exists()
    starts = agents[0].started + agents[1].started
    assert all(count == 1 for (job_id, _), count in starts.items() if job_id == once_only)
