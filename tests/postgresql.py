"""A throwaway PostgreSQL. As a program, it runs pytest with every console, and Django itself, on one."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tests.rig import DATABASE_SERVER, until

SEARCHED = os.pathsep.join([os.environ["PATH"], *glob("/usr/lib/postgresql/*/bin")])
_NOBODY = 65534


@contextlib.contextmanager
def server() -> Iterator[str]:
    """Gives its URL. It has a socket and no port."""
    if not (initdb := shutil.which("initdb", path=SEARCHED)):
        raise SystemExit("PostgreSQL is not installed.")
    programs = Path(initdb).resolve().parent
    with tempfile.TemporaryDirectory(prefix="gridconsole-pg-") as folder:
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            os.chown(folder, _NOBODY, _NOBODY)
            options |= {"user": _NOBODY, "group": _NOBODY}
        make = [programs / "initdb", "-D", "pg", "-U", "grid", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(make, check=True, **options)
        serve = [programs / "postgres", "-D", "pg", "-k", folder, "--listen_addresses=", "--max_connections=400"]
        with subprocess.Popen(serve, **options) as postgres:
            try:
                until(lambda: subprocess.run([programs / "pg_isready", "-h", folder], **options).returncode == 0)
                yield f"postgres://grid@{quote(folder, safe='')}/postgres"
            finally:
                postgres.terminate()


if __name__ == "__main__":
    with server() as url:
        sys.exit(
            subprocess.call([sys.executable, "-m", "pytest", *sys.argv[1:]], env=os.environ | {DATABASE_SERVER: url})
        )
