"""A real HTCondor pool with two schedds, through a real bridge."""

import os
import pwd
import signal

import psutil
import pytest

from gridconsole.client import GridError
from tests.peers import ACCOUNTS, Bridged, Peer
from tests.rig import Console, until

pytestmark = pytest.mark.takes("peers")

ALICE, BOB = ACCOUNTS
NASTY = "a|b; $(Process) $ENV(HOME) `id` 'q' \"d\" \N{GRINNING FACE}"
SECOND_SCHEDD = """
SECOND = $(SCHEDD)
SECOND_ARGS = -local-name second
SECOND.SCHEDD_NAME = second@localhost
SECOND.SPOOL = $(LOCAL_DIR)/second
SECOND.HISTORY = $(LOCAL_DIR)/second/history
SECOND.SCHEDD_LOG = $(LOG)/SecondLog
SECOND.SCHEDD_ADDRESS_FILE = $(LOG)/.second_address
SECOND.SCHEDD_DAEMON_AD_FILE = $(LOG)/.second_ad
DAEMON_LIST = $(DAEMON_LIST) SECOND
DC_DAEMON_LIST = + SECOND
START = TotalCpus > 0
PERIODIC_EXPR_INTERVAL = 2
"""


@pytest.fixture(scope="module")
def site(need_peer):
    need_peer("htcondor")
    peer = Peer("htcondor", configuration=SECOND_SCHEDD)
    (peer.folder / "second").mkdir()
    os.chown(peer.folder / "second", pwd.getpwnam("condor").pw_uid, -1)
    with peer, Console("--no-agent") as console:
        bridged = Bridged(console, peer, "condor")
        bridged.start_with_control("--timeout=15")
        until(lambda: len(bridged.client.bridge(bridged.pool).sources) == 3)
        bridged.alice, bridged.bob = bridged.user("alice", ALICE), bridged.user("bob", BOB)
        yield bridged
        bridged.stop()
        assert "Traceback" not in console.logs


@pytest.fixture(autouse=True)
def leaves_it_idle(site):
    yield
    site.client.act_on_many("cancel", pool=site.pool)
    until(lambda: not site.client.jobs(pool=site.pool, state="unfinished").count)
    until(lambda: not site.client.node("localhost").allocated_cpus)


def condor_submit(site, text, *options, count=1):
    description = b"executable = /bin/sleep\narguments = 300\nrequest_memory = 10\n%b\nqueue %d\n" % (text, count)
    before = {each.id for each in site.client.jobs(pool=site.pool)}
    site.peer.run("condor_submit", *options, "-", account=ALICE, stdin=description)
    return until(lambda: next((each for each in site.client.jobs(pool=site.pool) if each.id not in before), None))


def once(site, job, condition):
    return until(lambda: condition(found := site.client.job(job.id)) and found)


def status_of(site, job):
    return site.peer.run("condor_q", "-allusers", job.outside_id, "-af", "JobStatus")


def test_a_machine_counts_each_core_once_and_a_cluster_is_one_job(site):
    job = condor_submit(site, b"batch_name = a|\xff\xf0\x9f\x98\x80", count=30)
    job = once(site, job, lambda job: job.counts["running"] == 4)
    assert (job.name, job.owner, job.task_count) == ("a|\ufffd\N{GRINNING FACE}", "alice", 30)
    until(lambda: site.client.slots("localhost").count == 5)
    node = site.client.node("localhost")
    assert (node.cpus, node.allocated_cpus, node.gpus, node.memory_mb) == (4, 4, 1, 8192)
    until(lambda: "Too little is free" in site.client.why(job.id).summary)
    assert until(lambda: site.client.bridge(site.pool).checks)
    assert [each for each in site.client.bridge(site.pool).checks if not each.passed] == []


def test_a_factory_shows_the_tasks_that_it_has_yet_to_make(site):
    job = condor_submit(site, b"max_materialize = 2", count=500)
    job = once(site, job, lambda job: job.counts["running"] == 2)
    assert (job.task_count, job.counts["queued"]) == (500, 498)


