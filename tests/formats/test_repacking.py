import gzip
import io
import stat
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.formats import archives, repacking
from gridconsole.formats.archives import ArchiveError, Limits
from tests.storage.conftest import files_in, tar_of

LINK = stat.S_IFLNK | 0o777
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]


def zip_of(members, mode=0o644, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as target:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            target.writestr(entry, content, method)
    return archive.getvalue()


def repacked(archive, limits=archives.LIMITS):
    repacking.repack(io.BytesIO(archive), target := io.BytesIO(), limits)
    return target.getvalue()


def test_the_same_files_give_the_same_tar_however_they_were_archived():
    members = {"src/é.py": b"code", "README": b"words"}
    others = [
        gzip.compress(tar_of({"./README": b"words", "src//é.py": b"code"})),
        zip_of(members | {"__MACOSX/._README": b"fork"}),
        zip_of({"src\\": b"", "src\\é.py": b"code", "README": b"words"}, mode=0),
    ]
    plain = repacked(tar_of(members))
    assert {repacked(each) for each in others} == {plain}
    assert files_in(plain) == members
    assert repacking.is_packed(io.BytesIO(plain)) and not repacking.is_packed(io.BytesIO(tar_of(members)))


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (zip_of({"../x": b""}), "leads outside"),
        (zip_of({"..\\x": b""}), "leads outside"),
        (zip_of({"/nonexistent/x": b""}), "leads outside"),
        (zip_of({"x": b"../y"}, LINK), "leads outside"),
        (zip_of({"x": b".", "x/y": b".."}, LINK), "goes through"),
        (zip_of({"x": bytes(5000)}), "4 KiB"),
        (zip_of(dict.fromkeys("abcd", b"")), "more than 3 files"),
        (zip_of({"x": b"1"})[:-30], "damaged zip"),
        (zip_of({"x": b"1"}, method=zipfile.ZIP_BZIP2), "another method than Deflate"),
        (zip_of({"x" * 300: b""}), "name too long"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(archive, cause):
    with pytest.raises(ArchiveError, match=cause):
        repacked(archive, Limits(3, 4096))


@settings(max_examples=150)
@given(st.sampled_from(METHODS), st.integers(0, 10_000), st.integers(1, 255))
def test_a_damaged_zip_is_refused_or_keeps_its_bytes(method, position, flip):
    archive = bytearray(zip_of({"a": b"1" * 50}, method=method))
    archive[position % len(archive)] ^= flip
    try:
        tar = repacked(archive)
    except ArchiveError:
        return
    assert files_in(tar) == {"a": b"1" * 50}
