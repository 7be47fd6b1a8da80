"""What the agent itself, which may be root, does with archives and with what a runner leaves for it."""

import asyncio
import errno
import hashlib
import io
import os
import stat
import subprocess
import sys
import tarfile

import pytest

from gridagent.attempt import Attempt
from gridagent.bundle import Bundle
from gridagent.files.cache import Cache, Need
from gridagent.files.download import CannotFetch
from gridagent.files.outbox import Outbox
from gridagent.files.shelves import Key, Shelves
from gridagent.journal import Ended
from gridagent.platforms import host
from gridconsole.protocol import Outcome


@pytest.fixture
def shelves(tmp_path):
    shelves = Shelves(tmp_path / "cache")
    shelves.prepare()
    return shelves


def member(name, kind=tarfile.REGTYPE, target="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode, info.uid = kind, target, mode, 4242
    return info


def shelve(shelves, *members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for each in members:
            tar.addfile(each)
    key = Key("packages", hashlib.sha256(file.getvalue()).hexdigest())
    shelves.part(key).write_bytes(file.getvalue())
    shelves.label(key, label := shelves.shelve(key))
    return key, label


@pytest.mark.parametrize(
    "members",
    [
        [member("../../../outside")],
        [member("door", tarfile.SYMTYPE, "../../.."), member("door/outside")],
        [member("link", tarfile.SYMTYPE, "../../../outside")],
        [member("link", tarfile.LNKTYPE, "../../../outside")],
        [member("a/up", tarfile.SYMTYPE, ".."), member("link", tarfile.SYMTYPE, "a/up/../../../outside")],
        [member("device", tarfile.CHRTYPE)],
    ],
)
def test_a_package_that_reaches_outside_is_refused_and_leaves_nothing(shelves, tmp_path, members):
    (outside := tmp_path / "outside").write_text("untouched")
    before = outside.stat()
    with pytest.raises(CannotFetch):
        shelve(shelves, member("harmless"), *members)
    assert outside.stat() == before
    assert not [*shelves.packages.iterdir(), *shelves.parts.iterdir()]


def test_a_package_is_read_only_and_keeps_no_owner_nor_setuid_bit(shelves):
    key, _ = shelve(shelves, member("bin/tool", mode=0o6777), member("data", mode=0o600))
    found = {each.name: each.stat() for each in shelves.path(key).rglob("*")}
    modes = {name: stat.S_IMODE(each.st_mode) for name, each in found.items()}
    assert modes == {"bin": 0o555, "tool": 0o555, "data": 0o444}
    assert {each.st_uid for each in found.values()} == {os.geteuid()}


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "extra").touch(),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "data").chmod(0o666),
        lambda folder: (folder / "link").unlink() or (folder / "link").symlink_to("other"),
    ],
)
def test_any_change_to_a_package_shows(shelves, change):
    key, label = shelve(shelves, member("data"), member("link", tarfile.SYMTYPE, "data"))
    assert shelves.is_intact(key, label)
    shelves.path(key).chmod(0o755)
    change(shelves.path(key))
    assert not shelves.is_intact(key, label)


def test_what_a_crash_left_half_made_is_cleared_away(shelves):
    key, label = shelve(shelves, member("data"))
    (shelves.packages / "spare-0" / "half").mkdir(parents=True)
    shelves.path(unlabelled := Key("files", "0" * 64)).touch()
    assert shelves.load() == {key: label}
    assert list(shelves.packages.iterdir()) == [shelves.path(key)] and not shelves.path(unlabelled).exists()


def test_a_package_whose_label_could_not_be_written_can_be_shelved_again(shelves, monkeypatch):
    def fail(key, label):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shelves, "label", fail)
        shelve(shelves, member("data"))
    assert shelves.is_intact(*shelve(shelves, member("data")))


def test_scratch_is_removed_however_deep_and_read_only_and_no_link_is_followed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (outside := tmp_path / "outside").mkdir(0o750)
    (outside / "kept").touch()
    before, here = outside.stat(), os.open(scratch, os.O_RDONLY)
    for _ in range(sys.getrecursionlimit() + 100):
        os.symlink(outside, "link", dir_fd=here)
        os.mkdir("inner", dir_fd=here)
        os.fchmod(here, 0o500)
        here, outer = os.open("inner", os.O_RDONLY, dir_fd=here), here
        os.close(outer)
    os.close(here)
    try:
        host.remove_tree(str(scratch))
        assert not scratch.exists() and outside.stat() == before and (outside / "kept").exists()
    finally:
        subprocess.run(["rm", "-rf", scratch], check=False)  # It would be too deep for pytest.


class SmallDisk:
    """A downloader for a disk that holds 30 bytes."""

    def fetch(self, digest, size, part, abandoned):
        if sum(each.stat().st_size for each in (part.parent.parent / "files").iterdir()) + size > 30:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        part.write_bytes(bytes(size))


def test_a_disk_that_fills_before_the_cache_does_is_given_room(tmp_path):
    used, old, recent, new = (Need(Key("files", name), 10, name) for name in ("used", "old", "recent", "new"))
    cache = Cache(tmp_path / "cache", 1000, SmallDisk(), lambda: {used.key}, lambda: None)
    for need in (used, old, recent, new):
        asyncio.run(cache.get(need))
    assert sorted(os.listdir(tmp_path / "cache/files")) == ["new", "recent", "used"]
    with pytest.raises(OSError, match="No space"):
        asyncio.run(cache.get(Need(Key("files", "huge"), 25, "huge")))
    assert cache.has(used)


def test_a_flood_of_tiny_files_is_bounded_and_spares_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr("gridagent.files.cache.MOST_ENTRIES", 10)
    large, used = Need(Key("files", "large"), 20, "large"), Need(Key("files", "used"), 0, "used")
    tiny = [Need(Key("files", f"tiny{number}"), 0, "tiny") for number in range(9)]
    cache = Cache(tmp_path / "cache", 1000, SmallDisk(), lambda: {used.key}, lambda: None)
    for need in (large, used, *tiny):
        asyncio.run(cache.get(need))
    assert [need for need in (large, used, *tiny) if not cache.has(need)] == tiny[:2]


def test_a_link_put_in_the_place_of_the_cache_is_not_followed(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / "cache").symlink_to(elsewhere)
    with pytest.raises(PermissionError, match="belongs to someone else"):
        Shelves(tmp_path / "cache").prepare()
    assert not list(elsewhere.iterdir())


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, path: os.mkfifo(path)])
def test_only_a_plain_file_of_the_jobs_own_is_uploaded(tmp_path, plant):
    (secret := tmp_path / "credential").write_text("the agent's")
    (folder := tmp_path / "out").mkdir()
    if os.geteuid() == 0:
        os.chown(folder, 4242, -1)
    elif plant is os.link:
        pytest.skip("only root can run jobs under other accounts")
    plant(secret, folder / Bundle(1, "outputs", 0, "0" * 64).name)
    attempt = Attempt(1, ended=Ended(1, 0, Outcome.COMPLETED))

    async def settle():
        settled = asyncio.Event()
        Outbox(str(folder), None, {1: attempt}, settled.set).look()
        await asyncio.wait_for(settled.wait(), 30)

    asyncio.run(settle())
    outcome, reason, _ = attempt.verdict(attempt.ended)
    assert outcome is Outcome.FAILED and reason.startswith("Its outputs were not stored")


def test_a_node_whose_jobs_have_no_files_loads_nothing_for_them():
    program = "import sys, gridagent.node, gridagent.runner.entry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "gridagent.runner.loop" in loaded and not {"tarfile", "gridagent.runner.staging"}.intersection(loaded)
