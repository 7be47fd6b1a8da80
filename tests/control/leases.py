from datetime import timedelta

import pytest
from django.db.models.functions import Now

from gridconsole.control import lease

_LASTING_S = 3600


@pytest.fixture
def lasting_leases(monkeypatch):
    """A bench renews its lease only when it is stepped, so in a stall its pool would seem to have no controller."""
    monkeypatch.setattr(lease, "_EXPIRY", Now() + timedelta(seconds=_LASTING_S))
    for vendor, sql in lease._EXPIRY_SQL.items():
        monkeypatch.setitem(lease._EXPIRY_SQL, vendor, sql.replace(f"{lease.LEASE_S} seconds", f"{_LASTING_S} seconds"))
