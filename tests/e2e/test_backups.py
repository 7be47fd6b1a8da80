"""A console that is backed up at work, goes on, is lost, and is restored elsewhere while its agents wait."""

import os
import signal
from collections import Counter

from gridagent.config import EXIT_REFUSED
from gridconsole.launcher.backups import archive
from tests.backups.sites import await_reader, command, refusal, rows_in, site
from tests.e2e.test_up import outside_services  # noqa: F401
from tests.rig import finished, is_alive, until

ARRAY = 3000


def back_up_around(console, path, errand):
    """Runs `errand` while the snapshot is open.

    A stored file is made a pipe. It is empty at first, as if half written, so the backup returns for it and waits.
    """
    file = next(each for each in (console.data / "files" / "output").rglob("*") if each.is_file())
    content = file.read_bytes()
    file.unlink()
    os.mkfifo(file)
    backup = console.spawn([console.bin / "gridconsole", "backup", path])
    with await_reader(file):
        file.unlink()
        os.mkfifo(file)
    with await_reader(file) as pipe:
        job_id = errand()
        file.unlink()
        file.write_bytes(content)
        pipe.write(content)
    assert backup.process.wait(60) == 0 and "Warning" not in backup.output, backup.output
    assert job_id not in {row["id"] for row in rows_in(path)["jobs.job"]}


def test_agents_find_their_way_back_to_a_console_restored_into_postgresql(outside_services, workspace):  # noqa: F811
    def submit(name, gate="", **options):
        wait = f"until [ -e {gate} ]; do sleep 0.1; done;" if gate else ""
        script = f"echo $$ >{name}.pid; echo {name} >>runs; {wait} echo {name}"
        return client.submit(script=script, cwd=str(workspace), **options).id

    def start(name, gate, **options):
        job_id = submit(name, gate, **options)
        until(lambda: client.job(job_id).state == "running" and runs()[name])
        return job_id

    def run(name):
        job_id = submit(name)
        assert client.wait(job_id, 60).state == "completed"
        return job_id

    def runs():
        return Counter((workspace / "runs").read_text().split())

    def lives(name):
        return is_alive(int((workspace / f"{name}.pid").read_text()))

    (workspace / "runs").touch()
    (workspace / "runs").chmod(0o666)
    with site() as old, site(outside_services) as new:
        old.start()
        client, agent = old.admin, old.node("known", "--cpus=8", "--memory-mb=4096")
        before = client.wait(client.submit(["seq", "50000"]).id, 60).id
        survivor, ends_later = start("survivor", "go"), start("ends-later", "later")
        once = start("once", "later", rerunnable=False)
        once_waiting = submit("once-waiting", after=[ends_later], rerunnable=False)
        short = "[ -e go ] || sleep 0.05; echo $GRID_TASK_INDEX"
        array = client.submit(script=short, task_count=ARRAY, max_running=1, cwd=str(workspace)).id
        until(lambda: client.job(array).counts["completed"] > 10)

        back_up_around(old, backup := workspace / "backup", lambda: run("meanwhile"))
        assert "is running" in refusal(old, "restore", backup)
        (workspace / "later").touch()
        assert [client.wait(each, 60).state for each in (once, once_waiting)] == ["completed"] * 2
        for restarts in range(2):  # The agent sees later epochs than the backup holds.
            old.child("launcher control").terminate()
            until(lambda restarts=restarts: old.up.output.count("starting it again") > restarts)
            run("after-a-restart")
        start("unknown", "never")
        stranger = old.node("stranger", "--cpus=1")
        last_lost = start("on-a-stranger", "never", requirements='Machine == "stranger"')
        old_processes = old.up.descendants()
        old.up.stop(signal.SIGKILL)
        until(lambda: not any(map(is_alive, old_processes)))

        assert f"  {once_waiting}\n" in command(new, "restore", backup)
        new.port = old.port
        new.start()
        assert stranger.process.wait(60) == EXIT_REFUSED and not lives("on-a-stranger")
        until(lambda: not lives("unknown"))
        assert lives("survivor")
        (workspace / "go").touch()
        ended = [finished(client, each).state for each in (survivor, ends_later, once, array)]
        assert ended == ["completed", "completed", "failed", "completed"]
        assert "outcome unknown" in client.task(once).attempts[0].reason and client.job(once_waiting).state == "held"
        assert run("new") > last_lost and client.jobs().count == 7
        assert [runs()[name] for name in ("survivor", "ends-later", "once", "once-waiting")] == [1, 2, 1, 1]
        assert client.output(survivor) == b"survivor\n" and client.output(before).split()[-1] == b"50000"
        assert all(client.output(array, index) == b"%d\n" % index for index in range(0, ARRAY, 97))
        until(lambda: [path.name for path in (old.folder / "agent-known" / "claims").iterdir() if path.is_dir()] == [])

        back_up_around(new, backup, lambda: run("meanwhile"))
        assert archive.check(backup).files and "Traceback" not in new.logs + agent.output
