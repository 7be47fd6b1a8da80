"""A real Slurm cluster, through a real bridge."""

import io
import os
import pwd
import signal
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from gridconsole.client import Client, GridError
from gridconsole.pools.installers import WHEEL_NAME
from tests.peers import ACCOUNTS, Bridged, Peer
from tests.rig import PATIENCE_S, Console, until

pytestmark = pytest.mark.takes("peers")

ALICE, BOB = ACCOUNTS
NASTY = "a|b; $(touch pwned) `id` 'q' \"d\" %j \N{GRINNING FACE}"

PATIENT_WEB = f"""
from gridconsole.launcher import cli, setup
setup.load_django()
from gridconsole.bridges import orders
orders.CONFIRM_WITHIN_S = {PATIENCE_S}
cli.main()
"""


@pytest.fixture(scope="module")
def site(need_peer):
    need_peer("slurm")
    with (
        Peer("slurm", "--accounting") as peer,
        Console("--no-agent", env={"GRIDCONSOLE_ALERT_AFTER_S": "1"}) as console,
    ):
        bridged = Bridged(console, peer, "cluster")
        bridged.start_with_control()
        bridged.alice, bridged.bob = bridged.user("alice", ALICE), bridged.user("bob", BOB)
        yield bridged
        bridged.stop()
        assert "Traceback" not in console.logs


