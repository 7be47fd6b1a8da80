"""What raises an alert, what does not, and how one ends."""

from datetime import timedelta

import msgspec
import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gridconsole.alerts import console_checks, node_checks
from gridconsole.alerts.evaluation import evaluate
from gridconsole.alerts.models import Alert, Canary
from gridconsole.alerts.tasks import remove_old_alerts, sing
from gridconsole.elastic.models import Group, Member
from gridconsole.pools.gpu_status import Fault, GpuStatus
from gridconsole.pools.models import Intent, Node, Pool
from gridconsole.protocol import Gpu
from gridconsole.upgrades.models import Rollout

LOST = [("node_lost", "n1")]
STALLED = [("queue_stalled", "default")]


def test_a_node_is_lost_after_a_minute_and_clears_after_half_of_one(rounds):
    node = rounds.rows("n1", online=False)
    assert rounds.run(60) == [] and rounds.run(5) == LOST
    node.update(online=True)
    assert rounds.run(30) == LOST and rounds.run(5) == []
    assert Alert.objects.get().state == "cleared"


def test_nodes_that_are_meant_to_be_off_are_not_lost(rounds, operator):
    rounds.rows("stopped", online=False, stopped=True)
    rounds.rows("revoked", online=False, credential_digest=None)
    rounds.rows("retired", online=False, credential_digest=None, retired_at=rounds.now)
    rounds.rows("in-repair", online=False)
    window = {"maintenance": True, "nodes": ["in-repair"], "duration_s": 120}
    assert operator.rest("POST", "/bookings", window).status_code == 201
    assert rounds.run(150) == []
    assert rounds.run(50) == [("node_lost", "in-repair")]


def test_a_window_does_not_excuse_a_node_that_has_left_its_pool(rounds, operator):
    node = rounds.rows("n1", online=False, pool=Pool.objects.create(name="other"))
    window = {"maintenance": True, "whole_pool": "other", "duration_s": 3600}
    assert operator.rest("POST", "/bookings", window).status_code == 201
    node.update(pool=rounds.pool)
    assert LOST[0] in rounds.run(65)


def test_a_fault_in_reading_bridged_pools_does_not_end_the_round(rounds, monkeypatch, caplog):
    rounds.rows("n1", quarantined=True)
    monkeypatch.setattr(Pool, "bridged", lambda: 1 / 0)
    assert rounds.run(5) == [("node_quarantined", "n1")]
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


def test_time_for_which_the_console_was_away_does_not_count(rounds):
    node = rounds.rows("n1", online=False)
    rounds.run(50)
    rounds.now += timedelta(minutes=10)
    assert rounds.run(20) == []
    node.update(online=True)
    assert rounds.run(60) == [] and not Alert.objects.exists()


def test_without_a_controller_no_node_is_lost_and_none_is_found(rounds):
    lost, fine = rounds.rows("n1", online=False), rounds.rows("n2")
    rounds.run(65)
    rounds.has_controller = False
    lost.update(online=True)
    fine.update(online=False)
    assert rounds.run(90) == [("controller_down", "default"), *LOST]


def test_a_node_that_comes_and_goes_keeps_one_alert(rounds):
    node = rounds.rows("n1", online=False)
    rounds.run(65)
    for away_s, back_s in [(10, 25)] * 3 + [(10, 40)] + [(70, 120)] * 3:
        node.update(online=False)
        rounds.run(away_s)
        node.update(online=True)
        rounds.run(back_s)
    assert [each.state for each in Alert.objects.order_by("id")] == ["cleared", "open"]
    rounds.now += timedelta(minutes=15)
    assert rounds.run() == []


def test_a_full_disk_must_get_well_clear(rounds):
    node = rounds.rows("n1", disk_mb=100_000, disk_free_mb=6000)
    rounds.rows("vast", disk_mb=10_000_000, disk_free_mb=100_000)
    seen = []
    for free_mb in (6000, 4096, 9000, 11_000):
        node.update(disk_free_mb=free_mb)
        rounds.run(40)
        seen += [rounds.texts]
    texts = [[f"The scratch disk of n1 has {free} GiB free of 97.7 GiB."] for free in (4, 8.8)]
    assert seen == [[], *texts, []] and Alert.objects.count() == 1


def test_the_consoles_own_disk_is_watched(rounds, monkeypatch):
    monkeypatch.setattr(console_checks.shutil, "disk_usage", lambda _: (2**40, 0, 2**30))
    assert rounds.run(35) == [("disk_full", "the console")]


