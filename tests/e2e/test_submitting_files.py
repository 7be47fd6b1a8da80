"""`grid submit FILE` against a real console."""

import json


def grid(console, folder, *words):
    return console.run("grid", *words, cwd=folder)


def test_a_script_runs_once_what_the_console_lacks_is_left_out(console, workspace):
    (workspace / "job").write_text("#!/bin/sh\n#SBATCH -A old -a 7\necho task $SLURM_ARRAY_TASK_ID $1\nexit 3\n")
    refused = grid(console, workspace, "submit", "job")
    assert refused.returncode == 1 and "--project ''" in refused.stderr
    ran = grid(console, workspace, "submit", "--wait", "--project=", "job", "word")
    assert (ran.returncode, ran.stdout) == (3, "task 7 word\n")
    assert [each.read_text() for each in workspace.glob("slurm-*_7.out")] == [ran.stdout]


def test_waiting_for_a_graph_ends_when_a_step_is_stranded(console, workspace):
    (workspace / "fail.sub").write_text(
        "executable = /bin/sh\ntransfer_executable = false\narguments = \"-c 'exit 4'\"\nqueue\n"
    )
    (workspace / "graph").write_text("JOB A fail.sub\nJOB B fail.sub\nPARENT A CHILD B\n")
    ran = grid(console, workspace, "submit", "--wait", "graph")
    assert ran.returncode == 4 and "Submitted workflow" in ran.stderr and "can never start" in ran.stderr


def test_results_come_home_to_a_folder_that_the_node_cannot_write_in(console, workspace):
    (home := workspace / "private").mkdir(mode=0o700)
    (home / "in.txt").write_text("sent\n")
    options = ["--wait", "--upload", "--keep=out.txt", "--stdout=log.%{task}"]
    ran = grid(console, home, "submit", *options, "--", "sh", "-c", "cp in.txt out.txt; echo done")
    assert ran.returncode == 0, ran.stderr
    assert [(home / name).read_text() for name in ("out.txt", "log.0")] == ["sent\n", "done\n"]


def test_single_tasks_can_be_cancelled(console, workspace):
    job = json.loads(
        grid(console, workspace, "submit", "--json", "--hold", "--array=4-6", "printenv", "GRID_TASK_INDEX").stdout
    )
    assert "Cancelling tasks 5-6" in grid(console, workspace, "cancel", str(job["id"]), "--task=5-6").stdout
    console.admin.release(job["id"])
    assert console.admin.wait(job["id"], timeout_s=60).counts["cancelled"] == 2
    assert grid(console, workspace, "logs", str(job["id"])).stdout == "4\n"


def test_each_tasks_results_come_home_to_its_own_folder(console, workspace):
    (home := workspace / "private").mkdir(mode=0o700)
    for task in "01":
        (home / task).mkdir()
    (home / "run").write_text('#!/bin/sh\necho "made $1" > out; echo "said $1"\n')
    (home / "job").write_text("executable = run\narguments = $(Step)\ninitialdir = $(Step)\noutput = said\nqueue 2\n")
    ran = grid(console, home, "submit", "--wait", "job")
    assert ran.returncode == 0, ran.stderr
    found = {str(each.relative_to(home)): each.read_text() for each in home.glob("*/*")}
    assert found == {"0/out": "made 0\n", "0/said": "said 0\n", "1/out": "made 1\n", "1/said": "said 1\n"}


def test_a_pbs_script_sent_to_the_console_runs_beside_its_files(console):
    text, files = "#PBS -N beside\ncd $PBS_O_WORKDIR\n./run\n", {"run": "#!/bin/sh\ncat data/a\n", "data/a": "here\n"}
    job_id = console.admin.submit_job_file(text, files=files).job
    assert console.admin.wait(job_id, timeout_s=60).state == "completed"
    assert console.admin.output(job_id, 0, "stdout") == b"here\n"
