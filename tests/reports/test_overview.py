from datetime import timedelta

import pytest
from django.utils import timezone

from gridconsole.control.tasks import remove_expired
from gridconsole.reports.models import PoolSample
from gridconsole.reports.samples import take_samples
from tests.control.leases import lasting_leases  # noqa: F401


def concerns(person):
    return [each["text"] for each in person.rest("GET", "/pools/default/overview").json()["concerns"]]


def test_an_empty_pool_says_what_it_lacks(alice):
    assert [text.split()[:2] for text in concerns(alice)] == [["No", "controller"], ["This", "pool"]]


@pytest.mark.usefixtures("lasting_leases")
def test_a_job_that_can_never_start_concerns_its_owner_and_operators(bench, alice, bob, operator):
    bench.node(cpus=2)
    job_id = alice.submit(cpus=3)
    assert (
        concerns(alice)
        == concerns(operator)
        == [f"Job {job_id} cannot start. No node has 3 cores; at 2 cores, 1 node would do."]
    )
    assert concerns(bob) == []


def test_samples_are_safe_to_repeat_and_expire(bench, alice):
    bench.node(cpus=2)
    alice.submit(task_count=5)
    bench.settle()
    now = timezone.now()
    for moment in (now - timedelta(hours=2), now, now):
        take_samples(moment)
    remove_expired()
    assert PoolSample.objects.filter(span_s=5).count() == 1
    (sample,) = alice.rest("GET", "/pools/default/samples").json()["items"]
    assert [sample[name] for name in ("cpus", "allocated_cpus", "running_tasks", "queued_tasks")] == [2, 2, 2, 3]
