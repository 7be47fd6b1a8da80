import os
import re
import signal
import subprocess
import termios

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.e2e.shells import Typist
from tests.e2e.test_sockets import dial, session_of
from tests.rig import PATIENCE_S, STALL_S, Console, is_alive, until


@pytest.fixture(scope="module")
def shared_console():
    with Console("--no-agent") as console:
        console.node("gpu1", "--cpus=4", "--simulate-gpus=1")
        yield console


@pytest.fixture
def running(console, workspace):
    job = console.admin.submit(["sleep", "600"], task_count=2, cwd=str(workspace), env={"SHELL": "/bin/sh"})
    until(lambda: console.admin.job(job.id).counts["running"] == 2)
    return job.id


def once_started(said):
    """Without the word on why it waits, which comes if it takes a second to start."""
    return re.sub(r"(?m)^Job \d+ is waiting\. .*\n", "", said)


def job_of(shell):
    return int(shell.see(r"Job (\d+) is on gpu1")[1])


def test_a_shell_says_why_it_waits_and_is_then_a_real_terminal_on_a_gpu(console):
    hog = console.admin.submit(["sleep", "600"], gpus=1)
    until(lambda: console.admin.job(hog.id).state == "running")
    with Typist(console, "shell", "--gpus", 1, size=(30, 100)) as shell:
        shell.see(r"is waiting\. .*GPU")
        console.admin.cancel(hog.id)
        job = job_of(shell)
        shell.see("idle for 30m")
        shell.see("prompt> ")
        assert shell.ask("echo $CUDA_VISIBLE_DEVICES") == console.admin.task(job).attempts[0].gpu_uuids[0]
        assert shell.ask("stty size </dev/tty; echo $TERM").split() == ["30", "100", "xterm-256color"]
        termios.tcsetwinsize(shell.keyboard, (50, 132))
        until(lambda: shell.ask("stty size") == "50 132")
        for key, code in (("\x03", "130"), ("\x1a", "148")):
            shell.type("sh -c 'echo be\"\"gun; exec sleep 600'\r")
            shell.see("begun")
            shell.type(key)
            shell.see("prompt> ")
            assert shell.ask("echo $?") == code
        shell.type("kill -9 %1; fg; exit 42\r")
        assert shell.exit_code() == 42
    console.admin.wait(job, PATIENCE_S)
    assert console.admin.task(job).exit_code == 42 and console.admin.output(job) == b""


def test_without_a_terminal_bytes_pass_exactly_and_signals_are_passed_on(console):
    data = os.urandom(3_000_000)
    done = console.run("grid", "shell", "--", "sh", "-c", "cat; echo aside >&2; exit 3", input=data, text=False)
    assert (
        done.returncode == 3
        and once_started(done.stderr.decode()).endswith("has them.\naside\n")
        and done.stdout == data
    )
    assert console.run("grid", "shell", input="echo $GRID_NODE").stdout == "gpu1\n"
    script = "trap 'echo caught; exit 5' INT; echo begun; while :; do sleep 0.1; done"
    program = console.spawn([console.bin / "grid", "shell", "--", "sh", "-c", script])
    until(lambda: "begun" in program.output)
    assert program.stop(signal.SIGINT) == 5 and "caught" in program.output