@pytest.fixture(scope="module")
def patient_alice(site):
    """Her web process waits for Slurm's refusal however long that takes. Any other answers in 3 s, refused or not."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", PATIENT_WEB, "web", f"--fd={listener.fileno()}"]
        site.console.spawn(command, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with Client(url, site.alice.login.token) as client:
        until(client.me, 2 * PATIENCE_S)
        yield client


@pytest.fixture(autouse=True)
def leaves_it_idle(site):
    yield
    for account in ACCOUNTS:
        site.peer.run("scancel", f"--user={account}")
    until(lambda: not site.client.jobs(pool=site.pool, state="unfinished").count)


def sbatch(site, *options, script="sleep 300", account=ALICE):
    return site.peer.run("sbatch", "--parsable", "--mem=10", *options, "--wrap", script, account=account)


def seen(site, key, condition=lambda job: True):
    def look():
        rows = [each for each in site.client.jobs(pool=site.pool, q=key) if each.outside_id == key]
        return rows and condition(job := site.client.job(rows[0].id)) and job

    return until(look)


def state_in_slurm(site, job):
    return site.peer.run("squeue", "-h", "-t", "all", "-j", job.outside_id, "-o", "%T %r")


def test_nodes_partitions_and_gpus_appear(site):
    nodes = site.client.nodes(pool=site.pool).items
    assert [(each.name, each.cpus, each.gpus, each.state) for each in nodes] == [
        ("node1", 4, 2, "online"),
        ("node2", 4, 2, "online"),
    ]
    assert nodes[0].devices[0].model == "h200_4g.71gb"
    queues = until(lambda: site.client.policy(site.pool).queues)
    assert {each.name: each.max_time_s for each in queues} == {"main": None, "short": 1800}
    assert until(lambda: site.client.bridge(site.pool).checks)
    assert [each.name for each in site.client.bridge(site.pool).checks if not each.passed] == []


def test_a_job_submitted_outside_appears_whatever_its_name(site):
    key = sbatch(site, b"--job-name=a|b\n1~2~\xff\xf0\x9f\x98\x80", script="echo out; exit 3")
    job = seen(site, key, lambda job: job.finished_at)
    assert (job.name, job.owner, job.state) == ("a|b 1~2~\ufffd\N{GRINNING FACE}", "alice", "failed")
    assert site.alice.task(job.id).exit_code == 3
    assert site.alice.output(job.id) == b"out\n"
    with pytest.raises(GridError, match="Only its owner"):
        site.bob.output(job.id)


def test_an_array_is_one_job_and_a_wide_job_counts_its_gpus_on_every_node(site):
    array = seen(site, sbatch(site, "--array=1-5000%2"), lambda job: job.counts["running"] == 2)
    assert (array.task_count, array.counts["queued"], array.max_running) == (5000, 4998, 2)
    until(lambda: "own limit" in site.client.why(array.id).summary)
    wide = seen(site, sbatch(site, "-N2", "--gres=gpu:2"), lambda job: job.state == "running")
    assert (wide.nodes, wide.gpus, site.client.task(wide.id).attempts[0].nodes) == (2, 2, ["node1", "node2"])
    until(lambda: sum(each.allocated_gpus for each in site.client.nodes(pool=site.pool)) == 4)
    site.alice.cancel_tasks(array.id, "1,4000-5000")
    seen(site, array.outside_id, lambda job: job.counts["cancelled"] == 1002)
    site.peer.run("scancel", f"{array.outside_id}_[3000-3099]")
    assert seen(site, array.outside_id, lambda job: job.counts["cancelled"] == 1102).task_count == 5000


def test_a_job_submitted_here_runs_as_its_account_and_exit_code_3_is_a_failure(site):
    script = '#SBATCH --job-name=hijacked\nid -un; echo "$HOME $GRID_JOB_ID $NOTE"; echo bad >&2; exit 3'
    job = site.alice.submit(
        script=script, pool=site.pool, name=f"--uid=0 {NASTY}", env={"NOTE": f"{NASTY}\n#SBATCH -H"}
    )
    job = site.alice.wait(job.id, timeout_s=60)  # The submission's answer has Slurm's id only if Slurm was quick.
    assert job.state == "failed"
    task = site.alice.task(job.id)
    assert (task.exit_code, task.attempts[0].account) == (3, ALICE)
    home = pwd.getpwnam(ALICE).pw_dir
    assert site.alice.output(job.id).decode() == f"{ALICE}\n{home} {job.id} {NASTY}\n#SBATCH -H\n"
    assert site.alice.output(job.id, stream="stderr") == b"bad\n"
    assert site.peer.run("squeue", "-h", "-t", "all", "-j", job.outside_id, "-o", "%j") == f"--uid=0 {NASTY}"
    assert site.client.jobs(pool=site.pool, q=job.outside_id, owner="alice").items[0].id == job.id


def test_an_array_with_inputs_and_a_job_that_waits_for_it(site):
    inputs = [{"digest": site.alice.upload(io.BytesIO(b"data")).digest, "path": "in/a b.txt"}]
    command = ["sh", "-c", 'cat "in/a b.txt"; echo " $1 $2"', "sh", "%{task:3}", NASTY]
    first = site.alice.submit(command, pool=site.pool, indices="2,7", inputs=inputs, placeholders=True, hold=True)
    second = site.alice.submit(["head", "-c", "3000000", "/dev/zero"], pool=site.pool, after=[first.id])
    until(lambda: "waits for another job" in site.alice.why(second.id).summary)
    site.alice.release(first.id)
    assert site.alice.wait(second.id, timeout_s=60).state == "completed"
    assert site.alice.output(first.id, 7).decode() == f"data 007 {NASTY}\n"
    assert site.alice.output(second.id) == bytes(3_000_000)


def test_a_batch_script_keeps_its_own_directives(site, workspace):
    text = "#!/bin/sh\n#SBATCH -n 2 --mem=20 -C fast -A lab --qos=normal -t 5 -o %x-%j.log\n"
    text += "echo $SLURM_NTASKS $SLURMD_NODENAME $1\nexit 3\n"
    (workspace / "own.sbatch").write_text(text)
    login = {"GRID_URL": site.console.url, "GRID_TOKEN": site.alice.login.token}
    done = site.console.run(
        "grid", "submit", "--pool", site.pool, "--wait", "own.sbatch", "x y", env=login, cwd=workspace
    )
    assert (done.returncode, done.stdout) == (3, "2 node2 x y\n"), done.stderr
    job = site.alice.jobs(mine=True).items[0]
    assert (workspace / f"own.sbatch-{job.outside_id}.log").read_text() == done.stdout


def test_named_output_is_brought_to_a_folder_that_the_front_end_lacks(site, workspace):
    workspace.chmod(0o700)
    (workspace / "o.txt").write_text("old")
    login = {"GRID_URL": site.console.url, "GRID_TOKEN": site.alice.login.token}
    options = "--pool", site.pool, "--wait", "--stdout", "o.txt"
    done = site.console.run("grid", "submit", *options, "--", "echo", "new", env=login, cwd=workspace)
    assert (done.returncode, (workspace / "o.txt").read_text()) == (0, "new\n"), done.stderr


def test_short_tasks_of_an_array_are_counted_once(site):
    jobs = [seen(site, sbatch(site, "--array=1-5:2", "-p", "short", script="true")) for _ in range(3)]
    until(lambda: site.client.report(pool=site.pool, queue="short").job_count == 9)
    assert [site.client.wait(job.id, timeout_s=60).indices for job in jobs] == ["1-5:2"] * 3
    assert not site.client.jobs(pool=site.pool, q="allocation").count


def test_part_of_a_gpus_name_will_do_and_a_requeued_task_has_two_attempts(site):
    job = site.alice.submit(["sleep", "300"], pool=site.pool, gpus=1, gpu_model="H200")
    key = seen(site, until(lambda: site.alice.job(job.id).outside_id), lambda job: job.state == "running").outside_id
    site.peer.run("scontrol", "requeue", key)
    seen(site, key, lambda job: job.state == "queued")
    requeued_in = int(time.time())
    until(lambda: int(time.time()) > requeued_in)  # Slurm fails a job that restarts in the second of its requeue.
    site.peer.run("scontrol", "update", f"JobId={key}", "StartTime=now")
    seen(site, key, lambda job: job.state == "running")
    with pytest.raises(GridError, match="A later attempt wrote"):
        site.alice.output(job.id, attempt=1)


def test_an_output_file_that_cannot_be_opened_is_named_as_the_cause(site):
    job = seen(site, sbatch(site, "--output=/no/such/folder"), lambda job: job.finished_at)
    assert "could not open its input or output file" in site.alice.task(job.id).reason


def test_refusals_name_their_cause(site, patient_alice):
    with pytest.raises(GridError, match="no Unix account"):
        site.client.submit(["true"], pool=site.pool)
    with pytest.raises(GridError, match="system account"):
        site.user("daemon", "daemon").submit(["true"], pool=site.pool)
    with pytest.raises(GridError, match=r"[Ii]nvalid partition"):
        patient_alice.submit(["true"], pool=site.pool, queue="none")
    failed = site.alice.jobs(mine=True).items[0]
    assert failed.state == "failed" and "nvalid partition" in site.alice.task(failed.id).reason
    with pytest.raises(GridError, match="requirements: Slurm has no equivalent"):
        site.alice.submit(["true"], pool=site.pool, requirements="Memory > 1")


def test_hold_release_and_cancel_take_effect(site, patient_alice):
    later = datetime.now(UTC) + timedelta(hours=1)
    job = site.alice.submit(["sleep", "300"], pool=site.pool, start_after=later)
    site.alice.hold(job.id)
    job = seen(site, until(lambda: site.alice.job(job.id).outside_id), lambda job: job.state == "held")
    assert state_in_slurm(site, job) == "PENDING JobHeldUser"
    site.alice.release(job.id)
    seen(site, job.outside_id, lambda job: job.state == "queued")
    site.peer.run("scontrol", "hold", job.outside_id)
    seen(site, job.outside_id, lambda job: job.state == "held")
    with pytest.raises(GridError, match="denied"):
        patient_alice.release(job.id)
    site.client.cancel(job.id)
    seen(site, job.outside_id, lambda job: job.state == "cancelled" and not job.pending_action)
    assert state_in_slurm(site, job).startswith("CANCELLED")


def test_many_jobs_are_cancelled_at_once(site):
    keys = [sbatch(site, "--hold") for _ in range(5)]
    seen(site, keys[-1])
    assert site.alice.act_on_many("cancel", pool=site.pool, mine=True) == 5
    until(lambda: not site.peer.run("squeue", "-h"))


def test_a_drained_node_is_not_free_capacity(site):
    site.client.drain("node2", 'State=DOWN "fan" is $(loud)')
    node = until(lambda: (node := site.client.node("node2")).state == "drained" and node)
    assert (node.drain_reason, node.accepting) == ('State=DOWN "fan" is $(loud)', False)
    assert site.peer.run("sinfo", "-h", "-n", "node2", "-p", "main", "-o", "%T") == "drained"
    assert site.client.overview(site.pool).cpu_split.idle == 4
    site.client.resume_nodes("node[1-2]")
    until(lambda: site.client.node("node2").state == "online")


def test_finished_jobs_reach_the_reports(site):
    job = site.bob.submit(["true"], pool=site.pool, name="for the ledger")
    site.bob.wait(job.id, timeout_s=60)
    until(lambda: site.client.report(pool=site.pool, user="bob").job_count)
    assert site.client.report(pool=site.pool, user="bob").by_state == {"completed": 1}


def test_queue_forms_change_partitions_and_drift_is_reported(site):
    client, pool = site.client, site.pool
    queues = [
        {"name": each.name, "nodes": each.nodes, "max_time_s": each.max_time_s} for each in client.policy(pool).queues
    ]
    queues[1] |= {"max_time_s": 7200, "max_running_per_user": 1, "max_cpus": 3, "users": ["alice"]}
    queues.append({"name": "fast", "nodes": 'stringListMember("fast", Features)', "default_time_s": 90})
    assert any("list of users" in each for each in client.change_policy(pool, queues=queues).warnings)
    shown = client.compare_policy(pool)
    assert ("Partition short", "MaxTime", "00:30:00", "02:00:00") in [
        (each.subject, each.setting, each.now, each.wanted) for each in shown.differences
    ]
    assert "PartitionName=fast Nodes=node2 MaxTime=UNLIMITED DefaultTime=00:02:00" in shown.configuration
    assert "MaxTime=00:30:00" in site.peer.run("scontrol", "-o", "show", "partition", "short")
    client.apply_policy(pool, shown.digest)
    until(lambda: not client.compare_policy(pool).differences)
    assert "MaxTime=02:00:00" in site.peer.run("scontrol", "-o", "show", "partition", "short")
    limited = seen(site, sbatch(site, "-p", "short", "--array=0-1"), lambda job: job.counts["running"] == 1)
    until(lambda: "limit on running jobs" in client.why(limited.id).summary)
    site.peer.run("scancel", limited.outside_id)

    site.peer.run("scontrol", "update", "PartitionName=short", "MaxTime=10")
    drift = until(lambda: (found := client.compare_policy(pool)).has_drifted and found)
    assert [(each.setting, each.now) for each in drift.differences] == [("MaxTime", "00:10:00")]
    until(lambda: any(each.kind == "policy_drift" for each in client.alerts()))
    with pytest.raises(GridError, match="no longer those"):
        client.apply_policy(pool, shown.digest)
    assert not client.adopt_queues(pool).differences

    # The lines that are said to make it last are ones that Slurm reads.
    lines = (site.peer.folder / "slurm.conf").read_text().splitlines(keepends=True)
    kept = "".join(line for line in lines if not line.startswith("PartitionName"))
    (site.peer.folder / "slurm.conf").write_text(kept + client.compare_policy(pool).configuration)
    site.peer.run("scontrol", "reconfigure")
    until(lambda: "MaxTime=00:10:00" in site.peer.run("scontrol", "-o", "show", "partition", "short"))
    assert "Nodes=node2" in site.peer.run("scontrol", "-o", "show", "partition", "fast")


def test_a_booking_becomes_a_reservation(site):
    booking = site.client.book(user="bob", nodes=["node2"], duration_s=3600)
    shown = until(lambda: "Users" in (text := site.peer.run("scontrol", "-o", "show", "reservation")) and text)
    assert f"ReservationName=gridconsole_{booking.id} " in shown and f"Users={BOB}" in shown
    until(lambda: site.client.node("node2").state == "unavailable")
    # The bridge reports its reservations after its nodes.
    until(lambda: all(each.setting != "Reservation" for each in site.client.compare_policy(site.pool).differences))
    job = seen(site, sbatch(site, "-t", "5", "-w", "node2", account=BOB), lambda job: job.state == "running")
    site.bob.cancel(job.id)
    until(lambda: site.bob.job(job.id).finished_at)
    site.client.cancel_booking(booking.id)
    until(lambda: site.client.node("node2").state == "online")


def test_a_controller_that_does_not_answer_leaves_jobs_stale_and_a_submission_is_sent_once(site):
    running = seen(site, sbatch(site), lambda job: job.state == "running")
    site.stop()
    site.start_with_control("--timeout=2")
    os.kill(site.peer.pid_of("slurmctld"), signal.SIGSTOP)
    try:
        job = site.alice.submit(["true"], pool=site.pool, name="only once", hold=True)
        until(lambda: "may have taken it" in site.alice.why(job.id).summary)
        until(lambda: any(each.kind == "scheduler_stale" for each in site.client.alerts()))
        assert site.client.job(running.id).state == "running" and site.client.node("node1").online
        assert "is shown as it was" in site.console.run("grid", "jobs", "--all").stderr
    finally:
        os.kill(site.peer.pid_of("slurmctld"), signal.SIGCONT)
    until(lambda: site.alice.job(job.id).outside_id)
    until(lambda: not site.client.bridge(site.pool).troubles)
    assert len(site.peer.run("squeue", "-h", "--name", "only once", "-o", "%i").split()) == 1
    assert site.client.jobs(q="only once").count == 1
    site.stop()
    site.start_with_control()


def test_what_ends_while_the_bridge_is_away_is_found_and_it_starts_read_only(site):
    job = seen(site, sbatch(site), lambda job: job.state == "running")
    site.stop()
    site.peer.run("scancel", job.outside_id)
    site.start()
    seen(site, job.outside_id, lambda job: job.state == "cancelled")
    with pytest.raises(GridError, match="--allow-control"):
        site.alice.submit(["true"], pool=site.pool)
    site.stop()
    site.start_with_control()


def test_a_monitor_adds_its_gpus_to_the_node(site):
    site.client.drain("node1")
    agent = site.console.agent("node1.example.org", "--monitor-only", "--simulate-gpus=2", "--cpus=1", pool=site.pool)
    until(
        lambda: sum(each.node == "node1" and each.health == "healthy" for each in site.client.gpus(pool=site.pool)) == 2
    )
    agent.stop()
    node = site.client.node("node1")
    assert (node.cpus, node.state, node.monitor_only) == (4, "drained", False) and node.agent_version
    assert site.client.nodes(pool=site.pool).count == 2
    site.client.resume("node1")
    until(lambda: site.client.node("node1").state == "online")


def test_overflow_runs_agents_as_jobs_that_take_only_their_users_work(site, need, workspace):
    """The agents need a Python that their accounts can read."""
    console, client = site.console, site.client
    python = need("python3", path="/usr/local/bin:/usr/bin")
    subprocess.run([python, "-m", "venv", workspace / "venv"], check=True)
    wheel = WHEEL_NAME
    (workspace / wheel).write_bytes(console.http().get(f"/install/{wheel}").content)
    subprocess.run([workspace / "venv/bin/pip", "install", "--quiet", workspace / wheel], check=True)
    check = [workspace / "venv/bin/grid-agent", "bridge", "slurm", "--check"]  # It has all that a bridge needs, too.
    subprocess.run(check, env={"PATH": os.environ["PATH"], **site.peer.env}, check=True)
    (console.data / "gridconsole.toml").write_text(
        f'[pilots.spill]\npool = "{site.pool}"\nagent = "{workspace}/venv/bin/grid-agent"\n'
    )
    size = {"cpus": 1, "memory_mb": 256, "idle_s": 2, "cooldown_s": 0}
    client.add_elastic_group("default", "spill", provisioner="spill", nodes="spill[1-3]", **size)
    unmapped = client.submit(["true"], pool="default")
    jobs = {user: user.submit(["id", "-un"], pool="default", task_count=20) for user in (site.alice, site.bob)}
    for (user, job), account in zip(jobs.items(), ACCOUNTS, strict=True):
        assert user.wait(job.id, timeout_s=120).state == "completed"
        assert {user.output(job.id, index) for index in range(20)} == {f"{account}\n".encode()}
    assert {each.account for each in client.jobs(pool=site.pool, q="gridconsole node")} == {*ACCOUNTS}
    until(lambda: {each.state for each in client.nodes(pool="default")} == {"stopped"})
    until(lambda: not site.peer.run("squeue", "-h"))
    until(lambda: "who has no Unix account" in client.why(unmapped.id).summary)


def test_the_set_up_check_names_what_an_ordinary_account_lacks(site):
    drop = f"from gridagent import cli; import gridagent.bridges.bridge, os; os.setuid({pwd.getpwnam(ALICE).pw_uid})"
    command = [sys.executable, "-c", f"{drop}; cli.main(['bridge', 'slurm', '--check'])"]
    done = subprocess.run(command, env={**os.environ, **site.peer.env}, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "MISSING  Drain nodes" in done.stdout and f"sacctmgr modify user {ALICE} set AdminLevel=Admin" in done.stdout
    assert "ok       Read history" in done.stdout


def test_without_accounting_it_still_works_and_says_that_history_is_missing(site):
    with Peer("slurm") as peer:
        plain = Bridged(site.console, peer, "plain")
        plain.start_with_control()
        job = site.alice.submit(["sh", "-c", "exit 3"], pool=plain.pool)
        assert site.alice.wait(job.id, timeout_s=60).state == "failed"
        assert site.alice.task(job.id).node == "node1.plain"
        found = site.client.bridge(plain.pool)
        assert not found.troubles and any("history is missing" in each.history_problem for each in found.sources)
        until(lambda: site.client.report(pool=plain.pool).job_count == 1)
        plain.stop()
    site.client.disconnect_bridge(plain.pool)
    site.client.remove_pool(plain.pool)
    assert not site.client.nodes(q="plain").count
