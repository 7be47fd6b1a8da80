"""Real git, on repositories that each test makes."""

import base64
import functools
import os
import shutil
import threading
from datetime import timedelta
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.utils import timezone

from gridconsole.packages import git, polling
from gridconsole.packages.models import Repository as Watched
from tests.packages.conftest import files_in, publish
from tests.repositories import Repository
from tests.rig import until

PASSWORD = "s3cret-token"


@pytest.fixture
def source(need, tmp_path):
    return Repository(need("git"), tmp_path / "source")


@pytest.fixture
def check(admin):
    def check():
        assert admin.rest("POST", "/packages/tools/check").json()["repository"]["is_being_checked"]
        polling.check_those_due()
        return admin.rest("GET", "/packages/tools").json()

    return check


@pytest.fixture
def watch(admin, source, check):
    def watch(**fields):
        response = admin.rest("PUT", "/packages/tools/repository", {"url": source.url, **fields})
        assert response.status_code == 200, response.json()
        return check()

    return watch


def labels(person):
    return [each["version"] for each in person.rest("GET", "/packages/tools/versions").json()["items"]]


def test_each_commit_that_changes_the_files_is_a_version(admin, source, watch, check):
    first = source.commit({"src/a": "one", ".gitattributes": "src export-ignore\n"})
    assert files_in(watch()["newest"]["digest"])["src/a"] == b"one"
    source.commit({})
    check()
    second = source.commit({"src/a": "two"})
    polling.check_those_due()
    assert labels(admin) == [first]  # It is not due for a minute.
    newest = check()["newest"]
    assert labels(admin) == [second, first]
    assert (newest["publisher"], newest["commit"]) == ("git", source.git("rev-parse", "HEAD"))

    source.git("reset", "--hard", first)
    assert check()["newest"]["version"] == first


def test_a_tag_and_a_folder_choose_the_files(source, watch, check):
    tagged = source.commit({"tools/run": "one", "notes": "a"})
    source.git("tag", "--annotate", "--message=Stable", "stable")
    source.commit({"tools/run": "two"})
    newest = watch(ref="stable", folder="./tools/")["newest"]
    assert (newest["version"], files_in(newest["digest"])) == (tagged, {"run": b"one"})
    assert watch(ref="stable")["newest"]["version"].startswith(f"{tagged}-")
    latest = watch(ref="main", folder="tools")["newest"]["version"]
    source.commit({"notes": "b"})
    assert check()["newest"]["version"] == latest


def test_a_failure_is_shown_and_leaves_the_last_version(admin, source, watch, check):
    assert "no commit" in watch()["repository"]["error"]
    good = source.commit({"run": "one"})
    assert "no branch or tag named next" in watch(ref="next")["repository"]["error"]
    assert "has no folder src" in watch(folder="src")["repository"]["error"]
    assert watch(url=f"{source.url}-gone")["repository"]["error"].endswith("does not appear to be a git repository")
    assert watch()["repository"]["error"] == ""
    (source.folder / "out").symlink_to("../elsewhere")
    source.commit({})
    assert check()["newest"]["version"] == good and "leads outside" in admin.get("/packages/tools").text


def test_another_accounts_repository_says_what_to_do(source, watch):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    source.commit({"run": "one"})
    for folder in (source.folder, source.folder / ".git"):
        os.chown(folder, 1_234_567, -1)
    assert "belongs to another account" in watch()["repository"]["error"]


def test_old_commits_go_unless_a_job_needs_them(admin, source, watch, check, monkeypatch):
    monkeypatch.setattr(polling, "COMMITS_KEPT", 2)
    made = [source.commit({"run": "0"})]
    size = watch()["newest"]["size"]
    admin.submit(packages=["tools"])
    for number in "123":
        made.append(source.commit({"run": number}))
        check()
    assert labels(admin) == [made[3], made[2], made[0]]
    assert admin.rest("GET", "/storage").json()["used"] == 3 * size


def test_only_an_admin_watches_and_not_over_anothers_package(alice, operator, admin, source):
    body = {"url": source.url}
    assert operator.rest("PUT", "/packages/tools/repository", body).status_code == 403
    assert operator.post("/watch", {"name": "tools", **body}).status_code == 403
    publish(alice)
    assert admin.rest("PUT", "/packages/solver/repository", body).status_code == 403
    assert admin.post("/watch", {"name": "tools", **body}).url == "/packages/tools"
    assert operator.rest("DELETE", "/packages/tools/repository").status_code == 403


def test_uploads_wait_until_it_is_no_longer_watched(admin, source, watch):
    label = source.commit({"run": "from git"})
    watch()
    assert publish(admin, "tools").status_code == 409
    assert admin.rest("DELETE", "/packages/tools/repository").status_code == 204
    assert publish(admin, "tools").status_code == 201 and labels(admin) == ["1", label]


@pytest.mark.parametrize(
    "fields",
    [{"url": "--bare"}, {"url": "a/path"}, {"url": "a::b"}, {"ref": "--all"}, {"folder": "../up"}, {"every_s": 1}],
    ids=str,
)
def test_what_git_might_misread_is_refused(admin, source, fields):
    refused = admin.rest("PUT", "/packages/tools/repository", {"url": source.url, **fields})
    assert refused.json()["fields"].keys() == fields.keys()


