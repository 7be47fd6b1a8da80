"""A node that cannot start a job's tasks."""

from gridconsole.control.attempts import MOST_LOSSES
from gridconsole.control.state import FIRST_AVOIDED_S
from gridconsole.jobs.models import Attempt, Job
from tests.control.test_dependencies import why


def turn_down_for(bench, seconds, *full):
    for _ in range(round(seconds)):
        bench.settle(start=False)
        for agent in full:
            agent.turn_down()
        bench.pass_time(1, list(bench.agents.values()))


def losses(job_id):
    return Attempt.objects.filter(job=job_id, state="lost").count()


def test_a_task_waits_for_a_busy_node_rather_than_be_lost_again_on_an_idle_one(bench, alice):
    sound = bench.node("sound")
    alice.submit()
    bench.settle()
    full, job = bench.node("Full"), alice.submit()
    turn_down_for(bench, FIRST_AVOIDED_S - 2, full)
    assert losses(job) == 1
    assert any("keeps off it" in each["text"] for each in why(alice, job)["reasons"])

    turn_down_for(bench, 2 * FIRST_AVOIDED_S - 2, full)
    assert losses(job) == 2

    other = alice.submit()
    bench.restart()
    bench.pass_time(1, [sound, full])
    bench.settle()
    assert full.jobs_running == [other]
    bench.run_to_the_end()
    assert sound.started[job, 0] == 1 and Job.objects.get(id=job).state == "completed"
    bench.check_books()


def test_a_task_that_no_node_can_start_is_soon_given_up(bench, alice):
    nodes, job = [bench.node("a"), bench.node("b")], alice.submit()
    turn_down_for(bench, FIRST_AVOIDED_S, *nodes)
    assert Job.objects.get(id=job).state == "failed" and losses(job) == MOST_LOSSES - 1
