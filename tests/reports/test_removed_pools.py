"""A pool is removed after periodic work has read it, and before that work has written its rows."""

from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

from gridconsole.pools.models import Pool
from gridconsole.reports import rollup, samples, task_totals
from gridconsole.reports.models import PoolSample

pytestmark = pytest.mark.django_db(transaction=True)  # Foreign keys are checked at a commit.


@pytest.fixture(autouse=True)
def two_pools():
    for name in ("a-doomed", "kept"):
        Pool.objects.create(name=name)


def remove_pool():
    Pool.objects.filter(name="a-doomed").delete()


@pytest.fixture
def remove_pool_after(monkeypatch):
    def arrange(owner, name):
        original = getattr(owner, name)

        def then_remove(*arguments):
            result = original(*arguments)
            remove_pool()
            return result

        monkeypatch.setattr(owner, name, then_remove)

    return arrange


def test_the_next_pass_samples_the_rest(remove_pool_after):
    remove_pool_after(samples, "_sample")
    now = timezone.now()
    samples.take_samples(now)
    samples.take_samples(now + timedelta(seconds=5))
    assert PoolSample.objects.filter(pool__name="kept").count() == 1


def test_the_other_pools_tasks_are_added_up(monkeypatch):
    pools = list(Pool.objects.all())
    monkeypatch.setattr(Pool.objects, "all", lambda: pools)
    remove_pool()
    task_totals.add_up_tasks()
    assert task_totals.TaskTotal.objects.filter(pool__name="kept").exists()


def test_the_other_pools_samples_are_rolled_up(remove_pool_after):
    now = timezone.now()
    samples.take_samples(now - timedelta(minutes=20))
    samples.take_samples(now)
    remove_pool_after(rollup.Tally, "as_columns")
    samples.remove_old_samples(now)
    assert PoolSample.objects.filter(pool__name="kept", span_s=rollup.TIERS[1].span_s).exists()


def test_a_broken_constraint_is_not_hidden_while_every_pool_is_there(monkeypatch):
    monkeypatch.setattr(samples.idleness, "save", lambda rows: Pool.objects.create(name="kept"))
    with pytest.raises(IntegrityError):
        samples.take_samples(timezone.now())
