import pytest

from gridconsole import batches
from gridconsole.ledger import copying


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(batches, "PAUSE_S", 0)
    monkeypatch.setattr(copying, "_PAUSE_S", 0)
