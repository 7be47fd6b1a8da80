"""What a task gets, what ends it, and who it runs as."""

import hashlib
import json
import os
import pwd
import signal
from pathlib import Path

import pytest

from gridagent.config import CREDENTIAL_FILE
from tests.rig import STALL_S, is_alive, until


def printed_pid(client, job_id):
    return int(until(lambda: client.output(job_id)))


def test_a_task_gets_its_variables_and_a_scratch_folder_that_goes_afterwards(console, run):
    task, output = run(
        'echo $GRID_TASK_INDEX $GRID_ATTEMPT $GRID_NODE $GRID_CPUS "[${CUDA_VISIBLE_DEVICES-x}]"; pwd; touch f'
    )
    variables, scratch = output.splitlines()
    assert variables == f"0 1 {task.node} 1 []" and task.exit_code == 0
    until(lambda: not Path(scratch).exists())


def test_a_command_is_not_expanded_by_any_shell(console):
    job = console.admin.wait(console.admin.submit(["echo", "$HOME; `id`", "*"]).id)
    assert console.admin.output(job.id) == b"$HOME; `id` *\n"


def test_a_retry_is_a_new_attempt_with_its_own_output(console):
    job = console.admin.submit(script="echo try $GRID_ATTEMPT; test $GRID_ATTEMPT = 2", retries=3)
    assert console.admin.wait(job.id).state == "completed"
    assert [each.exit_code for each in console.admin.task(job.id).attempts] == [1, 0]
    assert (console.admin.output(job.id, attempt=1), console.admin.output(job.id)) == (b"try 1\n", b"try 2\n")


def test_a_signal_gives_128_plus_its_number(run):
    task, _ = run("kill -SEGV $$")
    assert (task.state, task.exit_code) == ("failed", 139) and "SIGSEGV" in task.reason


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        (["no-such-program"], {}, "no such program"),
        (["/etc/passwd"], {}, "not executable"),
        (["echo hello"], {}, "each argument separately"),
        (["true"], {"cwd": "/no/such/folder"}, "cannot enter /no/such/folder"),
    ],
)
def test_a_command_that_cannot_start_says_why(console, command, options, cause):
    job = console.admin.wait(console.admin.submit(command, **options).id)
    assert job.state == "failed" and cause in console.admin.task(job.id).reason


def test_the_time_limit_ends_the_whole_tree(run):
    task, output = run("(setsid sleep 300 & echo $!); sleep 300", time_limit_s=STALL_S)
    assert task.state == "failed" and f"time limit of {STALL_S}s" in task.reason
    assert not is_alive(int(output))


def test_a_new_time_limit_reaches_a_running_task(console, workspace):
    job = console.admin.submit(
        script="echo $$; until [ -e go ]; do sleep 0.1; done", time_limit_s="1h", cwd=str(workspace)
    )
    printed_pid(console.admin, job.id)
    until(lambda: console.admin.job(job.id).state == "running")
    assert console.admin.edit(job.id, time_limit_s=1).time_limit_s == 1
    assert console.admin.wait(job.id).state == "failed" and "time limit of 1s" in console.admin.task(job.id).reason


def test_cancelling_ends_even_a_task_that_ignores_sigterm(console):
    job = console.admin.submit(script="trap '' TERM; (setsid sleep 300 & echo $!); sleep 300")
    pid = printed_pid(console.admin, job.id)
    console.admin.cancel(job.id)
    assert console.admin.wait(job.id).counts["cancelled"] == 1 and not is_alive(pid)


def test_the_memory_limit_counts_the_whole_tree(run, system_python):
    hog = f"{system_python} -c 'import time; x = b\"x\" * (60 << 20); time.sleep(300)'"
    task, _ = run(f"{hog} & {hog} & wait", memory_mb=100)
    assert task.state == "failed" and "memory limit of 100 MiB; its peak was 1" in task.reason


