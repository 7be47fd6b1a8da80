"""The shims against a real console with two agents, and what their jobs find on the nodes."""

import io
import json
import os
import subprocess
import sys
import sysconfig

import pytest

from gridconsole.client import shims
from tests.e2e.test_multi_node import RANKS
from tests.rig import STALL_S, Console, until

NAMES = ["east", "west"]
UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


@pytest.fixture(scope="module")
def site():
    with Console("--no-agent") as console:
        for name in NAMES:
            console.agent(name, "--cpus=2", "--memory-mb=2048", "--simulate-gpus=1")
        assert console.run("grid", "shims", "bin").returncode == 0
        until(lambda: sum(node.online for node in console.admin.nodes()) == len(NAMES))
        yield console


@pytest.fixture(autouse=True)
def logged_in(site, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("PATH", f"{site.folder}/bin:/usr/bin:/bin")
    monkeypatch.setenv("GRID_URL", site.url)
    monkeypatch.setenv("GRID_TOKEN", site.admin.login.token)
    yield
    site.admin.act_on_many("cancel", state="unfinished")
    until(lambda: not site.admin.jobs(state="unfinished").items)
    assert "Traceback" not in site.logs


@pytest.fixture
def call(capsys, monkeypatch):
    """In this process, which is quicker. The outside clients run the programs themselves."""

    def call(name, *arguments, stdin="", code=0, errors=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        exited, said = shims.run(name, [str(word) for word in arguments]), capsys.readouterr()
        assert exited == code and errors in said.err, said
        return said.out

    return call


@pytest.fixture
def batch(call, workspace):
    def batch(options, script):
        call("sbatch", "--wait", "-o", "out", *options.split(), stdin=f"#!/bin/bash\n{script}\nexit 0")
        return (workspace / "out").read_text().splitlines()

    return batch


def test_grid_shims_rewrites_its_own_files_and_no_others(site, workspace):
    assert "export PATH=" in site.run("grid", "shims", "bin").stdout
    (workspace / "qsub").write_text("the real one")
    refused = site.run("grid", "shims", str(workspace))
    assert refused.returncode == 1 and "another program's qsub" in refused.stderr
    assert os.listdir(workspace) == ["qsub"]


def test_sbatch_waits_and_sacct_says_how_it_ended(call, workspace):
    (workspace / "job.sh").write_text('#!/bin/sh\n#SBATCH -J first\necho "$1 $SLURM_JOB_ID"; exit 3\n')
    job_id = call("sbatch", "--parsable", "--wait", "job.sh", "--wait", code=3).strip()
    assert (workspace / f"slurm-{job_id}.out").read_text() == f"--wait {job_id}\n"
    assert call("sacct", "-nPX", "-j", job_id, "-o", "jobid,JobName,State,ExitCode") == f"{job_id}|first|FAILED|3:0\n"
    assert call("squeue", "-h", "-j", job_id) == ""
    assert call("squeue", "-h", "-j", job_id, "-t", "all", "-o", "%t") == "F\n"
    assert call("sbatch", "--wrap", "true") == f"Submitted batch job {int(job_id) + 1}\n"


def test_a_slurm_array_has_its_variables_and_its_output_lands_where_it_asked(call, workspace, monkeypatch):
    monkeypatch.setenv("WORD", "hello")
    (workspace / "job.sh").write_text(
        "#!/bin/bash\n#SBATCH -J sweep -p default --array=1-3:2 -c 2 --gres=gpu:1\n"
        "#SBATCH -o logs/%x-%A_%2a.out -e %j.err -i in-%a\n"
        "echo $SLURM_ARRAY_{JOB_ID,TASK_{ID,COUNT}} $SLURM_{CPUS_PER_TASK,GPUS_ON_NODE,SUBMIT_DIR} $PWD $WORD $(cat)\n"
        "echo $SLURM_JOB_ID >&2; exit $((SLURM_ARRAY_TASK_ID - 1))\n"
    )
    for index in (1, 3):
        (workspace / f"in-{index}").write_text(f"input{index}")
    job_id = call("sbatch", "--parsable", "-W", "job.sh", code=2).strip()
    for index in (1, 3):
        said = (workspace / "logs" / f"sweep-{job_id}_0{index}.out").read_text()
        assert said == f"{job_id} {index} 2 2 1 {workspace} {workspace} hello input{index}\n"
    own_id = f"{job_id}000003"
    assert (workspace / f"{own_id}.err").read_text() == f"{own_id}\n"
    assert call("sacct", "-nP", "-j", own_id, "-o", "JobID,JobIDRaw,State") == f"{job_id}_3|{own_id}|FAILED\n"


def test_slurm_dependencies_wait_for_a_job_or_task_by_task(call, workspace):
    def submit(script, *options):
        return call("sbatch", "--parsable", *options, "--wrap", script).strip()

    def reasons(*ids):
        return call("squeue", "-h", "-j", ",".join(ids), "-S", "i", "-o", "%r %E").splitlines()

    first = submit(f"[ $SLURM_ARRAY_TASK_ID = 0 ] || {UNTIL_GO}", "-a", "0-1", "-J", "stage")
    submit("touch second-$SLURM_ARRAY_TASK_ID", "-a", "0-1", "-d", f"aftercorr:{first}")
    last = submit("touch last", "-d", f"afterok:{first}")
    rescue = submit("touch rescue", "-d", f"afternotok:{first}")
    alone = submit("touch alone", "-d", "singleton", "-J", "stage")
    until((workspace / "second-0").exists)
    assert reasons(last, alone) == [f"Dependency afterok:{first}", "Dependency singleton"]
    assert not (workspace / "second-1").exists()
    (workspace / "go").touch()
    until(lambda: all((workspace / name).exists() for name in ("second-1", "last", "alone")))
    until(lambda: reasons(rescue) == [f"DependencyNeverSatisfied afternotok:{first}"])
    assert not (workspace / "rescue").exists()


def test_scontrol_tells_a_script_about_its_job(call, workspace):
    (workspace / "job.sh").write_text("#!/bin/sh\ncd /; scontrol show job $SLURM_JOB_ID; scontrol -o show job | wc -l")
    job_id = call("sbatch", "--parsable", "-W", "-N2", "-t", "1-2", "-o", "%j.log", "job.sh").strip()
    *shown, lines = (workspace / f"{job_id}.log").read_text().split()
    paths = {f"Command={workspace}/job.sh", f"WorkDir={workspace}", f"StdOut={workspace}/{job_id}.log"}
    assert {f"JobId={job_id}", "TimeLimit=1-02:00:00", "NumCPUs=2", *paths} <= set(shown) and lines == "1"


def test_waiting_says_why_a_job_could_not_start(call):
    call("sbatch", "--wait", "--chdir=/no/such/folder", "--wrap", "true", code=1, errors="/no/such/folder")


def test_the_warning_of_the_time_limit_reaches_the_script(batch):
    script = "trap 'echo warned; kill $!' USR1; sleep 600 & wait"
    assert batch(f"--time=1 --signal=B:USR1@{60 - STALL_S}", script) == ["warned"]


def test_output_that_a_node_cannot_write_is_fetched_by_waiting(call, workspace, as_root):
    workspace.chmod(0o700)
    job_id = call("sbatch", "--parsable", "--wait", "--wrap", "echo hello").strip()
    assert (workspace / f"slurm-{job_id}.out").read_text() == "hello\n"


def test_squeue_and_scancel_know_an_arrays_tasks(call):
    job_id = call("sbatch", "--parsable", "-J", "sweep", "--array=1-3000%1", "--wrap", UNTIL_GO).strip()
    held = call("sbatch", "--parsable", "--hold", "-J", "other", "-t", "90", "--wrap", "true").strip()

    def listed(*options):
        return call("squeue", "-h", "-o", "%i %t", *options).splitlines()

    until(lambda: listed("-n", "sweep") == [f"{job_id}_[2-3000%1] PD", f"{job_id}_1 R"])
    assert call("squeue", "-j", held).splitlines() == [
        "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)",
        f"{held:>18}   default    other    admin PD       0:00      1 (JobHeldUser)",
    ]
    assert call("squeue", "--me", "-hn", "other", "-O", "name:7,timelimit:.8") == "other   1:30:00\n"
    assert call("squeue", "-hn", "other", "-o", "%.3j %.3l") == "oth 1:30:00\n"
    assert call("squeue", "-h", "--start", "-j", held).split()[4:] == ["PD", "N/A", "1", "(null)", "(JobHeldUser)"]
    call("scancel", f"{job_id}_[5-2999]", f"{job_id}_2")
    until(lambda: listed("-j", job_id, "-t", "pending") == [f"{job_id}_[3-4,3000%1] PD"])
    assert listed("-j", f"{job_id}_4") == [f"{job_id}_4 PD"]
    call("scancel", "-t", "PENDING", "--me")
    until(lambda: listed("-u", "admin") == [f"{job_id}_1 R"])
    call("scancel", "-v", call("squeue", "-h", "-o", "%A").strip(), errors=f"Terminating job {job_id}")
    until(lambda: listed() == [])


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("sbatch --no-such-flag --wrap true", 1, "--no-such-flag"),
        ("sbatch absent.sh", 1, "sbatch: error: Unable to open file absent.sh"),
        ("squeue -j 999999", 1, "Invalid job id specified"),
        ("squeue --steps", 1, "--steps is not supported"),
        ("squeue -o %z", 1, "%z is not supported"),
        ("sbatch -p gpu --wrap true", 1, "none named 'gpu'. To do without, add --partition="),
        ("qsub -A physics -- true", 1, "To do without, add -A '' -P ''"),
        ("qstat -Q long", 170, "Unknown queue long"),
        ("scancel", 1, "No job identification provided"),
        ("scancel -s USR1 1", 1, "not sent a signal"),
        ("scancel 1_x", 1, "Invalid job id: 1_x"),
        ("srun hostname", 1, "only inside a job"),
        ("qstat 999999.server", 153, "qstat: Unknown Job Id 999999.server"),
        ("qdel 999999", 153, "Unknown Job Id"),
        ("condor_rm 999999.0", 1, "Job 999999.0 not found"),
        ("squeue -o %all", 1, "%all is not supported"),
        ("condor_q -constraint (", 1, "Parse error"),
        ("condor_submit -interactive", 1, "-interactive is not supported"),
    ],
)
def test_a_refusal_says_why_on_standard_error(call, line, code, message):
    assert call(*line.split(), code=code, errors=message) == ""


