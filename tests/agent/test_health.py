"""What a real agent tells the console about its health, and when."""

import asyncio
import contextlib
import signal

import psutil

from gridagent.children import kill_group
from gridconsole.protocol import Benchmark, Check, Close, Outcome, Report, Resync, State
from tests.agent.scripted_console import assign
from tests.rig import is_alive, until


def children_running(agent, module):
    found = []
    for process in agent.program.descendants():
        with contextlib.suppress(psutil.Error):
            found += [process] if module in process.cmdline() else []
    return found


def states(agent):
    return [each for each in agent.messages if isinstance(each, State)]


def scores_for(agent, request):
    return until(lambda: (scores := agent.health.scores) and scores.request == request and scores)


def test_the_first_state_has_the_checks_and_outsiders_and_later_ones_follow_them(
    scripted, install_gpus, unique, tmp_path
):
    driver = install_gpus({"uuid": (gpu := unique("GPU"))})
    (tmp_path / "disk").write_text(f"#!/bin/sh\nsleep 0.2; ls {tmp_path}/mounted 2>/dev/null")
    (tmp_path / "disk").chmod(0o755)
    with driver.outsider(gpu) as outsider:
        agent = scripted.agent("a", f"--check-dir={tmp_path}", "--check-every=1", GRID_JOIN_TOKEN="")
    assert agent.state.health.checks == [Check("disk", False, "It exited with code 2.")]
    assert [each.pid for each in agent.state.health.gpus[0].outsiders] == [outsider.pid]

    (tmp_path / "mounted").touch()
    until(lambda: agent.health.checks[0].passed and not agent.reading(gpu).outsiders)
    (sampler,) = children_running(agent, "gridagent.gpus.sampler")
    assert "GRID_JOIN_TOKEN" not in sampler.environ()
    agent.program.stop(signal.SIGKILL)
    until(lambda: not is_alive(sampler))


def test_a_fresh_reading_is_sent_before_a_failure_on_a_gpu(scripted, install_gpus, unique):
    driver = install_gpus({"uuid": (gpu := unique("GPU"))})
    agent = scripted.agent("a")
    # Heat is not news in itself, so only a reading taken for the failure would come before it.
    script = f"cd {driver.folder}; echo 0 88 > t; mv t {gpu}.temperature_c; exit 1"
    agent.order(assign(1, script, [gpu]))
    assert agent.result(1).outcome is Outcome.FAILED
    messages = agent.messages
    result_at = next(at for at, each in enumerate(messages) if isinstance(each, Report) and each.results)
    assert [each for each in messages[:result_at] if isinstance(each, State)][-1].health.gpus[0].temperature_c == 88

    driver.set(gpu, hangs=True)
    agent.order(Close(1, []), assign(2, "false", [gpu]))
    assert agent.result(2).outcome is Outcome.FAILED
    assert agent.program.stop() == 0 and "Traceback" not in agent.program.output


def test_a_child_is_waited_for_although_its_clean_up_is_cancelled():
    async def cancelled_while_killing():
        process = await asyncio.create_subprocess_exec("sleep", "600", start_new_session=True)
        killing = asyncio.create_task(kill_group(process))
        asyncio.get_running_loop().call_soon(killing.cancel)
        await asyncio.wait([killing])
        return killing.cancelled(), process.returncode

    assert asyncio.run(cancelled_while_killing()) == (True, -signal.SIGKILL)


def test_a_tasks_daemon_is_no_outsider_even_to_the_next_agent(scripted, install_gpus, unique, workspace):
    driver = install_gpus({"uuid": (gpu := unique("GPU"))})
    agent = scripted.agent("a")
    daemon = f"setsid env -i LD_PRELOAD={driver.folder}/libcuda.so.1 sleep 600"
    agent.order(assign(1, f"cd {workspace}; ({daemon} & echo $! > p; mv p pid); sleep 600", [gpu]))
    until((workspace / "pid").exists)
    with driver.program() as stranger:
        driver.set_processes(gpu, {int((workspace / "pid").read_text()): 500, stranger.pid: 100})
        assert [each.pid for each in until(lambda: agent.reading(gpu).outsiders)] == [stranger.pid]
        agent.program.stop(signal.SIGKILL)
        assert [each.pid for each in scripted.agent("a").reading(gpu).outsiders] == [stranger.pid]


def test_a_monitor_only_agent_reports_gpus_that_another_works_and_does_nothing(scripted, install_gpus, unique):
    install_gpus({"uuid": (gpu := unique("GPU"))})
    monitor, worker = scripted.agent("m", "--monitor-only"), scripted.agent("w")
    assert monitor.gpus == worker.gpus == [gpu] and monitor.reading(gpu).temperature_c == 35
    assert [(each.state.facts.monitor_only, each.state.facts.can_benchmark) for each in (monitor, worker)] == [
        (True, False),
        (False, True),
    ]
    monitor.order(assign(1, "true", []))
    monitor.send(Benchmark(1, [gpu]))
    assert monitor.result(1).outcome is Outcome.RETURNED
    scores = scores_for(monitor, 1)
    assert (scores.cpu, scores.gpus, scores.note) == (None, [], "A monitor-only node runs no benchmarks.")


def test_a_benchmark_gives_way_to_work_runs_once_and_spares_a_gpu_in_use(scripted, install_gpus, unique):
    free, taken = unique("GPU"), unique("GPU")
    driver = install_gpus({"uuid": free}, {"uuid": taken})
    driver.set(free, cuda_hangs=True)
    with driver.outsider(taken):
        agent = scripted.agent("a", "--cpus=1", "--memory-mb=64")
        agent.send(request := Benchmark(1, [free, taken]))
        (program,) = until(lambda: children_running(agent, "gridagent.benchmarks.gpu"))
        agent.order(assign(1, f"[ ! -e /proc/{program.pid} ]", [free]))
        assert agent.result(1).outcome is Outcome.COMPLETED and agent.health.scores is None

        driver.set(free, cuda_hangs=False)
        agent.order(Close(1, []))
        agent.send(request)
        agent.send(request)
        scores = scores_for(agent, 1)
    assert [(each.tested_mb > 0, each.note) for each in scores.gpus] == [
        (True, ""),
        (False, "It was in use outside the grid."),
    ]
    heard = len(states(agent))
    agent.send(request)
    agent.send(Resync())
    until(lambda: len(states(agent)) > heard)
    assert agent.health.scores == scores and not children_running(agent, "gridagent.benchmarks.machine")


def test_simulated_gpus_mirror_their_tasks_and_get_no_scores(scripted):
    agent = scripted.agent("a", "--simulate-gpus=3", "--cpus=2", "--memory-mb=64")
    busy, asleep, free = agent.gpus
    agent.send(Benchmark(1, [free]))
    (score,) = scores_for(agent, 1).gpus
    assert score.memory_gbps is None and "simulated" in score.note

    agent.order(assign(1, "while :; do :; done", [busy]), assign(2, "x=$(seq 500000); sleep 600; echo $x", [asleep]))

    def settled():
        agent.send(Resync())
        resting = agent.reading(asleep)
        return agent.reading(busy).utilisation_percent > 5 > resting.utilisation_percent and resting.memory_used_mb

    until(settled)
    hot, cold = agent.reading(busy), agent.reading(free)
    assert hot.temperature_c > cold.temperature_c and hot.power_w > cold.power_w
    assert (cold.utilisation_percent, cold.memory_used_mb) == (0, 0)
    assert not children_running(agent, "gridagent.gpus.sampler")
