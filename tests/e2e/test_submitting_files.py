"""`grid submit FILE` against a real console."""

import json

import pytest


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


@pytest.fixture
def home(workspace, as_root):
    """A folder that the node does not share, since the job's account cannot enter it."""
    (folder := workspace / "private").mkdir(mode=0o700)
    return folder


def test_a_second_run_replaces_the_output_files_of_the_first(console, home):
    (home / "job").write_text("shell = echo $(say); echo $(moan) | tr -d '\\n' >&2\noutput = out\nerror = err\nqueue\n")
    for words, expected in ((["say=one", "moan=ow"], ["one\n", "ow"]), (["say=two"], ["two\n", ""])):
        assert grid(console, home, "submit", "--wait", "job", *words).returncode == 0
        assert [(home / name).read_text() for name in ("out", "err")] == expected
    job = json.loads(grid(console, home, "submit", "--json", "job", "say=six").stdout)
    console.admin.wait(job["id"], timeout_s=60)
    assert console.admin.fetch(job["id"], home).written == ["out"] and (home / "out").read_text() == "six\n"

    (home / "out").write_text("my notes\n")
    (note,) = console.admin.fetch(job["id"], home).notes
    assert note.startswith("out is left as it is") and (home / "out").read_text() == "my notes\n"
    assert sorted(each.name for each in home.iterdir()) == ["err", "job", "out"]


def test_a_job_that_appends_adds_to_the_file_once(console, home):
    (home / "job").write_text("#!/bin/sh\n#SBATCH -o log --open-mode=append\necho new\n")
    (home / "log").write_text("old\n")
    job = json.loads(grid(console, home, "submit", "--wait", "--json", "job").stdout)
    assert console.admin.fetch(job["id"], home).notes == [] and (home / "log").read_text() == "old\nnew\n"


def test_an_old_file_outside_the_folder_is_not_taken_for_this_runs(console, home):
    (home / "run").mkdir()
    for name in ("made", "said"):
        (home / name).write_text("old\n")
    job = 'shell = echo new | tee made\ninitialdir = run\noutput = ../said\ntransfer_output_remaps = "made=../made"\n'
    (home / "job").write_text(f"{job}queue\n")
    ran = grid(console, home, "submit", "--wait", "job")
    assert "../said is not from job" in ran.stderr and "made was meant for ../made" in ran.stderr
    assert [(home / "run" / name).read_text() for name in ("made", "said")] == ["new\n", "new\n"]


CHAIN = "JOB A {\n%s\n}\nJOB B {\n%s\n}\nPARENT A CHILD B\n"


def test_waiting_does_not_undo_what_a_later_step_did_in_the_folder(console, workspace):
    (workspace / "dag").write_text(CHAIN % ("shell = echo a >f\ntransfer_output_files = f", "shell = echo b >>f"))
    assert grid(console, workspace, "submit", "--wait", "dag").returncode == 0
    assert (workspace / "f").read_text() == "a\nb\n"


def test_of_two_steps_files_with_one_name_the_later_comes_home(console, home):
    (home / "dag").write_text(CHAIN % tuple(f"shell = echo {word} | tee f\noutput = out" for word in "ab"))
    assert grid(console, home, "submit", "--wait", "dag").returncode == 0
    assert [(home / name).read_text() for name in ("f", "out")] == ["b\n", "b\n"]


@pytest.mark.parametrize("takes", ["transfer_input_files = f", "input = f"])
def test_a_child_without_the_folder_does_not_pass_off_an_old_input_as_new(console, home, takes):
    (home / "f").write_text("old\n")
    child = f"shell = cat f\n{takes}\noutput = out\nerror = err"
    (home / "dag").write_text(CHAIN % ("shell = true", child))
    flow = json.loads(grid(console, home, "submit", "--wait", "--json", "dag").stdout)
    assert (flow["state"], (home / "out").read_text()) == ("completed", "old\n")
    [attempt] = console.admin.task(console.admin.workflow_steps(flow["id"]).items[-1].job).attempts
    assert f"The input '{home}/f' is as it was at submission" in attempt.note

    (home / "dag").write_text(CHAIN % ("shell = echo new\noutput = f", child))
    assert grid(console, home, "submit", "--wait", "dag").returncode == 0
    assert (home / "out").read_text() == "new\n"