def test_qsub_qstat_and_qdel(call, workspace):
    script = f"#PBS -N wide -l nodes=2:ppn=2 -j oe -o out\ncd $PBS_O_WORKDIR; echo $PBS_JOBID >id; {UNTIL_GO}\n"
    job_id = call("qsub", stdin=script).strip()
    until(lambda: "    job_state = R\n" in call("qstat", "-f", job_id))
    assert until(lambda: (workspace / "id").exists() and (workspace / "id").read_text()) == f"{job_id}\n"
    row = call("qstat").splitlines()[2].split()
    assert row[:3] + row[4:] == [job_id, "wide", "admin", "R", "default"]
    assert json.loads(call("qstat", "-f", "-F", "json"))["Jobs"][job_id]["Resource_List"]["ncpus"] == 4
    call("qdel", job_id)
    until(lambda: "job_state = F" in call("qstat", "-fx", job_id))
    call("qstat", job_id, code=35, errors="Job has finished")
    assert call("qsub", "-J", "1-2", "-W", "block=true", stdin="exit $PBS_ARRAY_INDEX", code=2).count("[].") == 1


def test_qstat_sums_up_queues_and_the_server(call):
    call("qsub", "-h", "-q", "default", stdin="true")
    array = call("qsub", "-a", "203701010000", "-t", "1-3", stdin="true").strip()
    assert " ".join(call("qstat", "-Q").splitlines()[2].split()) == "default 0 2 yes yes 0 0 1 1 0 0 Exec"
    assert " ".join(call("qstat", "-q").splitlines()[5].split()) == "default -- -- -- -- 0 2 -- E R"
    server, _, total = call("qstat", "-B").splitlines()[2].split()[:3]
    assert total == "2" and call("qstat", "-f", "-1", f"@{server}").count("job_state = ") == 2
    call("qdel", array.replace("[]", "[2]"))
    until(lambda: [line.split()[4] for line in call("qstat", "-t", array).splitlines()[2:]] == list("WWXW"))
    call("qdel", "all")
    until(lambda: call("qstat") == "")


