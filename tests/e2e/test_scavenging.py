"""Real agents on a machine whose owner comes and goes. They see every terminal here, so type in none meanwhile."""

import contextlib
import os
import signal
import sys
import time

import psutil
import pytest

from gridagent.platforms import platform
from tests.rig import Console, is_alive, until
from tests.terminal import Terminal

pytestmark = pytest.mark.takes("machine")

DESKTOPS = {"name": "Desktops", "nodes": 'Machine == "desk"', "idle_s": 10, "owner_cpus": 0, "evict_after_s": 20}
COUNTING = """
[ -n "$GRID_RESUMED" ] && { echo "resumed $(cat state) on $GRID_NODE"; exit; }
trap 'echo halfway > state; exit' TERM
setsid sleep 600 &
echo $$ $!
while :; do sleep 0.1; done
"""


@pytest.fixture(scope="module")
def shared_console():
    with Console("--no-agent") as console:
        yield console


@pytest.fixture
def start(console):
    """Starts nodes, which are gone by the next test."""
    agents = []

    def start(name, *options):
        agents.append(console.node(name, "--cpus=1", *options))
        return agents[-1]

    yield start
    for agent in agents:
        agent.stop(signal.SIGTERM)
        assert "Traceback" not in agent.output
    until(lambda: not any(node.online for node in console.admin.nodes()))


@pytest.fixture
def terminal():
    (watch := platform.Input()).latest_at([])
    if sys.platform != "linux" or watch.blind_spot:
        pytest.skip("an agent could not tell whether this machine is in use")
    with Terminal() as terminal:
        yield terminal


def running(client, script=COUNTING, **options):
    """A job's id, and the processes whose ids it has printed."""
    job_id = client.submit(script=script, **options).id
    return job_id, [psutil.Process(int(pid)) for pid in until(lambda: client.output(job_id)).split()]


def are_stopped(processes):
    return all(each.status() == psutil.STATUS_STOPPED for each in processes)


def are_going(processes):
    return not any(each.status() == psutil.STATUS_STOPPED for each in processes)


def come_and_go(terminal, processes, while_suspended=lambda: None):
    terminal.type()
    until(lambda: are_stopped(processes))
    while_suspended()
    until(lambda: are_going(processes))


def wait_for_eviction(processes):
    until(lambda: not any(map(is_alive, processes)), 120)


def assert_it_finished_elsewhere(client, job_id):
    assert client.wait(job_id, 60).state == "completed"
    first, second = client.task(job_id).attempts
    assert (first.node, first.state, second.node, second.state) == ("desk", "evicted", "rack", "completed")
    assert first.reason.endswith("suspended, because its owner is at the keyboard.") and first.suspended_s >= 20
    assert client.output(job_id) == b"resumed halfway on rack\n"


def test_typing_suspends_a_job_which_goes_on_afterwards_and_is_evicted_if_the_owner_stays(console, start, terminal):
    client = console.admin
    client.change_policy("default", scavenging=[DESKTOPS])
    start("desk")
    job_id, processes = running(client, checkpoint={"files": ["state"]})
    start("rack")
    assert {(each.nice(), os.sched_getscheduler(each.pid)) for each in processes} == {(19, os.SCHED_IDLE)}

    def everyone_is_told_why():
        assert until(lambda: client.task(job_id).attempts[0].suspension) == "its owner is at the keyboard"

    come_and_go(terminal, processes, everyone_is_told_why)
    with terminal.in_use():  # To the end, or the desk would be idle again and might rightly take the job back.
        wait_for_eviction(processes)
        assert_it_finished_elsewhere(client, job_id)


def test_all_that_happens_with_the_console_down_too(console, start, terminal):
    console.admin.change_policy("default", scavenging=[DESKTOPS])
    start("desk")
    job_id, processes = running(console.admin, checkpoint={"files": ["state"]})
    start("rack")
    console.up.stop()
    with contextlib.ExitStack() as to_the_end:
        try:
            come_and_go(terminal, processes)
            to_the_end.enter_context(terminal.in_use())
            wait_for_eviction(processes)
        finally:
            console.start()
        assert_it_finished_elsewhere(console.admin, job_id)