def test_the_clause_that_no_slot_meets_is_named(site):
    job = condor_submit(site, b'requirements = TARGET.TotalSlots > 0 && TARGET.UidDomain == "secret.example"')
    why = until(lambda: (why := site.alice.why(job.id)).needs_action and why)
    assert 'TARGET.UidDomain == "secret.example"' in why.summary
    assert [(each.kind, each.nodes) for each in why.reasons if each.lasting] == [("requirements", ["localhost"])]
    assert "secret" not in site.bob.why(job.id).summary


def test_a_job_submitted_here_runs_as_its_account_and_exit_code_3_is_a_failure(site):
    script = 'id -un; echo "$GRID_TASK_INDEX $NOTE"; echo bad >&2; exit 3'
    job = site.alice.submit(script=script, pool=site.pool, name=NASTY, env={"NOTE": f"{NASTY}\nqueue 9"}, task_count=2)
    assert site.alice.wait(job.id, timeout_s=60).counts["failed"] == 2
    assert site.alice.task(job.id, 1).exit_code == 3
    assert site.alice.output(job.id, 1).decode() == f"{ALICE}\n1 {NASTY}\nqueue 9\n"
    assert site.alice.output(job.id, 1, "stderr") == b"bad\n"
    key = site.alice.job(job.id).outside_id
    recorded = until(lambda: site.peer.run("condor_history", f"{key}.0", "-af", "Owner", "JobBatchName"))
    assert recorded == f"{ALICE} {NASTY}"
    until(lambda: site.client.report(pool=site.pool, user="alice").by_state.get("failed") == 2)


def test_a_submit_file_sends_each_task_its_own_files_and_brings_results_back(site, workspace):
    (workspace / "count.sh").write_text('#!/bin/sh\nwc -c < "$1" > "$1.size"; echo "$1"\n')
    for name, text in {"a.txt": "1", "b.txt": "22"}.items():
        (workspace / name).write_text(text)
    text = "executable = count.sh\narguments = $(f)\ntransfer_input_files = $(f)\noutput = $(f).out\n"
    text += "queue f in a.txt b.txt\n"
    (workspace / "job.sub").write_text(text)
    login = {"GRID_URL": site.console.url, "GRID_TOKEN": site.alice.login.token}
    done = site.console.run("grid", "submit", "--pool", site.pool, "--wait", "job.sub", env=login, cwd=workspace)
    assert done.returncode == 0, done.stderr
    assert [(workspace / name).read_text() for name in ("b.txt.size", "b.txt.out")] == ["2\n", "b.txt\n"]


def test_a_pattern_of_results_a_retry_and_a_time_limit(site, workspace):
    script = 'echo "$GRID_ATTEMPT" > r$GRID_ATTEMPT.txt; wc -c < "$0"; [ "$GRID_ATTEMPT" = 2 ]'
    kept = {"outputs": [{"path": "r*.txt"}], "results_to": str(workspace)}
    job = site.alice.submit(script=script, pool=site.pool, retries=1, **kept)
    late = site.bob.submit(["sleep", "300"], pool=site.pool, time_limit_s=1)
    assert any(f"They stay in {workspace}" in each for each in job.warnings)
    assert site.alice.wait(job.id, timeout_s=60).state == "completed"
    assert (workspace / "r2.txt").read_text() == "2\n" and int(site.alice.output(job.id)) >= len(script)
    assert site.bob.wait(late.id, timeout_s=120).state == "failed"
    until(lambda: site.client.report(pool=site.pool, user="bob").by_state.get("timeout"))


def test_hold_release_and_cancel_take_effect(site):
    job = site.alice.submit(["sleep", "300"], pool=site.pool, cpus=4, task_count=2)
    job = once(site, job, lambda job: job.counts["running"] == 1)
    site.alice.hold(job.id)
    once(site, job, lambda job: job.state == "held")
    assert sorted(status_of(site, job).split()) == ["2", "5"]
    until(lambda: "by alice" in site.alice.why(job.id).summary)
    site.alice.release(job.id)
    once(site, job, lambda job: job.state == "running")
    site.client.cancel(job.id)
    assert once(site, job, lambda job: job.finished_at).counts["cancelled"] == 2
    until(lambda: not status_of(site, job))


