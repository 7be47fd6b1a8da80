import io
import os
import tarfile
import zipfile

import pytest

from gridconsole.client import GridError
from tests.packages.conftest import files_in, publish, upload, versions_of
from tests.storage.conftest import sha, tar_of

FILES = {"bin/solve": b"#!/bin/sh\n", "data/é.txt": b"42\n"}


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (path := tmp_path / "solver-1.0" / name).parent.mkdir(parents=True)
        path.write_bytes(data)
    (tmp_path / "solver-1.0/bin/solve").chmod(0o755)
    return tmp_path / "solver-1.0"


def archived(folder, kind, top):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as archive:
            for name in FILES:
                archive.write(folder / name, f"{top}/{name}")
            archive.writestr("__MACOSX/._solver", "added by Finder")
    else:
        with tarfile.open(fileobj=data, mode=f"w:{kind}") as archive:
            archive.add(folder, top)
    return data.getvalue()


@pytest.mark.parametrize("top", [".", "solver-1.0"])
@pytest.mark.parametrize("kind", ["", "gz", "bz2", "xz", "zip"])
def test_the_same_files_are_one_version_however_they_come(alice, client, folder, kind, top):
    first = client.publish("solver", folder)
    assert (first.version, first.files, first.is_new, files_in(first.digest)) == ("1", 2, True, FILES)
    (path := folder.with_name("archive")).write_bytes(archived(folder, kind, top))
    again, by_rest = client.publish("solver", path), publish(alice, files=path.read_bytes())
    assert (again.digest, again.is_new) == (first.digest, False)
    assert (by_rest.status_code, by_rest.json()["digest"]) == (200, first.digest)


def test_a_lone_folder_is_kept_if_asked_or_if_it_holds_the_programs(alice, client, folder):
    assert set(files_in(publish(alice, files={"lib/a": b""}).json()["digest"])) == {"a"}
    assert set(files_in(publish(alice, files={"lib/a": b""}, unwrap=False).json()["digest"])) == {"lib/a"}
    assert set(files_in(publish(alice, files={"bin/a": b""}).json()["digest"])) == {"bin/a"}
    assert "solver-1.0/bin/solve" in files_in(client.publish("whole", folder.parent).digest)


def test_a_folder_leaves_out_what_it_ignores_and_is_sent_once(client, folder):
    (folder / ".git").mkdir()
    (folder / ".gridignore").write_text("*.log\n")
    (folder / "run.log").write_text("noise")
    (folder / "large").write_bytes(os.urandom(200_000))
    news = []
    assert set(files_in(client.publish("solver", folder, tell=news.append).digest)) == {*FILES, ".gridignore", "large"}
    assert news[0] == "Leaving out .git, run.log."
    client.wire.sent = 0
    os.utime(folder / "large", (1, 1))
    assert not client.publish("solver", folder).is_new and client.wire.sent < 1000


def test_a_taken_name_is_refused_before_the_files_are_sent(bob, client, folder):
    publish(bob)
    with pytest.raises(GridError, match="solver is bob's"):
        client.publish("SOLVER", folder)
    assert client.wire.sent < 1000


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (b"just some text", "not a tar archive"),
        (tar_of({"a": b"x" * 5000})[:2000], "damaged"),
        (tar_of({}), "no files"),
        ({"../up": b""}, "../up"),
        ({"out": {"type": tarfile.SYMTYPE, "linkname": "../elsewhere"}}, "leads outside"),
        ({"top/a": b"", "top/out": {"type": tarfile.SYMTYPE, "linkname": ".."}}, "leads outside"),
        ({"pipe": {"type": tarfile.FIFOTYPE}}, "not a file"),
    ],
    ids=["text", "cut short", "empty", "path", "link", "link out of the one folder", "pipe"],
)
def test_a_bad_archive_is_refused_with_its_cause(alice, files, cause):
    refused = publish(alice, files=files)
    assert refused.status_code == 422 and cause in refused.json()["fields"]["digest"]
    assert alice.rest("GET", "/packages").json()["count"] == 0


def test_only_ones_own_upload_can_be_published(alice, bob):
    refused = bob.rest("POST", "/packages/mine/versions", {"digest": upload(alice, tar_of({"a": b"secret"}))})
    assert "has not been uploaded by you" in refused.json()["detail"]


