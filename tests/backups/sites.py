"""Data folders and databases that no console is running in, and the commands that work on them."""

import contextlib
import errno
import gzip
import os
import sqlite3
import tarfile
from collections import defaultdict
from pathlib import Path

import msgspec

from gridconsole.launcher.backups import archive
from tests.backups.stored_consoles import FOLDER, KEEP_EVERYTHING
from tests.rig import ON_SQLITE, Console, until

STORED = sorted(each.name for each in FOLDER.iterdir())
FIRST_BACKUP = FOLDER / "0.1.0" / "backup.tar.xz"
MANAGE = Path(__file__).parents[2] / "manage.py"


@contextlib.contextmanager
def site(env=None):
    """A console that has not been started. However old its data, none of it expires."""
    with contextlib.closing(
        Console("--no-agent", env={**ON_SQLITE, **KEEP_EVERYTHING, "GRIDCONSOLE_NODE_LOST_S": "3600", **(env or {})})
    ) as console:
        yield console


def command(console, *words, **options):
    """What it printed, given that it succeeded."""
    done = console.run("gridconsole", *map(str, words), **options)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def refusal(console, *words, **options):
    done = console.run("gridconsole", *map(str, words), **options)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def unpack(name, console):
    console.data.mkdir(mode=0o700)
    with tarfile.open(FOLDER / name / "data.tar.xz") as tar:
        tar.extractall(console.data, filter="data")


def row_counts(console):
    with contextlib.closing(sqlite3.connect(console.data / "db.sqlite3")) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {name: database.execute(f'SELECT COUNT(*) FROM "{name}"').fetchone()[0] for name in tables}


def stored_files(console):
    files = console.data / "files"
    return {str(path.relative_to(files)): path.read_bytes() for path in files.rglob("*") if path.is_file()}


def rows_in(backup):
    """By model, each row as a dict."""
    found = defaultdict(list)
    for member in (each for each in archive.members(backup) if each.part is archive.Part.ROWS):
        columns, rows = msgspec.msgpack.decode(gzip.decompress(member.content.read()))
        found[member.name.partition("/")[0]] += [dict(zip(columns, row, strict=True)) for row in rows]
    return found


def rewritten(backup, target, *, more=(), **changes):
    """A sound backup, with more members after its own, or other contents."""
    with target.open("wb") as file:
        writer = archive.Writer(file)
        for member in archive.members(backup):
            writer.add(*member)
        for member in more:
            writer.add(*member)
        writer.finish(msgspec.structs.replace(archive.check(backup), **changes))
    return target


def await_reader(pipe):
    """The writing end of a named pipe, once a process is reading it. That process waits until the end is closed."""

    def opened():
        try:
            return [os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)]
        except OSError as error:
            assert error.errno == errno.ENXIO
            return None

    [descriptor] = until(opened)
    os.set_blocking(descriptor, True)
    return open(descriptor, "wb")