def test_shared_pages_count_once_and_address_space_not_at_all(run, system_python):
    script = f"""#!{system_python}
import mmap, os, time
reserved, shared = mmap.mmap(-1, 8 << 30, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ), b"x" * (60 << 20)
for _ in range(4):
    if os.fork() == 0:
        break
time.sleep(1.5)
"""
    task, _ = run(script, memory_mb=120)
    assert task.state == "completed" and 60 <= task.attempts[0].peak_memory_mb < 120


def test_a_task_is_held_to_its_cores(run):
    assert run("unset OMP_NUM_THREADS; nproc")[1] == "1\n"


def test_a_job_that_kills_its_runner_harms_nobody_else(console, run):
    task, output = run("[ $GRID_ATTEMPT = 2 ] || { echo $$; kill -9 $PPID; sleep 300; }")
    assert [each.state for each in task.attempts] == ["lost", "completed"] and output == ""


def test_large_output_arrives_whole(console):
    job = console.admin.submit(script="head -c 3000000 /dev/urandom | tee copy; sha256sum <copy >&2")
    console.admin.wait(job.id)
    output = console.admin.output(job.id)
    assert console.admin.output(job.id, 0, "stderr").split()[0].decode() == hashlib.sha256(output).hexdigest()
    assert console.admin.output(job.id, start=1_234_567) == output[1_234_567:]


def test_a_flood_is_capped_and_its_end_is_kept(console):
    job = console.admin.wait(console.admin.submit(script="yes | head -c 200000000; echo the end").id)
    output = console.admin.output(job.id)
    assert len(output) <= 16 * 1024**2 and output.endswith(b"y\nthe end\n") and b"bytes left out" in output
    assert sum(each.stat().st_size for each in (console.data / "files/output" / str(job.id)).iterdir()) <= len(output)


def test_each_user_has_an_account_that_cannot_reach_our_secrets(as_root, console, run, new_user):
    agent = console.child("gridagent run")
    script = (
        f"id -u; echo $USER; ls {console.data} || cat /proc/{agent.pid}/environ || echo denied; env | grep -c join_"
    )
    users = [new_user(), new_user()]
    seen = [run(script, client)[1].split() for client in users]
    assert [each[1:] for each in seen] == [[client.me().name, "denied", "0"] for client in users]
    assert len({each[0] for each in seen} - {"0"}) == 2


def test_a_job_finds_nothing_of_another_account_or_of_ours(as_root, console, run, new_user, own_pool, unique):
    name, owner, join_token = unique("node"), new_user(), console.admin.create_join_token(own_pool).token
    agent = console.agent(name, "--cpus=2", token=join_token)
    private = {kind: unique(kind) for kind in ("variable", "script", "file", "output")}
    script = f"# {private['script']}\necho {private['file']} > kept; echo {private['output']}; sleep 600"
    job = owner.submit(script=script, env={"PRIVATE": private["variable"]}, pool=own_pool)
    until(lambda: owner.output(job.id))
    processes = [each.pid for program in (console.up, agent) for each in (program.process, *program.descendants())]
    state = console.folder / f"agent-{name}"
    search = f"""
        for pid in {" ".join(map(str, processes))}; do
            cat /proc/$pid/environ /proc/$pid/cmdline
            find -L /proc/$pid/fd -maxdepth 1 -type f -size -1000k -exec cat {{}} +
        done
        find {console.folder} -type f ! -name 'program-*.log' -size -1000k -exec cat {{}} +
        env; true"""
    credential = json.loads((state / CREDENTIAL_FILE).read_text())["credential"]
    ours = [credential, join_token, console.admin.login.token, (console.data / "secret-key").read_text().strip()]

    found = run(search, new_user(), pool=own_pool)[1]
    assert "gridagent" in found and [each for each in (*ours, *private.values()) if each in found] == []
    found = run(search, owner, pool=own_pool)[1]
    assert private["variable"] in found and private["file"] in found and not any(each in found for each in ours)
    agent.stop()


def test_a_user_is_never_mapped_to_a_system_account(as_root, run, new_user):
    task, _ = run("id", new_user(unix_account="daemon"))
    assert task.state == "failed" and "system account" in task.reason


