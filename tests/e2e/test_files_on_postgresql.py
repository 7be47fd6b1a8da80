"""Storage leans on row locks and deferred constraints, which SQLite cannot show."""

import contextlib
import os
import subprocess
import sys

from tests.e2e.test_up import ROOT, outside_services  # noqa: F401
from tests.rig import Console

POOL = 4


def test_the_storage_tests_pass_there_too(outside_services):  # noqa: F811
    env = os.environ | {"GRIDCONSOLE_TESTS_DATABASE_URL": outside_services["GRIDCONSOLE_DATABASE_URL"]}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/storage"]
    result = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout


def test_slow_downloads_leave_the_database_connections_to_others(outside_services):  # noqa: F811
    with Console(env=outside_services | {"GRIDCONSOLE_DATABASE_POOL": str(POOL)}) as console:
        client = console.admin
        job = client.wait(client.submit(script="head -c 40000000 /dev/zero > x", outputs=["x"]).id, 60)
        with console.http() as http, contextlib.ExitStack() as unread:
            for _ in range(2 * POOL):
                answer = unread.enter_context(http.stream("GET", f"/api/v1/jobs/{job.id}/results.tar"))
                assert answer.status_code == 200
            assert client.storage().results > 40_000_000