def test_a_pbs_array_has_its_variables_and_files_and_others_wait_for_it(call, workspace):
    (workspace / "sweep.pbs").write_text(
        "#PBS -N sweep\n#PBS -l nodes=1:ppn=2,walltime=5:00 -t 4-5 -v WORD=hello\n"
        'test "$PBS_JOBDIR" = "$PWD" && cd $PBS_O_WORKDIR\n'
        f"{UNTIL_GO}; echo $PBS_JOBID $PBS_ARRAYID $WORD $PBS_WALLTIME $(wc -l <$PBS_NODEFILE); echo oops >&2\n"
    )
    array = call("qsub", "sweep.pbs").strip()
    number = array.removesuffix("[].gridconsole")
    script = "cd $PBS_O_WORKDIR; cat sweep.o*"
    then = call("qsub", "-W", f"depend=afterokarray:{array}", "-o", "all", "-j", "oe", stdin=script).strip()
    never = call("qsub", "-W", f"depend=afternotok:{then}", stdin="true").strip()
    assert "job_state = H" in call("qstat", "-f", then)
    (workspace / "go").touch()
    until(lambda: call("qstat") == "")
    assert (workspace / "all").read_text() == "".join(f"{number}[{n}].gridconsole {n} hello 300 2\n" for n in (4, 5))
    assert (workspace / f"sweep.e{number}-5").read_text() == "oops\n"
    assert "Exit_status = 0" in call("qstat", "-fx", then) and "stime" not in call("qstat", "-fx", never)


