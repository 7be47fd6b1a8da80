import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.formats import archives
from gridconsole.formats.archives import ArchiveError, Limits
from tests.storage.conftest import tar_of


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


def packed(folder):
    archives.pack_folder(folder, archive := io.BytesIO())
    return archive.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_folder_packs_to_the_same_bytes_after_a_round_trip(tmp_path, compress):
    (source := tmp_path / "source/bin/empty").mkdir(parents=True)
    (source.parent / "rün").write_text("#!/bin/sh")
    (source.parent / "rün").chmod(0o4750)
    (source.parent / "up").symlink_to("../bin/rün")
    archive = packed(tmp_path / "source")
    archives.unpack(io.BytesIO(compress(archive)), tmp_path / "copy")
    assert (tmp_path / "copy/bin/up").stat().st_mode & 0o4100 == 0o100
    os.utime(tmp_path / "copy/bin/rün", (5, 5))
    assert packed(tmp_path / "copy") == archive


@pytest.mark.parametrize(
    "members",
    [
        {"../outside/file": b"new"},
        {"/nonexistent/file": b"new"},
        {"x": link("../outside")},
        {"here": link("."), "x": link("here/..")},
        {"a/b": {"type": tarfile.DIRTYPE}, "short": link("a/b"), "short/x": link("../..")},
        {"x": link("../outside/file", tarfile.LNKTYPE)},
        {"x": link("hard", tarfile.LNKTYPE)},
        {"x": link("door/file")},
        {"door/file": b"new"},
        {"x": {"type": tarfile.FIFOTYPE}},
    ],
    ids=str,
)
def test_nothing_reaches_outside(tmp_path, members):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir(), outside.mkdir(), (outside / "file").write_bytes(b"old")
    (inside / "door").symlink_to(outside)
    (inside / "soft").symlink_to(outside / "file")
    os.link(outside / "file", inside / "hard")
    with pytest.raises(ArchiveError):
        archives.unpack(io.BytesIO(tar_of(members)), inside)
    assert not os.path.lexists(inside / "x")
    archives.unpack(io.BytesIO(tar_of({"soft": b"new", "hard": b"new"})), inside)
    assert [path.read_bytes() for path in outside.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (tar_of(dict.fromkeys("abcd", b"")), "more than 3 files"),
        (gzip.compress(tar_of({"a": bytes(5000)})), "more than 4 KiB"),
        (tar_of({"a": {"pax_headers": {"comment": "x" * 100_000}}}), "header is longer"),
        (tar_of({"a": b"1", "b": b"2"})[:1100], "damaged"),
        (b"PK\3\4" + bytes(600), "zip archive"),
        (b"", "not a tar archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(archive, cause):
    with pytest.raises(ArchiveError, match=cause):
        list(archives.members(io.BytesIO(archive), Limits(3, 4096)))


@settings(max_examples=60)
@given(st.sampled_from([gzip, bz2, lzma]), st.integers(0, 60), st.integers(1, 255))
def test_damage_is_refused_or_harmless(codec, position, flip):
    archive = bytearray(codec.compress(tar_of({"a": b"1" * 700, "b": b"2"})))
    archive[position] ^= flip
    try:
        assert [member.name for member in archives.members(io.BytesIO(archive))] == ["a", "b"]
    except ArchiveError as error:
        assert "damaged" in str(error)


def test_nothing_is_imported_late(tmp_path):
    (tmp_path / "é").write_text("x")
    code = """if True:
        import gzip, io, sys
        from gridconsole.formats import archives
        before = set(sys.modules)
        archives.pack_folder(".", archive := io.BytesIO())
        archives.unpack(io.BytesIO(gzip.compress(archive.getvalue())), "copy")
        print(set(sys.modules) - before)"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"
