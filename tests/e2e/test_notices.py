"""Notices and mail from a real console, across a restart."""

import json

from tests.receivers import Mailbox
from tests.rig import Console, until


def test_each_end_is_told_once_although_the_console_restarts():
    with Mailbox() as mailbox, Console(env={"GRIDCONSOLE_MAIL_URL": mailbox.url}) as console:

        def grid(*words):
            done = console.run("grid", *words)
            assert done.returncode == 0, done.stderr
            return done.stdout

        assert "ada@example.org" in grid("notice", "settings", "--address", "ada@example.org", "--mail-on", "failed")
        grid("notice", "test")
        console.admin.wait(console.admin.submit(["true"]).id)
        until(lambda: console.admin.notices().count)
        failed = console.admin.submit(["sh", "-c", "exit 3"], name="train").id
        console.admin.wait(failed)
        console.up.stop()
        console.env["GRIDCONSOLE_MAIL_EVERY_S"] = "1"
        console.start()

        until(lambda: [each.mail for each in console.admin.notices()] == ["sent", "unwanted"])
        subjects = [each["Subject"] for each in mailbox.mail]
        assert subjects == ["A test from gridconsole", f"Job {failed} (train) failed"]
        assert "Exited with code 3" in grid("notices")
        assert grid("notice", "read", "--all") == "Marked 2 notices as read.\n"
        assert json.loads(grid("notices", "--json"))["count"] == 0
        assert "Traceback" not in console.logs
