"""PostgreSQL's connections are few, which SQLite cannot show."""

import contextlib

from tests.e2e.test_up import outside_services  # noqa: F401
from tests.rig import Console

POOL = 4


def test_slow_downloads_leave_the_database_connections_to_others(outside_services):  # noqa: F811
    with Console(env=outside_services | {"GRIDCONSOLE_DATABASE_POOL": str(POOL)}) as console:
        client = console.admin
        job = client.wait(client.submit(script="head -c 40000000 /dev/zero > x", outputs=["x"]).id, 60)
        with console.http() as http, contextlib.ExitStack() as unread:
            for _ in range(2 * POOL):
                answer = unread.enter_context(http.stream("GET", f"/api/v1/jobs/{job.id}/results.tar"))
                assert answer.status_code == 200
            assert client.storage().results > 40_000_000


def test_a_control_leads_more_pools_than_a_web_may_have_connections(outside_services):  # noqa: F811
    with Console("--no-agent", env=outside_services | {"GRIDCONSOLE_DATABASE_POOL": str(POOL)}) as console:
        client = console.admin
        pools = [client.add_pool(f"p{number}").name for number in range(POOL + 2)]
        jobs = [client.submit(["true"], pool=pool).id for pool in pools]
        for job_id in jobs:
            client.cancel(job_id)
        assert {client.wait(job_id, 60).state for job_id in jobs} == {"cancelled"}
        assert "couldn't get a connection" not in console.logs