@pytest.mark.parametrize(("name", "version"), [("a b", "1"), ("-x", "1"), ("a@1", "1"), ("a", "1/2"), ("a", "")])
def test_names_and_labels_are_plain(alice, name, version):
    assert publish(alice, name, version=version).status_code == 422


def test_a_label_never_means_other_files(alice):
    labels = [publish(alice, files={"run": data}).json()["version"] for data in (b"one", b"two")]
    assert labels == ["1", "2"] and publish(alice, files={"run": b"three"}, version="3.0rc1").status_code == 201
    assert "already solver@2" in publish(alice, files={"run": b"two"}, version="2.0").json()["detail"]
    assert alice.rest("DELETE", "/packages/solver/versions/1").status_code == 204
    assert publish(alice, files={"run": b"other"}, version="1").status_code == 409
    assert publish(alice, files={"run": b"one"}).json()["version"] == "1"


def test_publishing_old_files_again_goes_back_to_them(alice):
    for data in (b"good", b"broken", b"good"):
        publish(alice, files={"run": data})
    assert versions_of(alice, alice.submit(packages=["solver"])) == ["solver@1"]


def test_a_job_keeps_its_version_which_cannot_be_removed_under_it(alice, bench):
    publish(alice)
    job_id = alice.submit(packages=["Solver"])
    publish(alice, files={"run": b"two"})
    assert versions_of(alice, job_id) == ["solver@1"]
    assert versions_of(alice, alice.submit(packages=["solver"])) == ["solver@2"]
    assert [each["version"] for each in alice.rest("GET", "/packages/solver/jobs").json()["items"]] == ["2", "1"]
    assert f"1 unfinished job ({job_id})" in alice.rest("DELETE", "/packages/solver/versions/1").json()["detail"]
    assert "newest" in alice.rest("DELETE", "/packages/solver/versions/2").json()["detail"]
    assert alice.rest("DELETE", "/packages/solver").status_code == 409

    bench.node()
    bench.run_to_the_end()
    assert alice.rest("DELETE", "/packages/solver/versions/1").status_code == 204


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        (["solvr"], "did you mean solver?"),
        (["solver@9"], "no version '9' (the latest are 3, 2)"),
        (["solver@1"], "has been removed"),
        (["solver@2", "solver"], "only one version"),
    ],
)
def test_a_job_is_told_what_there_is(alice, wanted, cause):
    for data in (b"one", b"two", b"three"):
        publish(alice, files={"run": data})
    alice.rest("DELETE", "/packages/solver/versions/1")
    assert cause in alice.rest("POST", "/jobs", {"command": ["run"], "packages": wanted}).json()["fields"]["packages"]


def test_versions_take_room_until_they_are_removed(client, connect, admin, folder):
    connect(admin).set_quota("alice", 1)

    def publish_another():
        (folder / "large").write_bytes(os.urandom(400_000))
        return client.publish("solver", folder)

    first, second = publish_another(), publish_another()
    assert client.storage().used == first.size + second.size
    with pytest.raises(GridError, match="no room"):
        publish_another()
    client.remove_package_version("solver", "1")
    assert publish_another().version == "3"
    client.remove_package("solver")
    assert client.storage().used == 0


def test_the_form_charges_for_the_version_and_not_for_its_archive_too(alice, client, folder):
    data = archived(folder, "zip", "solver-1.0")
    path = f"/publish/{sha(data)}?name=solver&size={len(data)}&offset=0"
    assert alice.post(path, data, content_type="application/octet-stream").json() == {"stored": len(data)}
    assert "Published solver@1." in alice.post("/publish", {"name": "solver", "digest": sha(data)}, follow=True).text
    assert client.storage().used == client.package("solver").newest.size


def test_a_job_cannot_have_two_packages_that_share_a_variable(alice):
    for name in ("a-b", "a_b"):
        publish(alice, name)
    refused = alice.rest("POST", "/jobs", {"command": ["run"], "packages": ["a-b", "a_b"]})
    assert "a-b and a_b cannot both be GRID_PACKAGE_A_B" in refused.json()["fields"]["packages"]
