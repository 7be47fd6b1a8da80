"""The `grid` command against a real console."""

import json
import os
import pty
import subprocess

import pytest

from tests.rig import until


@pytest.fixture
def grid(console):
    return lambda *arguments, **options: console.run("grid", *arguments, **options)


def on_a_terminal(console, *arguments):
    ours, theirs = pty.openpty()
    env = {**console.env, "TERM": "xterm", "COLUMNS": "200"}
    process = subprocess.Popen([console.bin / "grid", *arguments], env=env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # How Linux ends a terminal.
        while True:
            shown += terminal.read(4096)
    process.wait()
    return shown.decode()


def test_a_researchers_job_uses_their_folder_and_virtualenv_and_shows_progress_live(console, workspace, system_python):
    subprocess.run([system_python, "-m", "venv", "--without-pip", workspace / "venv"], check=True, umask=0o022)
    (workspace / "train.py").write_text(
        "import os, sys, time\n"
        "print('epoch 1', sys.prefix, os.environ['RATE'], 'GRID_TOKEN' in os.environ)\n"
        "while not os.path.exists('go'): time.sleep(0.05)\n"
        "open('model.pt', 'w').write('weights')\n"
        "sys.exit(7)\n"
    )
    (workspace / "train.py").chmod(0o644)
    env = {"PATH": f"{workspace}/venv/bin:/usr/bin:/bin", "RATE": "0.1", "GRID_TOKEN": console.admin.login.token}
    command = [console.bin / "grid", "submit", "--wait", "--", "python", "train.py"]
    with subprocess.Popen(command, cwd=workspace, env=console.env | env, stdout=subprocess.PIPE, text=True) as process:
        first_line = process.stdout.readline()
        (workspace / "go").touch()
    assert first_line == f"epoch 1 {workspace}/venv 0.1 False\n"
    assert process.returncode == 7 and (workspace / "model.pt").read_text() == "weights"


def test_a_folder_out_of_reach_falls_back_to_scratch_unless_it_was_asked_for(as_root, grid, workspace):
    workspace.chmod(0o700)
    carried = grid("submit", "--wait", "--", "pwd", cwd=workspace)
    assert (
        carried.returncode == 0 and str(workspace) not in carried.stdout and "Ran in a scratch folder" in carried.stderr
    )
    asked = grid("submit", "--wait", "--chdir", str(workspace), "--", "pwd")
    assert asked.returncode == 1 and f"cannot enter {workspace}" in asked.stderr


def test_the_environment_has_opt_outs(grid):
    def sent(*options):
        return json.loads(grid("submit", "--json", *options, "true", env={"AWS_KEY": "k", "KEPT": "1"}).stdout)["env"]

    assert sent("--no-env", "-e", "A=b=c", "-e", "KEPT") == {"A": "b=c", "KEPT": "1"}
    assert sent("--unset", "AWS_*").keys() & {"AWS_KEY", "KEPT"} == {"KEPT"}


def test_submission_prints_the_effective_request_and_warns_of_the_impossible(grid):
    result = grid("submit", "-c", "4000", "-t", "90m", "--", "true")
    assert "4,000 cores, the same share of the node's memory, at most 1h 30m" in result.stdout
    assert "No node has 4,000 cores" in result.stderr


def test_a_job_is_held_edited_released_and_waited_for(grid):
    job_id = grid("submit", "-q", "-c", "4000", "-n", "3", "--", "false").stdout.strip()
    grid("hold", job_id)
    assert grid("edit", job_id, "-c", "1", "--", "sh", "-c", "echo task $GRID_TASK_INDEX").returncode == 0
    assert grid("wait", job_id, "--timeout", "1s").returncode == 124
    grid("release", job_id)
    assert json.loads(grid("wait", job_id, "--json").stdout)["counts"]["completed"] == 3
    assert grid("logs", job_id, "--task", "2", "-f").stdout == "task 2\n"
    assert grid("cancel", job_id).stderr == f"Error: Job {job_id} has already completed.\n"


def test_whatever_shows_something_takes_json(console, grid):
    job_id, node = str(console.admin.submit(["true"], cpus=4000).id), console.admin.nodes(pool="default").items[0].name
    commands = ["jobs", "nodes", f"drain {node}", f"resume {node}"]
    commands += [f"{each} {job_id}" for each in ("show", "why", "logs", "hold", "release", "cancel", "wait")]
    for command in commands:
        assert isinstance(json.loads(grid(*command.split(), "--json").stdout), dict), command


def test_markup_and_escapes_stay_text_in_a_terminal_and_bytes_stay_exact_in_a_pipe(console, grid):
    job = console.admin.submit(["printf", "\x1b]0;title\x07\x1b[2J[red]x"], name="[bold]:smile:[/oops]", task_count=2)
    assert "2/2" in on_a_terminal(console, "wait", str(job.id))
    for command in (["show", str(job.id)], ["logs", str(job.id)]):
        shown = on_a_terminal(console, *command)
        assert "[red]x" in shown and "\x1b]0" not in shown and "\x1b[2J" not in shown
    assert "[bold]:smile:[/oops]" in on_a_terminal(console, "jobs")
    assert grid("logs", str(job.id)).stdout == "\x1b]0;title\x07\x1b[2J[red]x"


def test_login_is_remembered(console, grid, new_user, tmp_path):
    user, elsewhere = new_user(), {"GRIDCONSOLE_DATA_DIR": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    user.change_password("a long enough phrase")
    assert "grid login" in grid("jobs", env=elsewhere).stderr
    login = ("login", console.url, "--user", user.me().name)
    assert "wrong" in grid(*login, env=elsewhere, input="guess\n", start_new_session=True).stderr
    grid(*login, env=elsewhere, input="a long enough phrase\n", start_new_session=True)
    assert json.loads(grid("submit", "--json", "true", env=elsewhere).stdout)["owner"] == user.me().name


def test_refusals_are_one_line(grid):
    assert grid("submit", "-m", "heaps", "true").stderr.startswith("Error: memory_mb: 'heaps' is not a size")
    assert "grid login" in grid("jobs", env={"GRID_TOKEN": "wrong"}).stderr


def test_an_oversized_body_is_refused_with_or_without_a_length(console):
    with console.http() as http:
        for body in (b" " * 5_000_000, iter([b" " * 1_000_000] * 5)):
            response = http.post("/api/v1/jobs", content=body)
            assert (response.status_code, response.json()["detail"]) == (413, "body: must be at most 4 MiB")


def test_celery_samples_the_pool(console):
    cpus = console.admin.overview("default").cpus
    assert until(lambda: any(sample.cpus == cpus for sample in console.admin.samples("default")))


def test_a_job_keeps_its_submitters_umask(grid):
    assert grid("submit", "-wq", "sh", "-c", "umask", umask=0o077).stdout == "0077\n"
