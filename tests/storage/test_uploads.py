import errno
import io
import random

import httpx
import pytest
from django.core.files.storage import default_storage

from gridconsole.client import GridError, Unreachable, transfers
from gridconsole.formats import archives
from gridconsole.storage import uploads
from gridconsole.storage.models import Blob, Upload
from gridconsole.storage.reading import open_blob
from gridconsole.storage.services import store
from tests.storage.conftest import sha

DATA = random.Random(1).randbytes(300_000)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(transfers, "PIECE_BYTES", 100_000)


def stored(digest):
    return open_blob(Blob.objects.get(digest=digest))


def put(person, data, *, digest=None, **query):
    path = "&".join(f"{name}={value}" for name, value in query.items())
    return person.rest("PUT", f"/uploads/{digest or sha(DATA)}?{path}", data)


@pytest.mark.parametrize("data", [DATA, b""], ids=["pieces", "empty"])
def test_a_file_is_sent_once(client, data):
    assert client.upload(io.BytesIO(data)) == client.upload(io.BytesIO(data)) == (sha(data), len(data))
    assert client.wire.sent == len(data)
    assert stored(sha(data)).read() == data


def test_an_upload_goes_on_after_a_break_in_another_process(client, monkeypatch):
    def lose_answers(request, response):
        if client.wire.sent > 100_000:
            raise httpx.ReadError("cut")
        return response

    client.wire.tamper = lose_answers
    with pytest.raises(Unreachable):
        client.upload(io.BytesIO(DATA))
    assert not Blob.objects.exists()
    uploads._hashes.clear()
    monkeypatch.setattr(uploads, "_VERIFIED_AT_ONCE", 1)
    client.wire.__init__()
    said = []
    client.upload(io.BytesIO(DATA), name="data", tell=said.append)
    assert client.wire.sent == 100_001  # The last byte goes again while the console catches up with hashing.
    assert said == ["Sending the last 98 KiB of data (293 KiB)."]
    assert stored(sha(DATA)).read() == DATA


def test_a_digest_alone_gives_nothing(client, connect, bob):
    digest = client.upload(io.BytesIO(DATA)).digest
    job = {"command": ["true"], "inputs": [{"digest": digest, "path": "x"}]}
    assert "has not been uploaded by you" in bob.rest("POST", "/jobs", job).json()["detail"]
    assert put(bob, b"", size=len(DATA)).json() == {"stored": 0}
    assert "is not the SHA-256" in put(bob, bytes(len(DATA)), size=len(DATA)).json()["detail"]
    assert not Upload.objects.exists()
    connect(bob).upload(io.BytesIO(DATA))
    assert bob.rest("POST", "/jobs", job).status_code == 201
    assert stored(digest).read() == DATA


@pytest.mark.parametrize(
    ("query", "field"),
    [({}, "size"), ({"size": -1}, "size"), ({"size": 2}, "size"), ({"size": 9, "offset": "x"}, "offset")],
)
def test_a_bad_position_is_refused(alice, query, field):
    assert list(put(alice, b"abc", **query).json()["fields"]) == [field]


def test_past_the_quota_nothing_is_sent(client, alice, settings):
    settings.STORAGE_QUOTA_MB = 1
    store(alice.user, io.BytesIO(bytes(900_000)))
    with pytest.raises(GridError, match=r"has used 879 KiB of a storage quota of 1 MiB\. Delete files") as refusal:
        client.upload(io.BytesIO(DATA))
    assert (refusal.value.status, client.wire.sent) == (413, 0)
    client.upload(io.BytesIO(bytes(900_000)))


def test_an_unfinished_upload_holds_its_room_until_it_is_deleted(client, alice, settings):
    settings.STORAGE_QUOTA_MB = 1
    put(alice, b"ab", digest=sha(b"other"), size=1_000_000)
    with pytest.raises(GridError, match="no room for 293 KiB more"):
        client.upload(io.BytesIO(DATA))
    client.delete_upload(sha(b"other"))
    client.upload(io.BytesIO(DATA))


def test_a_full_disk_is_named_and_loses_nothing(client, monkeypatch):
    def save(path, content, really=default_storage.save):
        if client.wire.sent:
            raise OSError(errno.ENOSPC, "No space left on device")
        return really(path, content)

    with monkeypatch.context() as patches:
        patches.setattr(default_storage, "save", save)
        with pytest.raises(Unreachable, match="The console's disk is full"):
            client.upload(io.BytesIO(DATA))
    client.wire.sent = 0
    client.upload(io.BytesIO(DATA))
    assert (client.wire.sent, stored(sha(DATA)).read()) == (200_000, DATA)


def test_a_file_that_changes_on_its_way_is_refused(client):
    file = io.BytesIO(DATA)

    def overwrite(request, response):
        file.getbuffer()[-4:] = b"edit"
        return response

    client.wire.tamper = overwrite
    with pytest.raises(GridError, match="Was the file changed meanwhile"):
        client.upload(file)
    assert client.storage().used == 0


@pytest.fixture
def project(tmp_path):
    for name in ("run.sh", "src/a.py", ".git/HEAD", "env/pyvenv.cfg", "logs/1.txt", "a.tmp", "keep.tmp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / ".gridignore").write_text("logs/\n*.tmp\n!keep.tmp\n")
    return tmp_path


def names_in(item):
    return [member.name for member in archives.members(stored(item["digest"]))]


def test_editing_a_script_does_not_resend_the_data_beside_it(client, project):
    (project / "src/big.bin").write_bytes(DATA * 5)
    (project / "away").symlink_to("/etc")
    said = []
    rest, big = client.stage(project, ".", tell=said.append)
    assert big == {"digest": sha(DATA * 5), "path": "src/big.bin"}
    assert names_in(rest) == [".gridignore", "keep.tmp", "run.sh", "src", "src/a.py"]
    assert said[0].endswith("5 files, 1 MiB, leaving out .git, a.tmp, env, logs.")
    assert said[1].startswith("Left out: 'away' is a link")
    (project / "run.sh").write_text("edited")
    client.wire.sent = 0
    assert client.stage(project, ".")[1] == big
    assert 0 < client.wire.sent < 20_000


@pytest.mark.parametrize("text", ["\ufefflogs/\r\n*.tmp\r\n", "\n\n\tlogs/ \n  *.tmp", "logs/\r*.tmp\r"])
def test_an_ignore_file_is_read_however_it_was_saved(client, project, text):
    (project / ".gridignore").write_bytes(text.encode())
    (project / "src/.grid-0123.part").touch()
    assert names_in(client.stage(project)[0]) == [".gridignore", "run.sh", "src", "src/a.py"]


def test_what_cannot_be_sent_is_named(client, project):
    (project / ".gridignore").write_text("logs/", encoding="utf-16")
    with pytest.raises(GridError, match="not UTF-8"):
        client.stage(project)
    with pytest.raises(GridError, match="absent: No such file"):
        client.stage(project / "absent")