def test_each_gpu_has_its_own_alert(rounds, bench):
    agent = bench.node(gpus=3)
    Intent.objects.create(
        pool=rounds.pool, action="take_out_gpu", details={"node_id": agent.id, "uuid": "GPU-n1-1", "reason": "It hums."}
    )
    warm = [GpuStatus(Gpu("GPU-a", "A100", 1, 8.0), faults=[Fault("heat", "It is at 88 °C", 0)])]
    rounds.rows("n2", gpus=1, gpu_status=msgspec.to_builtins(warm))
    assert rounds.run() == [("gpu_sick", "n1/GPU-n1-1")]
    rounds.run(60)
    assert rounds.texts == [
        "GPU 0 of n2 is still in service. It is at 88 °C.",
        "GPU 1 of n1 is out of service. It hums.",
    ]
    assert {alert.path for alert in Alert.objects.all()} == {"/gpus/n1/GPU-n1-1", "/gpus/n2/GPU-a"}
    Intent.objects.create(pool=rounds.pool, action="return_gpu", details={"node_id": agent.id, "uuid": "GPU-n1-1"})
    assert rounds.run(35) == [("gpu_warning", "n2/GPU-a")]


def test_quarantine_failing_checks_and_slowness(rounds):
    rounds.rows("n1", quarantined=True, quarantine_reason="It failed 5 tasks")
    rounds.rows("n2", failing_check="mounts: /data is missing")
    scores = {"request": 1, "at": 0, "cpu": 100.0, "cpu_all": 100.0, "memory_gbps": 10.0}
    rounds.rows("twin1", "twin2", scores=scores)
    rounds.rows("n3", scores=scores | {"cpu": 50.0})
    assert rounds.run(35) == [("check_failing", "n2"), ("node_quarantined", "n1"), ("node_slow", "n3")]
    assert "Node n2 fails a check. mounts: /data is missing." in rounds.texts


def test_an_elastic_group_that_cannot_stop_a_node(rounds):
    sizes = {"least": 0, "idle_s": 60, "cooldown_s": 60}
    group = Group.objects.create(pool=rounds.pool, name="burst", provisioner="cloud", **sizes)
    trouble = {"stop_failures": 1, "stop_trouble": "The stop command exited with code 3."}
    Member.objects.create(node=rounds.rows("n1", stopped=True).get(), group=group, phase="stopping", **trouble)
    assert ("elastic_failing", "default/burst/stop") in rounds.run(35) and "code 3" in " ".join(rounds.texts)
    Member.objects.update(stop_failures=0)
    assert rounds.run(35) == [("elastic_failing", "default/burst/provisioner")]


def test_an_upgrade_that_has_halted(rounds):
    Rollout.objects.create(id=7, build="b", at_a_time=1, timeout_s=60, state="halted", reason="n1 failed.")
    assert rounds.run() == [("upgrade_halted", "upgrade 7")]
    Rollout.objects.update(state="running")
    assert rounds.run(35) == []


def test_a_controller_that_keeps_restarting_is_down_though_it_holds_the_lease(rounds, bench):
    bench.restart()
    assert rounds.run(60) == []
    for _ in range(5):
        bench.restart()
        rounds.run(20)
    assert "keeps failing" in rounds.texts[0]
    assert rounds.run(120) == []


