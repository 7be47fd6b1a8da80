"""Nothing outlives its task or outgrows its request, and each says what it used. These agents have no cgroup."""

import signal

import psutil

from tests.rig import is_alive, until

DAEMON = "(env -i setsid sh -c 'echo $$; exec sleep 600 >&- 2>&-' &) | cat"


def test_a_daemon_is_ended_with_its_task_which_says_so(run):
    task, output = run(DAEMON)
    assert task.state == "completed" and not is_alive(int(output))
    assert task.attempts[0].note.startswith("Its command exited and left 1 process running (sleep).")


def test_a_daemon_does_not_escape_by_killing_its_runner(console):
    job = console.admin.submit(script=f"{DAEMON}; echo $PPID; exec sleep 600", rerunnable=False)
    until(lambda: console.admin.output(job.id).count(b"\n") == 2)
    daemon, runner = (psutil.Process(int(pid)) for pid in console.admin.output(job.id).split())
    runner.send_signal(signal.SIGKILL)
    until(lambda: not is_alive(daemon))
    assert console.admin.wait(job.id, 60).state == "failed"


def test_a_memory_hog_is_ended_and_its_owner_is_told_what_to_ask_for(console, run, system_python):
    hog = f"{system_python} -c 'import time; hog = bytearray(b\"x\") * 200_000_000; time.sleep(600)' & wait"
    job = console.admin.wait(console.admin.submit(script=hog, memory_mb=64).id, 60)
    attempt, usage = console.admin.task(job.id).attempts[0], console.admin.usage(job.id)
    assert job.state == "failed" and attempt.reason.startswith("Ended at its memory limit of 64 MiB")
    assert usage.next_time["memory_mb"] >= 128 and "it ran out" in usage.advice[0]
    assert usage.options in console.run("grid", "show", str(job.id)).stdout


def test_even_the_shortest_task_has_its_cpu_time_and_a_peak(run):
    attempt = run("true")[0].attempts[0]
    assert attempt.cpu_s is not None and 0 < attempt.peak_memory_mb < 100


def test_an_attempt_records_how_busy_its_gpu_was(console, own_pool, unique, workspace):
    agent = console.node(unique("gpu"), "--simulate-gpus=1", pool=own_pool)
    job = console.admin.submit(script=f"until [ -e {workspace}/done ]; do :; done", gpus=1, pool=own_pool)
    until(lambda: console.admin.task(job.id).attempts)
    readings = set()
    until(lambda: readings.add(console.admin.gpus(pool=own_pool).items[0].reading.temperature_c) or len(readings) > 3)
    (workspace / "done").touch()
    attempt = console.admin.task(console.admin.wait(job.id, 60).id).attempts[0]
    agent.stop()
    assert attempt.gpu_percent > 0 and attempt.peak_gpu_memory_mb is not None
    assert "GPUs kept busy" in [each.title for each in console.admin.usage(job.id).measures]
