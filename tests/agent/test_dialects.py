"""What a script finds around it on one node. tests/e2e/test_shims.py has those with two."""

import contextlib
import os
import signal
import subprocess

import psutil
import pytest

from gridagent.journal import Setup
from gridagent.runner.dialects import dialect_for
from gridconsole.protocol import Account, Gang, Host, Staging, Task, Work
from tests.rig import until

MODULE = "#%Module\nsetenv COMPILER fancy\nprepend-path PATH /opt/fancy/bin\n"


@pytest.fixture
def start(tmp_path):
    def start(script, dialect="slurm", *, shell=("/bin/bash",), env=None, attempt=1, **fields):
        env = {"PATH": "/usr/bin:/bin", "SLURM_JOB_ID": "7"} if env is None else env
        staging = Staging(dialect=dialect)
        work = Work(7, Account(1, "ann"), [], script, env, "", False, 4, 512, 600, 1000, staging=staging, **fields)
        made = dialect_for(Setup(work, "n1", sorted(os.sched_getaffinity(0)), str(tmp_path), (0, 0), ""))
        (tmp_path / "script").write_text(script)
        given = {"PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "ann", "GRID_NODE": "n1", **env}
        given |= dict.fromkeys(("HOME", "PWD", "GRID_SCRATCH"), str(tmp_path))
        return subprocess.Popen(
            [*made.command(list(shell), str(tmp_path / "script")), "first argument"],
            env=made.environment(Task(1, 3, attempt), given),
            cwd=tmp_path,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    return start


@pytest.fixture
def run(start):
    def run(script, *arguments, errors="", **options):
        output, said = start(script, *arguments, **options).communicate(timeout=60)
        assert errors in said if errors else not said
        return output.splitlines()

    return run


def test_a_job_with_no_dialect_is_left_alone(run, tmp_path):
    assert run("echo $PATH $BASH_ENV", "") == ["/usr/bin:/bin"]
    assert not (tmp_path / "dialect").exists()


def test_slurm_variables_describe_the_nodes(run):
    names = "JOB_NODELIST JOB_CPUS_PER_NODE TASKS_PER_NODE RESTART_COUNT GPUS_ON_NODE MEM_PER_NODE"
    script = f"printenv SLURMD_NODENAME {' '.join(f'SLURM_{each}' for each in names.split())}; scontrol show hostnames"
    gang = Gang([Host("n1", 4), Host("n2", 4), Host("n3", 2)], 0)
    said = run(script, env={"PATH": "/usr/bin", "SLURM_NTASKS": "4"}, gang=gang, gpus=["A", "B"], attempt=3)
    assert said == ["n1", "n1,n2,n3", "4(x2),2", "2,1(x2)", "2", "2", "512", "n1", "n2", "n3"]


def test_scontrol_expands_host_lists_and_refuses_the_rest(run):
    assert run("scontrol show hostnames 'a,r[1-2]n[09-10],b'") == ["a", "r1n09", "r1n10", "r2n09", "r2n10", "b"]
    assert run("scontrol show hostnames 'n[1-999999999]'; echo $?", errors="Invalid hostlist") == ["1"]
    assert run("scontrol requeue 7; echo $?", errors="'requeue 7' is not supported") == ["1"]


def test_ranks_are_numbered_and_labelled_and_have_the_scripts_exports(run):
    script = """
        export rank='a "b' id=$'two\\nlines'
        show() { echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID $rank $id; }; export -f show
        srun true; srun -ln3 --unbuffered bash -c show | sort
        srun --export=NONE,ONE=1 /bin/sh -c 'echo $ONE$rank $SLURM_JOB_ID'
    """
    assert run(script) == [*(f'{n}: {n} {n} 3 1 a "b two lines' for n in range(3)), "1 7"]


def test_srun_exits_with_the_highest_code_and_can_end_the_rest(run):
    script = """
        srun -n3 sh -c 'exit $((SLURM_PROCID * 4 % 5))'; echo $?
        srun -n2 -K sh -c '[ $SLURM_PROCID = 0 ] || sleep 600; exit 1'; echo $?
        srun no-such-program; echo $?
    """
    assert run(script, errors="srun: error: n1: task 1: Exited with exit code 4") == ["4", "137", "2"]


def test_streams_go_where_the_patterns_say(run):
    script = """
        echo stale >all; echo data >input
        srun -n2 -o all -e 'err-%j.%s-%2t' sh -c 'cat; echo $SLURM_PROCID >&2' <input
        cat all err-7.0-00 err-7.0-01
        echo piped | srun -n2 -l cat
    """
    assert run(script) == ["data", "data", "0", "1", "0: piped"]


def test_steps_wait_for_cores_and_gpus_that_others_have(run):
    step = "mkdir held-$CUDA_VISIBLE_DEVICES; sleep 0.1; rmdir held-$CUDA_VISIBLE_DEVICES; echo $CUDA_VISIBLE_DEVICES"
    said = run(
        f"for i in 1 2 3 4 5; do srun -n1 --exclusive --gres=gpu:1 sh -ec '{step}' & done; wait", gpus=["A", "B"]
    )
    assert len(said) == 5 and set(said) <= {"A", "B"}
    assert run("srun -n2 -l --gpus-per-task=1 printenv CUDA_VISIBLE_DEVICES | sort", gpus=["A", "B"]) == [
        "0: A",
        "1: B",
    ]


def test_cpu_bind_gives_a_rank_its_own_core(run, need):
    need("taskset")
    assert run("srun --cpu-bind=cores nproc") == ["1"]


@pytest.mark.parametrize("how", [signal.SIGUSR1, signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_srun_reaches_its_ranks(start, tmp_path, how):
    rank = f"trap 'echo heard; exit 3' {how.value}; touch ready-$SLURM_PROCID; while :; do sleep 0.05; done 2>&-"
    (tmp_path / "rank").write_text(rank)
    job = start("exec srun -n2 sh rank")
    until(lambda: len(list(tmp_path.glob("ready-*"))) == 2)
    job.send_signal(how)
    assert (job.communicate(timeout=60)[0], job.returncode) == ("heard\n" * 2, 3)


def test_a_signal_to_every_process_is_heard_once_and_ends_no_step(start, tmp_path, need):
    need("flock")
    rank = "trap 'echo heard' USR1; touch ready; until [ -e go ]; do sleep 0.05; done 2>&-"
    (tmp_path / "rank").write_text(rank)
    job = start("srun -l -c4 sh rank & until [ -e ready ]; do sleep 0.05; done; srun echo next & wait")

    def named(word):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [each for each in psutil.Process(job.pid).children(recursive=True) if word in each.cmdline()]

    until(lambda: named("0.1"))  # The second step is polling for cores.
    for process in psutil.Process(job.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGUSR1)
    assert job.stdout.readline() == "0: heard\n"
    until(lambda: not (tmp_path / "dialect/steps/0/had-USR1").exists() and named("signal") == [])
    (tmp_path / "go").touch()
    assert job.communicate(timeout=60) == ("next\n", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pty", "--pty is not supported"),
        ("-n5", "More processors or GPUs requested than permitted"),
        ("-N2", "Only allocated 1 nodes asked for 2"),
        ("-n 'a[$(echo ran)]'", "Invalid numeric value"),
        ("-w n2", "n2 is not one of this job's nodes"),
        ("--cpu-bind=map_cpu:0", "the node chooses a job's cores"),
        ("-o /no/such/folder/out", "Cannot write /no/such/folder/out"),
    ],
)
def test_srun_refuses_what_it_cannot_do(run, options, message):
    assert run(f"srun {options} echo ran; echo $?", errors=message) == ["1"]


@pytest.mark.parametrize("shell", [("/bin/bash", "-eu"), ("/bin/bash", "-l"), ("/bin/sh",), ("/usr/bin/env", "sh")])
@pytest.mark.parametrize("env", [{}, {"PATH": "/own/bin:/usr/bin:/bin"}])
def test_module_load_works_from_the_nodes_profile(run, need, tmp_path, shell, env):
    need("modulecmd")
    (tmp_path / "fancy").write_text(MODULE)
    (tmp_path / ".bash_profile").write_text(f"echo Welcome >&2; module use {tmp_path}\n")
    script = 'for i in fancy; do module load $i; echo $i $COMPILER "$1"; done; command -v srun; echo $PATH'
    said, srun, path = run(script, shell=shell, env=env, errors="Welcome" * ("-l" in shell))
    assert (said, srun) == ("fancy fancy first argument", f"{tmp_path}/dialect/bin/srun")
    assert path.startswith("/opt/fancy/bin:") and ("/own/bin" in path) == bool(env and "-l" not in shell)


def test_only_a_job_with_no_environment_gets_the_logins(run, tmp_path):
    (tmp_path / ".profile").write_text('export SITE="it\'s here"; cd /')
    assert run("echo $SITE $PWD", "pbs", env={}) == [f"it's here {tmp_path}"]
    assert run("echo $SITE", "pbs") == [""]


def test_pbs_has_a_line_for_each_rank_and_pbsdsh_runs_on_them(run):
    script = "cat $PBS_NODEFILE; pbsdsh -s printenv PBS_VNODENUM; pbsdsh -n 1 -- sh -c 'exit 3'; echo $?"
    assert run(script, "pbs", env={"PATH": "/usr/bin", "PBS_NUM_PPN": "2"}) == [
        *[os.uname().nodename] * 2,
        "0",
        "1",
        "3",
    ]


def test_htcondor_has_its_scratch_and_its_ads(run, tmp_path):
    script = (
        "echo $_CONDOR_SCRATCH_DIR $MKL_NUM_THREADS; grep -h -e ^ProcId -e ^Cpus $_CONDOR_JOB_AD $_CONDOR_MACHINE_AD"
    )
    assert run(script, "htcondor") == [f"{tmp_path} 4", "ProcId = 3", "Cpus = 4"]
