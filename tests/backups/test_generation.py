"""Agents that have seen more than the database remembers. A rolled-back transaction stands for the lost time."""

import contextlib
import itertools
from collections import Counter
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from gridconsole import bridge_protocol as wire
from gridconsole.accounts.models import User
from gridconsole.bridges.models import Bridge
from gridconsole.jobs.models import Attempt, Job
from gridconsole.jobs.output import Output, store_chunk
from gridconsole.launcher.backups import generation
from gridconsole.protocol import Outcome
from tests.bridges.scripted import ScriptedBridge, ok


@pytest.fixture
def forgotten(bench):
    @contextlib.contextmanager
    def forgotten():
        taken_at = timezone.now()
        with transaction.atomic():
            yield
            transaction.set_rollback(True)
        bench.uplink, bench.downlink = [], []
        generation.begin(taken_at)
        bench.restart()
        bench.settle()
        for agent in bench.agents.values():
            agent.heartbeat()
        bench.settle()

    return forgotten


def state_of(job_id):
    return Job.objects.get(id=job_id).state


def test_later_work_is_ended_and_its_ids_and_epochs_are_not_used_again(bench, alice, forgotten):
    node = bench.node(cpus=2)
    survivor = alice.submit()
    bench.settle()
    with forgotten():
        for _ in range(3):
            bench.restart()
        node.heartbeat()
        lost = alice.submit()
        bench.settle()
        assert node.jobs_running == [survivor, lost]
        seen = set(node.seen)
    assert node.jobs_running == [survivor]
    new = alice.submit()
    bench.run_to_the_end()
    assert new > lost and Attempt.objects.get(job=new).id > max(seen)
    assert (state_of(survivor), state_of(new)) == ("completed", "completed") and Attempt.objects.count() == 2
    bench.check_books()


def test_a_claim_that_went_on_to_later_tasks_is_settled(bench, alice, forgotten):
    node = bench.node()
    array = alice.submit(task_count=5000)

    def finish(count):
        for _ in range(count):
            bench.settle()
            node.finish_all()
        bench.settle()

    finish(3)
    [claim] = node.running
    with forgotten():
        finish(Attempt.objects.filter(claim_id=claim).count() + 1)
        assert list(node.running) == [claim]
    assert claim not in node.running
    finish(20)
    assert Attempt.objects.filter(job=array, state="completed").count() == 23
    assert not Attempt.objects.filter(claim_id=claim)
    bench.check_books()


@pytest.mark.parametrize("pending", ["nothing", "release", "retry"])
def test_a_task_that_is_not_rerunnable_does_not_start_again(bench, alice, forgotten, pending):
    node = bench.node()
    job = alice.submit(rerunnable=False, hold=pending == "release")
    if pending == "retry":
        bench.run_to_the_end(Outcome.FAILED, 1)
    if pending != "nothing":
        ok(alice.rest("POST", f"/jobs/{job}/{pending}"))
    with forgotten():
        bench.run_to_the_end()
        assert state_of(job) == "completed"
        started = Counter(node.started)
    assert state_of(job) == "held" and node.started == started
    ok(alice.rest("POST", f"/jobs/{job}/release"))
    bench.run_to_the_end()
    assert state_of(job) == "completed"


def test_restoring_one_backup_twice_makes_two_generations(bench, alice, monkeypatch):
    node, taken_at, now, jobs = bench.node(), timezone.now(), timezone.now, []
    for minutes in (5, 10):
        monkeypatch.setattr(timezone, "now", lambda minutes=minutes: now() + timedelta(minutes=minutes))
        with transaction.atomic():
            generation.begin(taken_at)
            for _ in range(3 if minutes == 5 else 1):
                bench.restart()
                node.heartbeat()
                jobs.append(alice.submit())
                bench.run_to_the_end()
                assert state_of(jobs[-1]) == "completed"
            transaction.set_rollback(True)
    assert jobs == sorted(set(jobs)) and len(node.seen) == 4


def test_a_task_that_carries_on_keeps_its_later_output(bench, alice, forgotten):
    node, job = bench.node(), alice.submit()
    bench.settle()
    attempt = Attempt.objects.get()
    store_chunk(attempt.node, attempt.id, "stdout", 0, b"before")
    with forgotten():
        store_chunk(attempt.node, attempt.id, "stdout", 6, b"lost")
    assert store_chunk(attempt.node, attempt.id, "stdout", 10, b"after") == 15
    node.finish(attempt.claim_id, stdout=b"end", stdout_size=20)
    bench.settle()
    output, whole = Output(Attempt.objects.get(job=job), "stdout"), b"before\0\0\0\0after\0\0end"
    assert output.size == len(whole)
    for start, stop in itertools.combinations(range(len(whole) + 2), 2):
        assert b"".join(output.read(start, stop)) == whole[start:stop]


def test_users_go_on_being_numbered_within_the_nodes_uid_ranges(alice):
    generation.begin(timezone.now())
    assert User.objects.create_user("next").id == alice.user.id + 1


def test_a_bridge_is_told_to_start_afresh_and_gets_new_ids(admin):
    bridge = ScriptedBridge.of_new_pool(admin, "cluster", "slurm")
    ok(bridge.join())
    bridge.hello()
    Bridge.objects.update(next_id=5, ids_stop=100)
    generation.begin(timezone.now())
    assert bridge.post("report", wire.Report(bridge.session, 1, wire.NODES)).status_code == 409
    assert bridge.hello().session and Bridge.objects.get().ids_stop == 0
