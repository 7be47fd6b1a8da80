from datetime import timedelta

import pytest
from django.db.models import F

from gridagent.runner.execution import time_limit_reason
from gridconsole.jobs.models import Attempt
from gridconsole.protocol import Outcome


@pytest.fixture
def ran(bench, alice):
    bench.node(cpus=4, memory_mb=65536)

    def run(run_s, peak_mb, reason="", by=alice, **fields):
        job_id = by.submit(**{"script": "./fit 1", "task_count": 3, **fields})
        bench.run_to_the_end(*((Outcome.FAILED, 1) if reason else ()))
        ended = {"ended_at": F("started_at") + timedelta(seconds=run_s), "peak_memory_mb": peak_mb, "reason": reason}
        Attempt.objects.filter(job_id=job_id).update(**ended)
        return job_id

    return run


def suggested(person, **sketch):
    found = person.rest("POST", "/jobs/suggestion", sketch or {"script": "./fit 1"}).json()
    return found["time_limit_s"], found["memory_mb"]


def test_it_covers_the_most_that_similar_tasks_used(ran, alice):
    ran(600, 3000), ran(1300, 900)
    assert suggested(alice) == suggested(alice, command=["./fit", "1"]) == (1800, 4096)


def test_other_people_other_sizes_crashes_and_too_few_tasks_say_nothing(ran, alice, bob):
    ran(600, 900, by=bob), ran(600, 900, cpus=2), ran(1, 10, "It exited with 1."), ran(600, 900, task_count=2)
    assert suggested(alice) == (None, None)


def test_the_closest_likeness_with_enough_tasks_counts(ran, alice):
    ran(60, 100), ran(3000, 100, script="./fit 2"), ran(20000, 100, script="./other", name="sweep-1")
    assert suggested(alice)[0] == 120
    assert suggested(alice, script="./fit 3")[0] == 5400
    assert suggested(alice, script="./fit 3", name="sweep-1")[0] == suggested(alice, name="sweep-2")[0] == 8 * 3600


def test_scripts_that_only_begin_alike_are_not_the_same_command(ran, alice):
    modules = "module load compilers\n" * 25
    ran(60, 100, script=f"{modules}./check"), ran(3000, 100, script=f"{modules}./fit 1")
    limits = [suggested(alice, script=modules + last)[0] for last in ("./check", "./fit 1", "./fit 2", "./train")]
    assert limits == [120, 5400, 5400, None]


def test_a_limit_that_ended_a_task_is_doubled_until_one_completes_past_it(ran, alice):
    ran(100, 100), ran(3601, 100, time_limit_reason(3600, 3601), time_limit_s=3600)
    assert suggested(alice) == (7200, 128)
    ran(4000, 100)
    assert suggested(alice) == (5400, 128)


def test_what_was_never_measured_is_not_suggested(ran, alice):
    ran(5, 2000, "Ended at its memory limit of 1 GiB; its peak was 2000 MiB."), ran(0.01, None, script="quick")
    assert (suggested(alice), suggested(alice, script="quick")) == ((None, 4096), (60, None))


def test_the_form_is_told_only_when_there_is_something_to_say(ran, alice):
    ran(600, 900)
    assert b"a time limit of 15m and 1536 MiB" in alice.post("/submit/suggestion", {"command": "./fit 1\r\n"}).content
    for typed in ({}, {"command": "./fit 1", "cpus": "x"}, {"command": "./fit 1", "cpus": "0"}, {"name": "\0"}):
        assert not alice.post("/submit/suggestion", typed).content.strip()