def test_the_owners_own_work_suspends_a_job_that_can_still_be_cancelled(console, start):
    client, by_load = console.admin, {**DESKTOPS, "idle_s": 0, "owner_cpus": 0.3, "start": "true", "evict_after_s": 0}
    client.change_policy("default", scavenging=[by_load | {"suspend": "false"}])
    start("desk")
    job_id, processes = running(client)
    owners = console.spawn(["sh", "-c", "while :; do :; done"])
    client.change_policy("default", scavenging=[by_load])
    assert until(lambda: client.task(job_id).attempts[0].suspension) == "it is busy with its owner's work"
    until(lambda: are_stopped(processes))
    owners.stop(signal.SIGKILL)
    client.cancel(job_id)
    assert client.wait(job_id, 60).state == "cancelled" and not any(map(is_alive, processes))


def test_suspension_outlasts_the_agent_and_does_not_count_towards_the_time_limit(console, start, workspace):
    client, always = console.admin, {**DESKTOPS, "idle_s": 0, "owner_cpus": 0, "evict_after_s": 0}
    client.change_policy("default", scavenging=[always | {"suspend": "TARGET.Pause && time() - JobStart >= 3"}])
    agent = start("desk")
    script = f"echo $$; until [ -e {workspace}/done ]; do sleep 0.1; done"
    job_id, processes = running(client, script, time_limit_s=10, attributes={"Pause": "true"})
    until(lambda: are_stopped(processes))
    agent.stop(signal.SIGKILL)
    until(lambda: not client.node("desk").online)
    start("desk")
    until(lambda: time.time() - processes[0].create_time() > 13)
    assert are_stopped(processes) and client.task(job_id).attempts[0].suspension.endswith("is true")
    (workspace / "done").touch()
    client.change_policy("default", scavenging=[])
    assert client.wait(job_id, 60).state == "completed"
    assert client.wait(client.submit(["true"], rerunnable=False).id, 60).state == "completed"
    assert len(attempts := client.task(job_id).attempts) == 1 and attempts[0].suspended_s > 5


def test_kill_cuts_short_a_task_that_will_not_leave(console, start):
    client, always = console.admin, {**DESKTOPS, "idle_s": 0, "owner_cpus": 0}
    client.change_policy("default", scavenging=[always])
    start("desk")
    stubborn = "trap '' TERM; touch state; echo $$; while :; do sleep 0.1; done"
    job_id, processes = running(client, stubborn, checkpoint={"files": ["state"], "grace_s": 3600})
    client.change_policy("default", scavenging=[always | {"start": "false", "preempt": "true", "kill_after_s": 1}])
    attempt = until(lambda: next((each for each in client.task(job_id).attempts if each.ended_at), None))
    assert attempt.state == "evicted" and "No checkpoint was saved" in attempt.note and not is_alive(processes[0])
    assert until(lambda: client.node("desk").state == "reclaimed")
    assert client.why(job_id).summary.startswith("Every node that could run it is in its owner's hands for now")


def test_a_monitored_server_works_only_once_it_is_named_and_only_if_its_agent_allows_that(console, start):
    client, never_busy = console.admin, {"idle_s": 0, "owner_cpus": 0}
    client.change_policy("default", scavenging=[{"name": "Everything", **never_busy}])
    start("willing", "--monitor-only", "--allow-scavenging")
    start("unwilling", "--monitor-only")
    job_id = client.submit(script="echo $GRID_NODE").id
    listed = {each.name: each.obstacle for each in client.idle_servers("default").servers}
    assert listed == {"willing": "", "unwilling": "Its agent was started without --allow-scavenging."}
    assert client.job(job_id).state == "queued"

    # The test's own processes are this machine's owner, so the usual rule might never find it quiet.
    client.change_policy("default", scavenging=[{"name": "Idle servers", "servers": ["unwilling"], **never_busy}])
    assert "Scavenging 1 server" in console.run("grid", "scavenge", "--start").stdout
    assert client.wait(job_id, 60).state == "completed" and client.output(job_id) == b"willing\n"
    assert (client.node("willing").state, client.node("unwilling").state) == ("online", "monitoring")
    client.change_policy("default", scavenging=[])
    until(lambda: client.node("willing").state == "monitoring")