def test_an_array_spreads_over_two_nodes_and_a_drain_is_obeyed(console, own_pool, unique, workspace):
    client, names = console.admin, [unique("node"), unique("node")]
    agents = [console.node(name, "--cpus=2", pool=own_pool) for name in names]
    job = client.submit(script="until [ -e go ]; do sleep 0.1; done", task_count=8, pool=own_pool, cwd=str(workspace))
    until(lambda: client.job(job.id).counts["running"] == 4)
    assert client.drain(names[0], "fan").state == "draining"
    (workspace / "go").touch()
    client.wait(job.id)
    assert sorted(names.index(task.node) for task in client.tasks(job.id)) == [0] * 2 + [1] * 6
    node = client.node(names[0])
    assert (node.state, node.drain_reason) == ("drained", "fan") and node.disk_mb >= node.disk_free_mb > 0
    assert [agent.stop() for agent in agents] == [0, 0]


def test_a_revoked_agent_ends_its_tasks_and_exits(console, own_pool, unique):
    name = unique("node")
    agent = console.node(name, pool=own_pool)
    pid = printed_pid(console.admin, console.admin.submit(script="echo $$; sleep 300", pool=own_pool).id)
    console.admin.revoke_node(name)
    assert agent.process.wait(60) == 3 and "revoked" in agent.output and not is_alive(pid)


def test_a_join_token_given_as_a_flag_leaves_the_command_line(console, own_pool, unique):
    name, token = unique("node"), console.admin.create_join_token(own_pool).token
    options = ["--url", console.url, "--join-token", token, "--state-dir", console.folder / name, "--name", name]
    agent = console.spawn([console.bin / "grid-agent", "run", *options])
    until(lambda: console.admin.nodes(q=name, state="online").count)
    assert token not in Path(f"/proc/{agent.process.pid}/cmdline").read_text()
    agent.stop()


def test_a_mapped_user_runs_with_that_accounts_home(as_root, run, new_user):
    account = next((each for each in pwd.getpwall() if 1000 <= each.pw_uid < 60000 and each.pw_gid), None)
    if account is None:
        pytest.skip("this machine has no personal account")
    output = run("id -u; id -G; echo $HOME", new_user(unix_account=account.pw_name))[1].splitlines()
    groups = set(os.getgrouplist(account.pw_name, account.pw_gid)) - {0}
    assert (int(output[0]), set(map(int, output[1].split())), output[2]) == (account.pw_uid, groups, account.pw_dir)


def test_what_a_command_leaves_behind_may_finish_writing_but_not_stay(run):
    task, output = run("sleep 300 >/dev/null & echo $!; exec > >(sleep 0.3; cat); seq 1000")
    left, *lines = output.split()
    assert task.state == "completed" and lines[-1] == "1000" and not is_alive(int(left))


def test_a_virtualenv_that_is_passed_over_is_named(run, workspace):
    (workspace / "bin").mkdir(mode=0o755)
    (workspace / "bin/python").symlink_to("/elsewhere/python3")
    task, _ = run("true", env={"VIRTUAL_ENV": str(workspace), "PATH": f"{workspace}/bin:/usr/bin"})
    assert f"{workspace}/bin/python is not used" in task.attempts[0].note and "/elsewhere" in task.attempts[0].note


def test_a_node_ends_its_tasks_on_hangup_and_once_revoked_may_move_pool(console, own_pool, unique):
    client, name, other_pool = console.admin, unique("node"), console.admin.add_pool(unique("pool")).name
    agent = console.node(name, pool=own_pool)
    pid = printed_pid(client, client.submit(script="echo $$; sleep 300", pool=own_pool).id)
    assert agent.stop(signal.SIGHUP) == 0 and not is_alive(pid)
    client.revoke_node(name)
    until(lambda: not client.node(name).online and not client.node(name).allocated_cpus)
    agent = console.agent(name, token=client.create_join_token(other_pool, node_name=name).token)
    assert client.wait(client.submit(["true"], pool=other_pool).id, 60).state == "completed"
    agent.stop()
