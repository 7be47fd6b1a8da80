from django.db import IntegrityError

from gridconsole.accounts.models import AuditEvent
from gridconsole.pools import requests, services
from gridconsole.pools.models import Pool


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
