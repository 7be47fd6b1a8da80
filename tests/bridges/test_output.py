"""Reading a job's output on the front end."""

import os
from types import SimpleNamespace

import pytest

from gridagent.bridges import output, programs
from gridagent.bridges.adapter import quoted_path
from gridconsole import bridge_protocol as wire

NAME = os.fsdecode(b"-a|b\n$(x) %41 \xff")


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "account_named", lambda name: None)
    adapter = SimpleNamespace(check_readable=lambda source: None)

    def read(name, start=0, length=4):
        return output.read(adapter, wire.Read("t", "queue", "ali", quoted_path(str(tmp_path / name)), start, length))

    return read


@pytest.mark.parametrize(("start", "data"), [(0, b"01\n3"), (8, b"89"), (-1, b"6789"), (20, b"")])
def test_any_part_of_a_file_is_read_whatever_its_name(read, tmp_path, start, data):
    (tmp_path / NAME).write_bytes(b"01\n3456789")
    assert read(NAME, start) == wire.Piece("t", 10, data)


def test_a_pipe_is_not_opened_and_a_missing_file_is_only_absent(read, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a plain file" in read("pipe").problem
    assert (read("pipe").is_absent, read(NAME).is_absent) == (False, True)