def test_a_controller_that_leaves_its_inbox_is_down(rounds, bench, alice, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(bench, "step", lambda: None)
        alice.submit()
        assert rounds.run(40) == [("controller_down", "default")]
    assert rounds.run(35) == []


def test_a_worker_whose_canary_is_silent_is_stalled(rounds, settings):
    settings.STALLED_AFTER_S = 30
    Canary.objects.filter(queue="background").delete()
    assert rounds.run(60) == [] and rounds.run() == [("worker_stalled", "background")]
    sing("background")
    sing("background")
    assert not console_checks.workers_stalled(timezone.now(), is_explained=False).troubles


@pytest.fixture
def wait_out_a_stall(rounds, settings):
    settings.STALLED_AFTER_S = 60
    return lambda: rounds.run(185)


def test_work_that_has_only_drained_nodes_is_a_stall_until_it_starts(wait_out_a_stall, rounds, bench, alice, operator):
    bench.node(draining=True)
    job_id = alice.submit(requirements='Machine != "private-words"')
    assert wait_out_a_stall() == STALLED
    cause = "Every node that could run it is offline or drained."
    assert rounds.texts == [f"Nothing is starting in pool default. Job {job_id} is waiting. {cause}"]
    concerns = operator.rest("GET", "/pools/default/overview").json()["concerns"]
    assert sum(cause in each["text"] for each in concerns) == 1
    operator.rest("POST", "/nodes/n1/resume")
    bench.settle()
    assert rounds.run(120) == []


def test_room_that_is_not_used_is_a_stall(wait_out_a_stall, rounds, alice):
    rounds.rows("n1", cpus=4, memory_mb=4096)
    alice.submit()
    assert wait_out_a_stall() == STALLED and "A node has room" in rounds.texts[0]


def test_a_budget_that_idle_nodes_use_up_is_a_stall(wait_out_a_stall, rounds, bench, alice):
    Pool.objects.update(power_budget_w=100)
    bench.restart()
    bench.node(idle_power_w=150, busy_power_w=300)
    alice.submit()
    assert wait_out_a_stall() == STALLED and "150 W" in rounds.texts[0]


def test_busy_held_limited_and_impossible_are_not_stalls(wait_out_a_stall, bench, alice, admin):
    queues = [{"name": "main"}, {"name": "few", "max_running_per_user": 1}]
    assert admin.rest("PATCH", "/pools/default/policy", {"queues": queues}).status_code == 200
    bench.node(cpus=4)
    bench.node("spare", cpus=4, draining=True)
    alice.submit(queue="main", task_count=5, max_running=1)
    alice.submit(queue="few")
    bench.settle()
    alice.submit(queue="few")
    alice.submit(queue="main", cpus=4)
    alice.submit(queue="main", cpus=99)
    alice.rest("POST", f"/jobs/{alice.submit(queue='main', cpus=3)}/hold")
    assert wait_out_a_stall() == []


def test_a_busy_pool_is_not_a_stall(wait_out_a_stall, bench, alice):
    agent = bench.node(cpus=2)
    for cpus in (1, 2, 2):
        alice.submit(cpus=cpus)
    bench.settle()
    assert wait_out_a_stall() == [] and len(agent.jobs_running) == 1


def test_the_database_allows_one_uncleared_alert_per_subject(rounds):
    rounds.rows("n1", quarantined=True)
    rounds.run()
    with pytest.raises(IntegrityError), transaction.atomic():
        Alert.objects.create(kind="node_quarantined", subject="n1", since=rounds.now)


def test_a_round_goes_to_one_process_and_an_overtaken_one_writes_nothing(rounds, monkeypatch):
    rounds.run()
    assert not evaluate(rounds.now + timedelta(seconds=1))
    rounds.rows("n1", quarantined=True)
    check = node_checks.checks_failing

    def overtaken():
        monkeypatch.setattr(node_checks, "checks_failing", check)
        Node.objects.update(quarantined=False)
        assert not evaluate(rounds.now + timedelta(seconds=10))
        assert evaluate(rounds.now + timedelta(seconds=40))
        return check()

    monkeypatch.setattr(node_checks, "checks_failing", overtaken)
    assert not evaluate(rounds.now + timedelta(seconds=5)) and not Alert.objects.exists()


def test_a_round_makes_no_query_per_node(rounds):
    rounds.rows(*(f"n{number}" for number in range(1000)), online=False)
    rounds.run(60)
    with CaptureQueriesContext(connection) as queries:
        assert evaluate(rounds.now + timedelta(seconds=5))
    assert len(rounds.alerts) == 1000 and len(queries) < 45


def test_only_alerts_that_cleared_long_ago_expire(pool):
    now = timezone.now()
    old = now - timedelta(days=31)
    for subject, cleared_at in (("old", old), ("recent", now), ("open", None)):
        Alert.objects.create(kind="node_lost", subject=subject, since=old, opened_at=old, cleared_at=cleared_at)
    remove_old_alerts()
    assert {*Alert.objects.values_list("subject", flat=True)} == {"recent", "open"}


def test_a_round_that_crashes_does_not_count_as_a_look_for_trouble(rounds, alice, monkeypatch):
    rounds.run()
    monkeypatch.setattr("gridconsole.alerts.spells.follow", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evaluate(rounds.now + timedelta(minutes=1))
    metrics = alice.get("/metrics", headers={"Authorization": f"Bearer {alice.token}"}).text
    (line,) = (each for each in metrics.splitlines() if each.startswith("gridconsole_alerts_evaluated"))
    assert float(line.split()[1]) == pytest.approx(rounds.now.timestamp(), abs=1)
