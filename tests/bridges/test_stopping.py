import signal
import threading
from types import SimpleNamespace

import pytest

from gridagent.bridges.bridge import _Threads
from tests.rig import PATIENCE_S, until


def test_a_bridge_stops_whichever_of_its_threads_takes_the_signal(monkeypatch):
    def take_a_signal(*_):
        until(lambda: len(session.over._cond._waiters) == 3)  # The main thread, and the other two duties.
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        session.over.wait(PATIENCE_S)

    session = SimpleNamespace(over=threading.Event(), welcome=SimpleNamespace(unfinished=[]))
    monkeypatch.setattr(_Threads, "_poller_of", lambda *_: None)
    for duty in ("_check", "_serve_reads"):
        monkeypatch.setattr(_Threads, duty, lambda _: session.over.wait())
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            _Threads(None, SimpleNamespace(queues=[]), session).run(take_a_signal)
        assert not session.over.is_set()
    finally:
        session.over.set()
        signal.signal(signal.SIGUSR1, usual)