def test_condor_submit_condor_q_and_condor_rm(call, new_token, monkeypatch):
    text = 'executable = /bin/sleep\narguments = 600\n+Colour = "red"\nhold = true\n'
    said = call("condor_submit", "-batch-name", "naps", "-queue", "3", stdin=text).splitlines()
    cluster = int(said[1].removeprefix("3 job(s) submitted to cluster ").removesuffix("."))
    assert call("condor_submit", "-terse", stdin=text + "queue 2") == f"{cluster + 1}.0 - {cluster + 1}.1\n"
    assert call("condor_rm", f"{cluster}.1") == f"Job {cluster}.1 marked for removal\n"
    until(lambda: call("condor_q", cluster, "-af:j", "JobStatus", "Colour").split("\n")[1] == f"{cluster}.2 5 red")
    chosen = call("condor_q", "-json", "-attributes", "ClusterId,Colour", "-constraint", "ProcId == 2")
    assert json.loads(chosen) == [{"ClusterId": cluster, "Colour": "red"}]
    assert call("condor_q", cluster, "-format", "%d.", "ClusterId", "-format", "%d\\n", "ProcId").startswith(
        f"{cluster}.0\n"
    )
    for whose in ("query", "admin", "all users"):
        assert f"Total for {whose}: 4 jobs; 0 completed, 0 removed, 0 idle, 0 running, 4 held" in call("condor_q")
    assert call("condor_q", "-hold").count("It is held") == 4

    monkeypatch.setenv("GRID_TOKEN", new_token)
    assert call("condor_q", "-af", "ClusterId") == ""
    assert call("condor_q", cluster, "-af", "Owner", "Colour") == "admin undefined\n"
    call("condor_rm", cluster, code=1)
    call("qdel", cluster, code=159, errors="Unauthorized Request")


def test_a_cluster_whose_jobs_differ_in_size_has_one_id_and_its_output_comes_back(call, workspace):
    (workspace / "nap.sh").write_text("#!/bin/sh\necho $1 $BATCH_SYSTEM | tee made-$1; sleep $2\n")
    (workspace / "nap.sh").chmod(0o755)
    (workspace / "nap.sub").write_text(
        "executable = nap.sh\narguments = $(Process) $(seconds)\noutput = out.$(Cluster).$(Process)\n"
        "should_transfer_files = YES\nqueue\nseconds = 600\nrequest_cpus = 2\nqueue 3\n"
    )
    first, _, last = call("condor_submit", "--terse", "seconds=0", "nap.sub").split()
    cluster = first.removesuffix(".0")
    assert last == f"{cluster}.3"
    statuses = [f"{cluster}.{process} {status}" for process, status in ((1, 2), (2, 2), (3, 1))]
    until(lambda: call("condor_q", cluster, "-af:jr", "JobStatus").splitlines() == statuses)
    assert (workspace / f"out.{cluster}.0").read_text() == (workspace / "made-0").read_text() == "0 HTCondor\n"
    assert call("condor_q").splitlines()[4].split()[-5:] == ["1", "2", "1", "4", f"{cluster}.1-3"]
    assert sorted(line.split()[-1] for line in call("condor_q", "-run").splitlines()[4:]) == [
        f"slot1@{n}" for n in NAMES
    ]
    call("condor_rm", "-constraint", "ProcId > 1")
    until(lambda: [line.split()[0] for line in call("condor_q", "-nobatch").splitlines()[4:-5]] == [f"{cluster}.1"])
    assert call("condor_rm", cluster) == f"All jobs in cluster {cluster} have been marked for removal\n"
    until(lambda: call("condor_q", "-af", "ProcId") == "")


