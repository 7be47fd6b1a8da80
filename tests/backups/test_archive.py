import io
import lzma
import tarfile
import tracemalloc
from datetime import UTC, datetime

import pytest
from click import ClickException

from gridconsole.launcher.backups import archive
from gridconsole.launcher.backups.archive import Contents, Part

CONTENTS = Contents("1", datetime(2030, 1, 1, tzinfo=UTC), [("jobs", "0001_initial")], 0, 2)
FILES = {"a/short": b"first", f"a/{'long' * 50}": bytes(range(256)) * 4}


def write(path, files):
    with path.open("wb") as file:
        writer = archive.Writer(file)
        for name, content in files:
            writer.add(Part.FILES, name, content)
        writer.finish(CONTENTS)
    return path


@pytest.fixture
def backup(tmp_path):
    return write(tmp_path / "backup", ((name, io.BytesIO(data)) for name, data in FILES.items()))


def files_in(path):
    return {member.name: member.content.read() for member in archive.members(path)}


@pytest.mark.parametrize("pack", [bytes, lzma.compress])
def test_it_gives_back_what_it_was_given(backup, pack):
    backup.write_bytes(pack(backup.read_bytes()))
    assert archive.check(backup) == CONTENTS and files_in(backup) == FILES


@pytest.mark.parametrize("pack", [bytes, lzma.compress])
def test_wherever_it_is_cut_short_it_is_refused(backup, pack):
    whole = pack(backup.read_bytes())
    needed = len(whole.rstrip(b"\0")) if pack is bytes else len(whole) - 100  # The rest is padding.
    for length in range(0, needed, 61):
        backup.write_bytes(whole[:length])
        with pytest.raises(ClickException, match=r"cut short|not a backup"):
            archive.check(backup)


def test_no_changed_byte_changes_what_is_restored(backup):
    whole, refused = backup.read_bytes(), 0
    for position in range(0, len(whole), 17):
        backup.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert archive.check(backup) == CONTENTS and files_in(backup) == FILES
        except ClickException:
            refused += 1
    assert refused > 200


def test_another_tar_archive_is_not_a_backup(tmp_path):
    with tarfile.open(path := tmp_path / "other.tar", "w") as tar:
        tar.add(__file__, "files/a")
    with pytest.raises(ClickException, match="not a backup"):
        archive.check(path)


@pytest.mark.parametrize("name", ["../outside", "/absolute", "two\nlines"])
def test_a_name_that_could_lead_out_of_the_console_is_refused(tmp_path, name):
    with pytest.raises(ClickException, match="damaged"):
        archive.check(write(tmp_path / "backup", [(name, io.BytesIO())]))


def test_a_later_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT", archive.FORMAT + 1)
        path = write(tmp_path / "backup", [])
    with pytest.raises(ClickException, match=r"newer gridconsole.*Upgrade"):
        archive.check(path)


def peak_memory_of_a_round_trip(path, files):
    tracemalloc.start()
    try:
        archive.check(write(path, files))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_follows_neither_the_number_of_files_nor_their_size(tmp_path):
    def many(count):
        return peak_memory_of_a_round_trip(tmp_path / "many", ((str(n), io.BytesIO()) for n in range(count)))

    assert many(2000) < many(10) + 200_000
    with (tmp_path / "large").open("w+b") as large:
        large.truncate(64 * 1024**2)
        assert peak_memory_of_a_round_trip(tmp_path / "backup", [("large", large)]) < 16 * 1024**2