def test_a_dead_workers_check_is_taken_over(source, watch, check):
    first = source.commit({"run": "one"})
    watch()
    second = source.commit({"run": "two"})
    Watched.objects.update(busy_until=timezone.now() + timedelta(hours=1))
    assert check()["newest"]["version"] == first
    Watched.objects.update(busy_until=timezone.now())
    assert check()["newest"]["version"] == second


@pytest.mark.django_db(transaction=True)
def test_a_long_check_keeps_its_turn_a_minute_at_a_time(source, watch, monkeypatch):
    label, export, ahead = source.commit({"run": "one"}), git.Remote.export, []

    def export_once_renewed(*arguments):
        first = Watched.objects.get().busy_until
        ahead.append(until(lambda: (now := Watched.objects.get().busy_until) > first and now) - timezone.now())
        return export(*arguments)

    monkeypatch.setattr(polling, "_RENEWAL_S", 0.1)
    monkeypatch.setattr(git.Remote, "export", export_once_renewed)
    assert watch()["newest"]["version"] == label
    assert ahead[0] <= timedelta(minutes=1) and Watched.objects.get().busy_until is None


def test_a_slow_failure_is_not_tried_again_at_once(source, watch, monkeypatch):
    def fail_after_a_minute(*_):
        later = timezone.now() + timedelta(minutes=1)
        monkeypatch.setattr(timezone, "now", lambda: later)
        raise git.GitError("No.")

    monkeypatch.setattr(git.Remote, "look_up", fail_after_a_minute)
    assert watch()["repository"]["error"] == "No."
    assert timedelta(minutes=10) <= Watched.objects.get().due_at - timezone.now() < timedelta(minutes=20)


def commit_repeats(source, size, levels):
    """One file, named 10 ** levels times by a repository of a few kilobytes."""
    entry = f"100644 blob {source.git('hash-object', '-w', '--stdin', text='x' * size)}"
    for _ in range(levels):
        tree = source.git("mktree", text="".join(f"{entry}\t{number}\n" for number in range(10)))
        entry = f"040000 tree {tree}"
    source.git("update-ref", "refs/heads/main", source.git("commit-tree", "-m", "Repeats", tree))


@pytest.mark.parametrize(
    ("size", "levels", "said"), [(0, 12, "more than 500,000 files"), (20 * 1024**2, 4, "Its files take 195.3 GiB")]
)
def test_a_small_repository_of_endless_files_is_refused_unwritten(source, watch, monkeypatch, size, levels, said):
    monkeypatch.setattr(git, "_MAX_LISTING_BYTES", 8 * 1024**2)
    commit_repeats(source, size, levels)
    assert said in watch()["repository"]["error"]


def test_a_fetch_may_not_fill_the_disk(source, watch, monkeypatch):
    source.commit({"data": os.urandom(100_000).hex()})
    nearly_full = shutil.disk_usage(source.folder)._replace(free=4 * 50 * 1024)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert "larger than the 50 KiB that the worker's disk can spare" in watch()["repository"]["error"]


def test_a_check_publishes_nothing_once_the_watch_has_ended(admin, source, monkeypatch):
    source.commit({"run": "one"})
    admin.rest("PUT", "/packages/tools/repository", {"url": source.url})
    export = git.Remote.export

    def export_while_it_ends(*arguments):
        admin.rest("DELETE", "/packages/tools/repository")
        return export(*arguments)

    monkeypatch.setattr(git.Remote, "export", export_while_it_ends)
    polling.check_those_due()
    assert labels(admin) == [] and admin.rest("GET", "/storage").json()["used"] == 0


class _Guarded(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.answering.wait(60)
        if self.headers["Authorization"] == f"Basic {base64.b64encode(f'ci:{PASSWORD}'.encode()).decode()}":
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(source, monkeypatch):
    """Serves `source` to whoever has the password. While `answering` is clear, it hangs."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    source.commit({"run": "one"})
    source.git("update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Guarded, directory=source.folder)) as server:
        server.answering, server.address = threading.Event(), f"127.0.0.1:{server.server_port}/.git"
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_a_password_is_used_and_kept_and_never_shown(admin, server, watch):
    assert "wants a user and a password" in watch(url=f"http://{server.address}")["repository"]["error"]
    assert "refused the password" in watch(url=f"http://ci:wrong@{server.address}")["repository"]["error"]
    found = watch(url=f"http://ci:{PASSWORD}@{server.address}")
    assert files_in(found["newest"]["digest"]) == {"run": b"one"}
    assert watch(url=found["repository"]["url"], every_s="5m")["repository"]["error"] == ""
    refused = admin.post("/watch", {"name": "tools", "url": f"http://ci:{PASSWORD}@{server.address}", "ref": "-"})
    pages = [admin.get(path) for path in ("/packages/tools", "/watch?name=tools", "/audit")]
    assert not any(PASSWORD in each.text for each in (refused, admin.rest("GET", "/packages"), *pages))


def test_a_server_that_hangs_is_given_up_on(server, watch, monkeypatch):
    monkeypatch.setattr(git, "ASKING_S", 0.3)
    server.answering.clear()
    assert "took too long" in watch(url=f"http://{server.address}")["repository"]["error"]