def test_drain_and_resume_take_effect(site):
    site.client.drain("localhost", NASTY)
    node = until(lambda: (node := site.client.node("localhost")).state == "drained" and node)
    assert node.drain_reason == NASTY
    job = site.alice.submit(["true"], pool=site.pool)
    until(lambda: "being drained" in site.alice.why(job.id).summary)
    assert not site.alice.why(job.id).needs_action
    site.client.resume("localhost")
    assert site.alice.wait(job.id, timeout_s=60).state == "completed"


def test_a_reservation_rule_keeps_a_cpu_job_off_a_real_slot(site):
    client, pool = site.client, site.pool
    groups = [{"name": "desks", "nodes": 'regexp("^desk\\\\.$", Machine) && GPUs == 0', "start": "ClockMin < 480.5"}]
    client.change_policy(
        pool, reservations=[{"name": "r", "cpus_per_gpu": 3}], groups=groups, start="KeyboardIdle >= 0", rank="Memory"
    )
    shown = client.compare_policy(pool)
    assert [each.now for each in shown.differences] == ["nothing"] and "RANK" in shown.unsupported[0]
    client.apply_policy(pool, shown.digest)
    until(lambda: not client.compare_policy(pool).differences)
    assert site.peer.run("condor_status", "-af:r", "Start").startswith("(TotalCpus > 0) && ")

    cpus = site.alice.submit(["sleep", "300"], pool=pool, task_count=2)
    once(site, cpus, lambda job: job.counts["running"] == 1)
    gpu = site.bob.submit(["true"], pool=pool, cpus=3, gpus=1)
    assert site.bob.wait(gpu.id, timeout_s=60).state == "completed"
    site.alice.cancel(cpus.id)
    wide = site.alice.submit(["true"], pool=pool, cpus=2)
    until(lambda: (why := site.alice.why(wide.id)).needs_action and "A reservation rule keeps" in why.summary)
    assert status_of(site, site.alice.job(wide.id)) == "1"

    client.change_policy(pool, reservations=[], groups=[], start="true")
    client.apply_policy(pool, client.compare_policy(pool).digest)
    assert site.alice.wait(wide.id, timeout_s=60).state == "completed"
    until(lambda: not client.compare_policy(pool).differences)


def test_the_downloaded_file_is_the_same_policy_and_its_loss_is_drift(site):
    client, pool, file = site.client, site.pool, site.peer.folder / "config.d" / "90-gridconsole.conf"
    client.change_policy(pool, start='Owner != "$(x)" && Cpus > 0')
    file.write_text(client.compare_policy(pool).configuration)
    site.peer.run("condor_reconfig")
    until(lambda: not client.compare_policy(pool).differences)
    seen_at = client.bridge(pool).sources[0].as_of
    until(lambda: client.bridge(pool).as_of > seen_at)
    file.unlink()
    site.peer.run("condor_reconfig")
    until(lambda: client.compare_policy(pool).has_drifted)
    client.change_policy(pool, start="true")


def test_a_schedd_that_is_down_hides_nothing_else(site):
    other = condor_submit(site, b"hold = true", "-name", "second@localhost")
    master = psutil.Process(int((site.peer.folder / "log" / "master.pid").read_text()))
    second = next(each for each in master.children() if "second" in each.cmdline())
    second.send_signal(signal.SIGSTOP)
    try:
        job = site.alice.submit(["true"], pool=site.pool, hold=True)
        once(site, job, lambda job: job.outside_id)
        until(lambda: "by" in site.alice.why(job.id).summary or "request" in site.alice.why(job.id).summary)
        until(lambda: ["second@localhost" in each for each in site.client.bridge(site.pool).troubles] == [True])
        assert site.client.job(other.id).state == "held"
    finally:
        second.send_signal(signal.SIGCONT)
    until(lambda: not site.client.bridge(site.pool).troubles)


def test_what_htcondor_cannot_do_is_explained(site):
    with pytest.raises(GridError, match="nodes: HTCondor has no equivalent"):
        site.alice.submit(["true"], pool=site.pool, nodes=2)
    with pytest.raises(GridError, match="cannot book nodes"):
        site.client.book(user="bob", nodes=["localhost"], duration_s=3600)
    with pytest.raises(GridError, match="cannot edit a job"):
        site.alice.edit(site.alice.submit(["true"], pool=site.pool, hold=True).id, name="other")