def test_condor_q_counts_a_clusters_later_jobs_once_they_have_ended(call):
    text = "executable = /bin/true\nhold = true\nqueue\nrequest_cpus = 2\nqueue 2\n"
    cluster = call("condor_submit", "-terse", stdin=text).partition(".")[0]
    call("condor_rm", f"{cluster}.1", f"{cluster}.2")
    done_run_idle_hold_total = ["2", "_", "_", "1", "3", f"{cluster}.0"]
    until(lambda: call("condor_q", cluster).splitlines()[4].split()[-6:] == done_run_idle_hold_total)
    call("condor_rm", cluster)


def test_a_directive_or_a_variable_may_ask_to_wait(call, monkeypatch):
    call("sbatch", stdin="#!/bin/sh\n#SBATCH --wait\nsrun --jobid $SLURM_JOB_ID sh -c 'exit 3'\n", code=3)
    call("qsub", stdin="#PBS -W block=true\nexit 4\n", code=4)
    monkeypatch.setenv("SBATCH_WAIT", "1")
    call("sbatch", "--wrap", "exit 5", code=5)


def test_a_job_may_wait_for_an_element_by_the_id_that_it_knows_itself_by(call, site):
    array = call("sbatch", "--parsable", "--hold", "--array=1-3", "--wrap=true").strip()
    then = call("sbatch", "--parsable", f"--dependency=afterok:{array}000002", "--wrap=true").strip()
    assert [(each.job, each.task) for each in site.admin.job(int(then)).after] == [(int(array), 2)]
    call("scancel", then, array)


@pytest.fixture
def new_token(site):
    return site.run("gridconsole", "token", site.admin.add_user("bob").name).stdout.strip()


def test_srun_spreads_ranks_and_steps_over_the_nodes(batch):
    script = """
        scontrol show hostnames; export WORD=hello; mkdir inner; cd inner; echo data >input
        srun -l sh -c 'echo $SLURMD_NODENAME $SLURM_NODEID $SLURM_LOCALID $WORD ${PWD##*/} $(cat); touch $TMPDIR/x' \\
            <input | sort
        srun -Q -N2 -n2 sh -c 'exit $((3 + SLURM_PROCID))'; echo $?
        for i in 1 2; do
            srun -N1 -n1 -c2 --exact sh -c 'touch on-$GRID_NODE; until [ $(ls on-* | wc -l) = 2 ]; do sleep .1; done' &
        done
        wait
        srun -r1 -n1 sh -c 'trap "echo heard; exit 0" USR1; touch ready; while :; do sleep .1; done 2>&-' &
        until [ -e ready ]; do sleep .1; done; kill -USR1 $!; wait
    """
    first, second, *said = batch("-N2 --ntasks-per-node=2", script)
    ranks = [f"{n}: {(first, second)[n // 2]} {n // 2} {n % 2} hello inner data" for n in range(4)]
    assert sorted([first, second]) == NAMES and said == [*ranks, "4", "heard"]


