"""Jobs across two real agents, with names that no resolver knows."""

import contextlib
import hashlib
import os
import re
import signal
import subprocess

import psutil
import pytest

from tests.rig import PATIENCE_S, STALL_S, Console, is_alive, until

NAMES = ("west.rack-01", "7east_b")
NODE_LOST_S = 3 * STALL_S  # An agent is started again within it.
OTHER = "other=${GRID_NODE_NAMES#* }; "
UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"

RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, sum, waiting;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%s %d %s %d\n", getenv("GRID_NODE"), sum, getenv("CUDA_VISIBLE_DEVICES"), getpid());
    fflush(stdout);
    do {
        waiting = argc > 1 && access(argv[1], F_OK);
        usleep(100000);
        MPI_Bcast(&waiting, 1, MPI_INT, 0, MPI_COMM_WORLD);
    } while (waiting);
    return MPI_Finalize();
}
"""


def join(console, name):
    return console.node(name, "--cpus=2", "--memory-mb=2048", "--simulate-gpus=1")


@pytest.fixture(scope="module")
def site():
    with Console("--no-agent", env={"GRIDCONSOLE_NODE_LOST_S": str(NODE_LOST_S)}) as console:
        console.agents = {name: join(console, name) for name in NAMES}
        yield console


@pytest.fixture
def submit(site, workspace):
    def submit(script, **options):
        return site.admin.submit(script=script, **{"nodes": 2, "cwd": str(workspace), **options}).id

    yield submit
    site.admin.act_on_many("cancel", state="unfinished")
    until(lambda: not site.admin.jobs(state="unfinished").items)
    assert "Traceback" not in site.logs


@pytest.fixture
def finish(site):
    def finish(job_id):
        site.admin.wait(job_id, timeout_s=90)
        output, errors = (site.admin.output(job_id, stream=name).decode() for name in ("stdout", "stderr"))
        # Open MPI races its own child to set that child's process group, and says so when it loses.
        return site.admin.task(job_id), output, re.sub(r".*plm:rsh: Warning: setpgid\(.*\n", "", errors)

    return finish


@pytest.fixture
def ranks(need, workspace):
    need("mpirun.openmpi")
    (workspace / "ranks.c").write_text(RANKS)
    subprocess.run([need("mpicc.openmpi"), "ranks.c", "-o", "ranks"], cwd=workspace, check=True)


def lines_once_there_are(count, site, job_id):
    return until(lambda: len(lines := site.admin.output(job_id).decode().splitlines()) == count and lines)


def test_mpirun_starts_a_rank_on_each_core_of_each_node(site, ranks, submit, finish):
    task, output, errors = finish(submit("mpirun.openmpi ./ranks", cpus=2, gpus=1))
    assert (task.state, errors) == ("completed", "")
    expected = [[name, "6", site.admin.node(name).devices[0].uuid] for name in sorted(NAMES * 2)]
    assert sorted(line.split()[:3] for line in output.splitlines()) == expected


def test_losing_a_node_under_mpirun_ends_it_everywhere_and_runs_it_again(site, ranks, submit, finish, workspace):
    job_id = submit("mpirun.openmpi ./ranks go", retries=0)
    pids = [int(line.split()[-1]) for line in lines_once_there_are(2, site, job_id)]
    (victim,) = set(NAMES) - {site.admin.task(job_id).node}
    agent = site.agents[victim]
    for process in [psutil.Process(agent.process.pid), *agent.descendants()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: site.admin.task(job_id).attempts[0].state != "running", NODE_LOST_S + PATIENCE_S)
    first = site.admin.task(job_id).attempts[0]
    assert first.state == "lost" and f"Node {victim} was silent" in first.reason
    assert not any(map(is_alive, pids))
    (workspace / "go").touch()
    site.agents[victim] = join(site, victim)
    assert [each.state for each in finish(job_id)[0].attempts] == ["lost", "completed"]


def test_stopping_a_members_agent_is_not_the_jobs_failure(site, submit, finish, workspace):
    job_id = submit(f"{OTHER} $GRID_RSH $other 'echo ready; {UNTIL_GO}'", retries=0)
    lines_once_there_are(1, site, job_id)
    (member,) = set(NAMES) - {site.admin.task(job_id).node}
    site.agents[member].stop()
    (workspace / "go").touch()
    site.agents[member] = join(site, member)
    first, second = finish(job_id)[0].attempts
    assert (first.reason, second.state) == (f"On node {member}: The node's agent was stopped.", "completed")


def test_a_command_has_the_jobs_surroundings_and_the_members_resources(site, submit, finish, workspace):
    probe = "echo $GRID_NODE $GRID_NODE_INDEX $(id -u) $PWD $COLOUR $(nproc) $CUDA_VISIBLE_DEVICES"
    script = f"""
        cat $GRID_HOSTFILE; id -u
        for node in $GRID_NODE_NAMES; do grid-rsh -n $node 'unset OMP_NUM_THREADS; {probe}'; done
    """
    task, output, _ = finish(submit(script, gpus=1, env={"COLOUR": "blue"}))
    *hosts, uid, first, second = output.splitlines()
    names = sorted(NAMES, key=lambda name: name != task.node)
    assert hosts == [f"{name} slots=1" for name in names] and uid != "0"
    for index, (name, line) in enumerate(zip(names, (first, second), strict=True)):
        assert line == f"{name} {index} {uid} {workspace} blue 1 {site.admin.node(name).devices[0].uuid}"


def test_streams_and_exit_codes_come_through(submit, finish, workspace):
    (workspace / "data").write_bytes(data := os.urandom(5_000_000))
    script = f"""{OTHER}
        $GRID_RSH $other cat <data | sha256sum
        $GRID_RSH $other 'echo out; echo err >&2; exit 7'; echo $?
        $GRID_RSH $other 'kill -9 $$'; echo $?
        $GRID_RSH $other yes | head -1
        yes | $GRID_RSH $other head -1
        $GRID_RSH $other '$GRID_RSH' $GRID_NODE printenv GRID_NODE_INDEX
        for i in $(seq 20); do $GRID_RSH $other echo $i & done | sort -n | tail -1
    """
    _, output, errors = finish(submit(script))
    assert output.split() == [hashlib.sha256(data).hexdigest(), "-", "out", "7", "137", "y", "y", "0", "20"]
    assert errors == "err\n"


def test_a_command_ends_with_its_caller_and_whatever_is_left_with_the_attempt(submit, finish):
    script = f"""{OTHER}
        $GRID_RSH $other 'echo $$ >pid; exec sleep 600' & until [ -s pid ]; do sleep 0.05; done
        kill $!; while kill -0 $(cat pid) 2>/dev/null; do sleep 0.05; done
        $GRID_RSH $other 'setsid sleep 600 >/dev/null 2>&1 & echo $!'
    """
    task, output, _ = finish(submit(script))
    assert task.state == "completed" and not is_alive(int(output))


def test_a_member_is_held_to_its_memory(submit, finish, system_python):
    hog = f"""{system_python} -c 'import time; x = b"x" * 300_000_000; time.sleep(600)'"""
    task, *_ = finish(submit(f"{OTHER} $GRID_RSH $other sh <<'END'\n{hog}\nEND\nsleep 600", memory_mb=100))
    (member,) = set(NAMES) - {task.node}
    assert task.state == "failed" and f"On node {member}: Ended at its memory limit" in task.attempts[0].reason


def test_the_time_limit_ends_every_node(site, submit, finish):
    job_id = submit(f"{OTHER} $GRID_RSH $other 'echo $$; exec sleep 600'")
    lines_once_there_are(1, site, job_id)
    site.admin.edit(job_id, time_limit_s=1)
    task, output, _ = finish(job_id)
    assert "time limit" in task.attempts[0].reason and not is_alive(int(output))


def test_only_the_attempt_itself_reaches_its_nodes(site, as_root, submit, finish, workspace):
    job_id = submit(f"echo $GRID_RSH; echo $GRID_RSH_FOLDER; $GRID_RSH elsewhere true; echo $?; {UNTIL_GO}")
    rsh, folder, code = lines_once_there_are(3, site, job_id)
    attempt = f"GRID_RSH_FOLDER={folder} {rsh} {NAMES[0]} touch reached"
    assert "Only the attempt's own processes" in finish(submit(attempt, nodes=1))[2]
    stranger = subprocess.run(attempt, shell=True, user=1900999998, cwd=workspace, capture_output=True, text=True)
    assert stranger.returncode == 255 and "belongs to another account" in stranger.stderr
    assert "only inside a job that has several nodes" in finish(submit(f"{rsh} {NAMES[0]} true", nodes=1))[2]
    (workspace / "go").touch()
    assert code == "255" and "elsewhere is not one of this attempt's nodes" in finish(job_id)[2]
    assert "That attempt has ended" in finish(submit(attempt, nodes=1))[2]
    assert not (workspace / "reached").exists()


def test_a_stream_outlasts_the_console_and_an_agent(site, submit, finish, workspace):
    count = "i=0; until [ -e go ]; do i=$((i + 1)); echo $i; sleep 0.02; done; echo $i >last"
    job_id = submit(f"{OTHER} $GRID_RSH $other '{count}' >numbers")
    numbers = workspace / "numbers"

    def wait_for_more():
        size = numbers.stat().st_size
        until(lambda: numbers.stat().st_size > size + 50)

    until(numbers.exists)
    wait_for_more()
    (member,) = set(NAMES) - {site.admin.task(job_id).node}
    for victim in ("launcher web", "redis-server|valkey", "launcher control"):
        site.child(victim).kill()
        wait_for_more()
    site.agents[member].stop(signal.SIGKILL)
    site.agents[member] = until(lambda: join(site, member))
    wait_for_more()
    (workspace / "go").touch()
    assert [each.state for each in finish(job_id)[0].attempts] == ["completed"]
    assert list(map(int, numbers.read_text().split())) == list(range(1, int((workspace / "last").read_text()) + 1))
