"""What earlier versions stored. `stored_consoles.py` made it."""

import json

import pytest

from gridconsole.client import Client
from tests.backups.sites import STORED, command, row_counts, site, stored_files, unpack
from tests.backups.stored_consoles import FOLDER, PASSWORD, answers
from tests.e2e.test_up import outside_services  # noqa: F401

PAGES = ("/", "/jobs", "/nodes", "/nodes/n1", "/pools", "/users", "/audit", "/packages", "/templates", "/workflows")


def includes(now, then):
    """A later version may have more to say, and another order to say it in."""
    if isinstance(then, dict):
        return all(name in now and includes(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(any(includes(each, item) for each in now) for item in then)
    return now == then


def check_whole(console, name):
    console.start()
    now, then = answers(console), json.loads((FOLDER / name / "answers.json").read_text())
    assert {topic: now.get(topic) for topic in then if not includes(now.get(topic), then[topic])} == {}
    with console.http() as browser:
        browser.get(console.sign_in_link)
        pages = [*PAGES, *(f"/jobs/{job['id']}" for job in then["/jobs"])]
        assert {page: browser.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
    assert b"staged" in b"".join(console.admin.export_history(pool="default"))

    alice = Client(console.url, console.admin.log_in("alice", PASSWORD).token)
    console.node("new", "--cpus=1")
    job = alice.wait(alice.submit(script="cat $GRID_PACKAGE_TOOLS/motto", packages=["tools"]).id, 60)
    assert alice.output(job.id) == b"measure twice\n" and job.id > max(each["id"] for each in then["/jobs"])
    assert "Traceback" not in console.logs


@pytest.mark.parametrize("name", STORED)
def test_a_stored_data_folder_opens_whole(name):
    with site() as console:
        unpack(name, console)
        before, files = row_counts(console), stored_files(console)
        command(console, "token", "admin")  # It migrates, and starts nothing that would remove old rows.
        after = row_counts(console)
        assert {table: count for table, count in before.items() if after.get(table, 0) < count} == {}
        assert stored_files(console) == files
        check_whole(console, name)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_backup_restores_whole_into_postgresql(name, outside_services):  # noqa: F811
    with site(outside_services) as console:
        assert "Restored" in command(console, "restore", FOLDER / name / "backup.tar.xz")
        check_whole(console, name)
