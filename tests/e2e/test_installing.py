"""Installing outside the checkout. These fetch dependencies from the package index."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.rig import ON_SQLITE, Console, until

ROOT = Path(__file__).parent.parent.parent
UNPRIVILEGED = 61234


def run_with_files(client, parent, package, **options):
    """The output of a task that joins a file of a package to the same file of an input."""
    (folder := parent / "sent").mkdir()
    (folder / "file").write_text("sent\n")
    client.publish(package, folder)
    files = {"packages": [package], "inputs": client.stage(folder), "outputs": ["both"]}
    job = client.wait(client.submit(script=f"cat {package}/file sent/file >both", **files, **options).id, 60)
    return b"".join(client.read_result(job.id, client.results(job.id).items[0].id))


def test_the_join_line_installs_an_agent_without_django_and_runs_it(console, own_pool, unique, need, tmp_path):
    need("curl")
    name = unique("node")
    env = {"GRID_HOME": str(tmp_path / "installed"), "XDG_STATE_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
    line = console.admin.create_join_token(own_pool, node_name=name).join_line
    shell = console.spawn(["sh", "-c", line], env, start_new_session=True)
    try:
        until(lambda: console.admin.nodes(q=name, state="online").count or shell.process.poll() is not None, 300)
        assert shell.process.poll() is None, shell.output
        grid = [tmp_path / "installed/bin/grid", "submit", "--wait", f"--pool={own_pool}", "printenv", "GRID_NODE"]
        assert subprocess.check_output(grid, env=console.env, text=True, timeout=60) == f"{name}\n"
        assert run_with_files(console.admin, tmp_path, unique("tool"), pool=own_pool) == b"sent\nsent\n"
        (tmp_path / "job").write_text("executable = /bin/true\nqueue 2\n")
        assert b"HTCondor" in subprocess.check_output([*grid[:2], "--dry-run", tmp_path / "job"], env=console.env)
        (sent := tmp_path / "own").mkdir()
        for file in (".gridignore", "left", "taken"):
            (sent / file).write_text("left\n")
        assert subprocess.check_output([*grid[:4], "--upload", "--", "ls"], env=console.env, cwd=sent) == b"taken\n"
        packages = subprocess.check_output([tmp_path / "installed/bin/pip", "freeze"], text=True).lower()
        assert "gridconsole" in packages and "django" not in packages and "celery" not in packages
    finally:
        os.killpg(shell.process.pid, signal.SIGTERM)


def test_a_built_wheel_runs_a_job_and_serves_its_pages_as_an_ordinary_account(workspace, system_python):
    """Under root this also drops to an ordinary account, where the node shares that account with the console."""
    python = system_python if os.geteuid() == 0 else sys.executable
    quietly = {"check": True, "stdout": subprocess.DEVNULL, "cwd": workspace, "umask": 0o022}
    subprocess.run([sys.executable, "-m", "build", "--outdir", workspace, ROOT], **quietly)
    subprocess.run([python, "-m", "venv", "venv"], **quietly)
    wheel = next(workspace.glob("*.whl"))
    subprocess.run(["venv/bin/pip", "install", "--no-compile", "-c", ROOT / "requirements.txt", wheel], **quietly)

    console = Console(bin_folder=workspace / "venv/bin", env={**ON_SQLITE, "HOME": str(workspace)})
    if os.geteuid() == 0:
        os.chown(console.folder, UNPRIVILEGED, UNPRIVILEGED)
        console.popen_options = {"user": UNPRIVILEGED, "group": UNPRIVILEGED, "extra_groups": []}
    with console, console.http() as browser:
        assert console.run("grid", "submit", "--wait", "echo", "installed").stdout == "installed\n"
        assert "Nothing needs action" in browser.get(console.sign_in_link, follow_redirects=True).text
        assert "--page" in browser.get("/static/ui/tokens.css").text
        assert run_with_files(console.admin, workspace, "tool") == b"sent\nsent\n"
        [node] = console.admin.nodes()
        assert node.shared_account and node.admins_only