def test_mpi_starts_by_mpirun_by_srun_and_alone(batch, call, need, workspace):
    need("mpirun.openmpi")
    (workspace / "ranks.c").write_text(RANKS)
    subprocess.run([need("mpicc.openmpi"), "ranks.c", "-o", "ranks"], check=True)
    ranks = "$($start ./ranks 2>>errors | cut -d' ' -f1,2 | sort)"  # Open MPI now and then warns of a race of its own.
    script = f"for start in mpirun.openmpi srun 'srun -n1' ''; do echo {ranks}; done"
    by_mpirun, by_srun, *alone = batch("-N2 --ntasks-per-node=1 -c2", script)
    assert by_mpirun == by_srun == "east 1 west 1" and [line[4:] for line in alone] == [" 0", " 0"]
    script = "cd $PBS_O_WORKDIR; mpirun.openmpi -hostfile $PBS_NODEFILE ./ranks >pbs; pbsdsh -u printenv GRID_NODE >dsh"
    call("qsub", "-l", "nodes=2:ppn=1", "-W", "block=true", stdin=script)
    assert sorted(line[:6] for line in (workspace / "pbs").read_text().splitlines()) == ["east 1", "west 1"]
    assert sorted((workspace / "dsh").read_text().split()) == NAMES


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/bash -l", "/bin/sh"])
@pytest.mark.parametrize(("command", "launcher"), [("sbatch -W -N2", "srun"), ("qsub -j oe -W block=true", "")])
def test_module_load_works(call, need, workspace, shell, command, launcher):
    need("modulecmd")
    (workspace / "fancy").write_text(f"#%Module\nsetenv COMPILER fancy\nprepend-path PATH {workspace}\n")
    (workspace / "compile").write_text("#!/bin/sh\necho $COMPILER\n")
    (workspace / "compile").chmod(0o755)
    script = f"#!{shell}\nset -eu; cd /; module use {workspace}; module load fancy; {launcher} compile\n"
    call(*command.split(), "-o", "out", stdin=script)
    assert (workspace / "out").read_text() == "fancy\n" * (2 if launcher else 1)


def test_module_load_works_in_a_job_with_no_environment(site, need, workspace):
    need("modulecmd")
    (workspace / "fancy").write_text("#%Module\nsetenv COMPILER fancy\n")
    script = f"#!/bin/bash\nmodule use {workspace}; module load fancy; srun printenv COMPILER"
    job = site.admin.wait(site.admin.submit(script=script, dialect="slurm").id, timeout_s=60)
    assert site.admin.output(job.id) == b"fancy\n"


@pytest.fixture
def run_python(system_python, workspace):
    """With a Python that the job's account can read, and the libraries of this one."""
    libraries = sysconfig.get_path("purelib")
    probe = [system_python, "-c", "import dask_jobqueue, submitit"]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([libraries, os.environ.get("PYTHONPATH", "")])}
    account = {"user": 65534} if os.geteuid() == 0 else {}

    def run_python(program):
        done = subprocess.run(
            [system_python, "-c", program], env=env, capture_output=True, text=True, timeout=180, umask=0
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    if subprocess.run(probe, env=env, capture_output=True, **account).returncode:
        pytest.skip(f"a job's account cannot use the libraries in {libraries} with {system_python}")
    return run_python


SUBMITIT = """
import os, submitit

def where(number):
    env = submitit.JobEnvironment()
    return number * 2, env.global_rank, env.hostnames[env.node] == os.environ["GRID_NODE"]

executor = submitit.AutoExecutor("logs")
executor.update_parameters(timeout_min=10, mem_gb=0.5)
array = executor.map_array(where, [1, 2])
executor.update_parameters(nodes=2, tasks_per_node=1)
single = executor.submit(where, 5)
print(executor.cluster, single.results(), [job.result() for job in array])
while array[1].get_info(mode="force")["State"] == "RUNNING":
    pass
print(array[1].state)
"""


def test_submitit_runs_a_job_and_an_array(run_python):
    assert run_python(SUBMITIT) == ["slurm [(10, 0, True), (10, 1, True)] [(2, 0, True), (4, 0, True)]", "COMPLETED"]


DASK = """
import contextlib, os, dask_jobqueue, distributed

options = dict(cores=1, memory="500MB", nanny=False, worker_extra_args=["--host=127.0.0.1", "--no-dashboard"])
options["scheduler_options"] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
kinds = {
    "SLURM_JOB_ID": dask_jobqueue.SLURMCluster(**options),
    "PBS_JOBID": dask_jobqueue.PBSCluster(**options, job_extra_directives=["-V"]),
    "BATCH_SYSTEM": dask_jobqueue.HTCondorCluster(**options, disk="10MB", job_extra_directives={"getenv": "True"}),
}
for cluster in kinds.values():
    cluster.scale(jobs=1)
for variable, cluster in kinds.items():
    with cluster, distributed.Client(cluster) as client:
        print(client.submit(os.getenv, variable).result(timeout=120) is not None)
"""


def test_dask_jobqueue_starts_and_ends_workers_in_each_dialect(site, run_python):
    assert run_python(DASK) == ["True"] * 3
    until(lambda: not site.admin.jobs(state="unfinished").items)
