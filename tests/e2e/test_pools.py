"""Queue limits and moves between pools, on a real console with each database."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridconsole.client import Client, GridError
from tests.e2e.test_up import outside_services  # noqa: F401
from tests.rig import ON_SQLITE, Console, until

RIVALS = 8


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request):
    env = request.getfixturevalue("outside_services") if request.param == "postgresql" else ON_SQLITE
    with Console("--no-agent", env=env) as console:
        console.admin.add_pool("spare")
        yield console
        assert "Traceback" not in console.logs


def test_of_submissions_that_race_only_as_many_as_the_queue_holds_are_accepted(site):
    site.admin.change_policy("default", queues=[{"name": "few", "max_queued_per_user": 3}])
    gate = threading.Barrier(RIVALS)

    def submit(_):
        with Client(site.url, site.admin.login.token) as client:
            client.me()
            gate.wait()
            try:
                return client.submit(["true"]).queue
            except GridError as error:
                return error.status

    for _ in range(3):
        with ThreadPoolExecutor(RIVALS) as threads:
            assert sorted(threads.map(submit, range(RIVALS)), key=str) == [422] * (RIVALS - 3) + ["few"] * 3
        site.admin.act_on_many("cancel", state="unfinished")


def test_work_leaves_a_full_pool_and_a_dead_one_and_runs_once(site, workspace):
    admin, log = site.admin, workspace / "log"
    log.touch()
    log.chmod(0o666)
    script = f"echo $GRID_JOB_ID $GRID_NODE >> {log}"
    admin.change_policy("default", overflow_pool="spare")
    admin.change_policy("spare", overflow_pool="default", queues=[{"name": "guests", "max_time_s": "1h"}])
    home = site.node("home", "--cpus=1")
    blocker = admin.submit(["sleep", "600"])
    until(lambda: admin.task(blocker.id).state == "running")
    jobs = [admin.submit(script=script).id for _ in range(5)]

    site.node("away", "--cpus=2", pool="spare")
    until(lambda: admin.job(jobs[0]).pool == "spare")
    site.child("launcher control").kill()
    for job_id in jobs:
        job = admin.wait(job_id, timeout_s=90)
        assert (job.state, job.queue, job.time_limit_s, job.former_pools) == ("completed", "guests", 3600, ["default"])
    assert any(event.text.startswith("Moved by gridconsole") for event in admin.timeline(jobs[0]))
    assert admin.audit("moved").count == len(jobs)

    admin.wait(admin.cancel(blocker.id).id, timeout_s=60)
    home.stop()
    until(lambda: not admin.node("home").online)
    printed = site.run("grid", "submit", "--pools=default,spare", "--json", "--", "sh", "-c", script).stdout
    jobs.append(admin.wait(json.loads(printed)["id"], timeout_s=60).id)
    assert "spare (one of default, spare), moved from default" in site.run("grid", "show", str(jobs[-1])).stdout
    assert sorted(log.read_text().splitlines()) == sorted(f"{job_id} away" for job_id in jobs)
