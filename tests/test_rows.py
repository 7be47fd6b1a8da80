"""Reading round the ORM gives what the ORM would."""

from dataclasses import astuple

import pytest
from django.utils import timezone

from gridconsole import rows
from gridconsole.jobs import snapshot
from gridconsole.jobs.models import Job
from gridconsole.pools.models import Node


def test_only_gives_each_kind_of_field_and_reads_the_rest_on_demand(pool):
    fields = {"labels": {"Rack": '"é"'}, "retired_at": timezone.now(), "draining": True, "load_average": 2.0}
    Node.objects.create(name="b", pool=pool, cpus=3, moving_to=pool, **fields)
    Node.objects.create(name="a", pool=pool)
    first, second = rows.only(Node.objects.all(), "moving_to", "scores", *fields)
    assert {name: getattr(first, name) for name in fields} == fields
    assert (type(first.draining), type(first.load_average)) == (bool, float)
    assert (first.moving_to, first.cpus, second.name, second.retired_at, second.scores) == (pool, 3, "a", None, None)
    assert rows.only(Node.objects.none(), "name") == []


@pytest.mark.parametrize(("is_gpu_out", "queries"), [(False, 1), (True, 2)])
def test_nodes_are_read_for_the_scheduler_all_at_once(bench, operator, django_assert_num_queries, is_gpu_out, queries):
    bench.node("plain", draining=True, labels={"Rack": '"r1"'})
    bench.node("gpu", gpus=2, attributes={"Fast": "true"})
    if is_gpu_out:
        assert operator.rest("POST", "/nodes/gpu/gpus/take-out", {"gpu": "GPU-gpu-1", "reason": "Fan"}).json()
        bench.settle()
    with django_assert_num_queries(queries):
        found = Node.objects.for_scheduler()
    assert [astuple(each) for each in found.values()] == [astuple(row.for_scheduler()) for row in Node.objects.all()]
    assert any(each.withheld_gpus for each in found.values()) == is_gpu_out


def test_jobs_are_read_for_the_scheduler_all_at_once(alice, admin, django_assert_num_queries):
    alice.submit(gpus=1, gpus_optional=True, attributes={"Desk": '"é"'}, priority=3), admin.submit(time_limit_s=60)
    with django_assert_num_queries(2):
        found = [snapshot.for_scheduler(row) for row in snapshot.to_match(Job.objects.all())]
    expected = map(snapshot.for_scheduler, Job.objects.order_by("id"))
    assert [(job.id, job.request, job.priority, job.submitted_at) for job in found] == [
        (job.id, job.request, job.priority, job.submitted_at) for job in expected
    ]
