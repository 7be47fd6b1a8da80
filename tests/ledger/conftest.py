import pytest

from gridconsole.ledger import copying, store


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(store, "_PAUSE_S", 0)
    monkeypatch.setattr(copying, "_PAUSE_S", 0)