def test_a_reader_that_stalls_past_the_commands_end_still_gets_all_of_it(console):
    command = [console.bin / "grid", "shell", "--name=stalled", "--", "head", "-c", "200000", "/dev/zero"]
    with subprocess.Popen(command, env=console.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        until(lambda: console.admin.jobs(q="stalled", state="completed").count)
        assert len(process.stdout.read()) == 200_000
    assert process.returncode == 0


def test_a_command_that_cannot_start_says_so(console, running):
    for words in ((), (str(running),)):
        done = console.run("grid", "shell", *words, "--", "no-such-program", stdin=subprocess.DEVNULL)
        assert done.returncode == 255 and "Cannot start 'no-such-program'" in done.stderr


def test_a_shell_offers_no_option_for_several_attempts(console):
    offered = console.run("grid", "shell", "--help").stdout
    assert "--gpus" in offered and "--retries" not in offered and "--max-running" not in offered


def test_an_idle_shell_is_warned_and_ended_but_not_one_that_works_in_silence(console):
    with Typist(console, "shell", "--idle", f"{STALL_S}s") as shell:
        job = job_of(shell)
        # Several, so that even on a crowded machine they get enough of a core to count as work.
        spin = f"timeout {STALL_S + 2} sh -c 'while :; do :; done'"
        shell.type(f"(for each in 1 2 3 4; do {spin} & done; wait); echo sur''vived\r")
        shell.see("survived")
        shell.see("This shell is idle, and ends in")
        shell.see(f"Ended after being idle for {STALL_S}s.")
        assert shell.exit_code() == 129
    assert console.admin.wait(job, PATIENCE_S).state == "completed"


@pytest.mark.parametrize("how", ["escape", "terminate", "kill", "cancel"])
def test_however_a_shell_is_left_its_allocation_is_given_back(console, how):
    with Typist(console, "shell") as shell:
        job, pid = job_of(shell), int(shell.ask("echo $$"))
        if how == "escape":
            shell.type("~.")
        elif how == "cancel":
            console.admin.cancel(job)
            shell.see("Cancelled while running.")
        else:
            getattr(shell.process, how)()
        assert how == "kill" or shell.exit_code() == {"escape": 255, "terminate": 143, "cancel": 129}[how]
    assert console.admin.wait(job, PATIENCE_S).state == ("cancelled" if how in ("kill", "cancel") else "completed")
    assert not is_alive(pid)


def test_ctrl_c_while_it_waits_withdraws_the_request(console):
    with Typist(console, "shell", "--gpus", 2) as shell:
        job = int(shell.see(r"Job (\d+) is waiting")[1])
        shell.type("\x03")
        assert shell.exit_code() == 130
    assert console.admin.wait(job, PATIENCE_S).state == "cancelled"


def test_entering_a_job_has_its_account_folder_and_variables_and_leaves_it_running(console, running, workspace):
    with Typist(console, "shell", running, "--task", 1) as shell:
        shell.see(f"In task 1 of job {running}, on gpu1")
        assert shell.ask("echo $GRID_JOB_ID $GRID_TASK_INDEX $PWD") == f"{running} 1 {workspace}"
        assert shell.ask("id -u") == shell.ask("stat -c %u $GRID_SCRATCH") != "0"
        shell.type("exit 9\r")
        assert shell.exit_code() == 9
    with Typist(console, "shell", running) as shell:
        pid = int(shell.ask("echo $$"))
        shell.type("~.")
        until(lambda: not is_alive(pid))
    assert console.admin.job(running).counts["running"] == 2


def test_an_entered_shell_ends_with_its_task_and_does_not_change_its_result(console, workspace):
    job = console.admin.submit(script="until [ -e go ]; do sleep 0.05; done", cwd=str(workspace))
    with Typist(console, "shell", job.id) as shell:
        shell.type("touch go\r")
        shell.see("The task has ended.")
        assert shell.exit_code() == 129
    assert console.admin.wait(job.id, PATIENCE_S).state == "completed"
    assert "left" not in console.admin.task(job.id).attempts[0].note
    assert f"Job {job.id} has completed." in console.run("grid", "shell", str(job.id)).stderr


def test_only_the_owners_token_opens_a_stream_and_only_while_it_is_good(console, running, new_user):
    path, admin = f"/streams/{running}/{'a' * 32}", new_user(role="admin")
    for words in (("shell", str(running)), ("forward", str(running), "8888")):
        done = console.run("grid", *words, env={"GRID_TOKEN": admin.login.token})
        assert done.returncode == 1 and "Only its owner may enter a job" in done.stderr
    own = admin.submit(["sleep", "600"])
    for headers in ({}, {"Cookie": session_of(console, admin)}):
        with (
            pytest.raises(InvalidStatus, match="401"),
            dial(console, f"/streams/{own.id}/{'a' * 32}", console.url, **headers),
        ):
            pass
    token = console.admin.create_token()
    with (
        dial(console, path, Authorization=f"Bearer {token.token}") as socket,
        pytest.raises(ConnectionClosed, match="1007"),
    ):
        socket.send(b"\xc1 nonsense")
        until(lambda: not socket.recv(timeout=60))
    with Typist(console, "shell", running, env={"GRID_TOKEN": token.token}) as shell:
        pid = int(shell.ask("echo $$"))
        console.admin.revoke_token(token.id)
        shell.see("your token was revoked")
        until(lambda: not is_alive(pid))


def test_a_shell_outlives_web_redis_and_its_agent():
    with Console() as console, Typist(console, "shell") as shell:
        pid = shell.ask("echo $$")
        for victim in ("launcher web", "redis-server|valkey", "gridagent run"):
            console.child(victim).kill()
            assert shell.ask("echo $$") == pid
        shell.type("exit\r")
        assert shell.exit_code() == 0


def test_the_output_of_a_command_that_ends_while_its_agent_is_away_still_arrives(console, own_pool, workspace):
    agent = console.node("away", pool=own_pool)
    script = f"echo $$; until [ -e {workspace}/go ]; do sleep 0.02; done; echo last"
    shell = console.spawn([console.bin / "grid", "shell", "--pool", own_pool, "--", "sh", "-c", script])
    pid = int(until(lambda: once_started(shell.output)))
    agent.stop(signal.SIGKILL)
    (workspace / "go").touch()
    until(lambda: not is_alive(pid))
    console.agent("away", pool=own_pool)
    assert shell.process.wait(PATIENCE_S) == 0
    assert once_started(shell.output) == f"{pid}\nlast\n"


def test_a_task_that_has_ended_cannot_be_entered(console, running):
    console.admin.cancel_tasks(running, "0")
    until(lambda: console.admin.task(running, 0).state == "cancelled")
    assert "is not running: it is cancelled" in console.run("grid", "shell", str(running), "--task=0").stderr


@pytest.mark.parametrize("reader", ["stalls", "leaves"])
def test_it_ends_though_its_reader_stalls_or_leaves(console, reader):
    command = [console.bin / "grid", "shell", "--", "yes"]
    with subprocess.Popen(command, env=console.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as grid:
        assert grid.stdout.readline() == b"y\n"
        grid.terminate() if reader == "stalls" else grid.stdout.close()
        assert grid.wait(PATIENCE_S) == (143 if reader == "stalls" else 141)
