"""Databases that are migrated once and then copied, since migrating is half of what starting a console costs."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import django
import psycopg
from filelock import FileLock

ROOT = Path(__file__).parent.parent
_KEPT = Path(sys.prefix) / "migrated"


def ask_postgresql(url: str, statement: str) -> bool:
    """Whether it found any row."""
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement.encode()).rowcount > 0


def beside(server: str, database: str) -> str:
    return f"{server.rpartition('/')[0]}/{database}"


@functools.cache
def _name() -> str:
    sources = [ROOT / "requirements.txt", *sorted(ROOT.glob("gridconsole/*/migrations/*.py"))]
    digest = hashlib.sha256(b"".join([django.__version__.encode(), *map(Path.read_bytes, sources)]))
    return f"schema_{digest.hexdigest()[:16]}"


def _lock() -> FileLock:
    _KEPT.mkdir(exist_ok=True)
    return FileLock(_KEPT / "lock")


def _migrate(folder: str, url: str) -> None:
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GRID", "DJANGO_"))}
    env |= {"GRIDCONSOLE_DATA_DIR": folder, "GRIDCONSOLE_DATABASE_URL": url}
    subprocess.run([sys.executable, ROOT / "manage.py", "migrate", "--skip-checks", "-v0"], env=env, check=True)


def copy_sqlite(target: Path) -> None:
    kept = _KEPT / _name()
    with _lock(), tempfile.TemporaryDirectory(dir=_KEPT) as folder:
        if not kept.exists():
            _migrate(folder, "")
            Path(folder, "db.sqlite3").rename(kept)
    target.parent.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(kept, target)


def copy_postgresql(server: str, target: str) -> None:
    with _lock(), tempfile.TemporaryDirectory() as folder:
        if not ask_postgresql(server, f"SELECT FROM pg_database WHERE datname = '{_name()}'"):
            ask_postgresql(server, "DROP DATABASE IF EXISTS schema_draft")
            ask_postgresql(server, "CREATE DATABASE schema_draft")
            _migrate(folder, beside(server, "schema_draft"))
            ask_postgresql(server, f"ALTER DATABASE schema_draft RENAME TO {_name()}")
    ask_postgresql(server, f"DROP DATABASE {target}")
    ask_postgresql(server, f"CREATE DATABASE {target} TEMPLATE {_name()}")
