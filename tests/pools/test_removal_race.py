import pytest
from django.db import IntegrityError, connection
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent
from gridconsole.pools import requests, services
from gridconsole.pools.models import Pool
from gridconsole.reports.samples import take_samples
from tests.storage.test_races import in_thread


def test_a_pool_is_removed_although_a_row_for_it_came_in_meanwhile(admin, monkeypatch):
    def record_and_fail_once(*arguments):
        record(*arguments)
        if failures:
            raise failures.pop()

    services.add_pool("test", requests.NewPool(name="old"))
    record, failures = services.audit.record, [IntegrityError()]
    monkeypatch.setattr(services.audit, "record", record_and_fail_once)
    assert admin.rest("DELETE", "/pools/old").status_code < 300
    assert not failures and not Pool.objects.filter(name="old").exists()
    assert AuditEvent.objects.filter(kind="pool", action="removed").count() == 1


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite runs one writer at a time")
@pytest.mark.django_db(transaction=True)
def test_a_pool_is_removed_although_it_is_sampled_once_its_samples_have_gone(admin):
    def sample_before_the_first_deletion(execute, sql, *rest):
        if sql.startswith('DELETE FROM "pools_pool" '):
            if not deletions:
                in_thread(lambda: take_samples(timezone.now())).result()
            deletions.append(sql)
        return execute(sql, *rest)

    services.add_pool("test", requests.NewPool(name="old"))
    deletions = []
    with connection.execute_wrapper(sample_before_the_first_deletion):
        assert admin.rest("DELETE", "/pools/old").status_code < 300
    assert len(deletions) == 2 and not Pool.objects.filter(name="old").exists()
