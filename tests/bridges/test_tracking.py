"""A queue's poller sends only changes, and takes absence for an end only from whole answers."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from gridagent.bridges import polling
from gridagent.bridges.adapter import History, Listing, Machines, NoHistory
from gridagent.bridges.programs import Failed
from gridagent.bridges.tracking import VANISHED
from gridagent.config import BridgeConfig
from gridconsole import bridge_protocol as wire
from tests.bridges.scripted import T0, ended, news, node, queued, running

CONFIG = BridgeConfig("", Path(), "front", None, True, poll_every=10, timeout=90, history_days=0)


class Polled:
    """Both the scheduler that a real poller asks and the session that it reports to."""

    def __init__(self):
        self.now, self.past = T0, []
        self.welcome = wire.Welcome("session", {"queue": {"old": "0-1"}}, {}, {}, ["n1", "n2"])

    def begin(self):
        self.poller = polling.QueuePoller(self, self, "queue", CONFIG)

    def listing(self, source):
        if self.failure:
            raise self.failure
        return self.listed

    def history(self, source, since, until):
        if isinstance(self.past, Exception):
            raise self.past
        return History({each.key: each for each in self.past})

    def machines(self):
        return self.listed

    def report_all(self, source, part, items):
        self.sent.setdefault(part, []).extend(items)
        return 0

    def poll(self, *jobs, problem="", failure=None, times=1):
        """What was sent, as each job's key and tasks."""
        self.listed, self.failure, self.sent = Listing({it.key: it for it in jobs}, problem=problem), failure, {}
        for _ in range(times):
            self.now += CONFIG.poll_every
            self.problem = self.poller._attempt()
        return [(each.key, *each.tasks) for each in self.sent.get("jobs", ())]


@pytest.fixture
def restarted(monkeypatch):
    polled = Polled()
    monkeypatch.setattr(polling, "time", SimpleNamespace(time=lambda: polled.now, monotonic=lambda: polled.now))
    polled.begin()
    return polled


@pytest.fixture
def queue(restarted):
    restarted.welcome.unfinished.clear()
    restarted.begin()
    return restarted


def vanished(indices):
    return wire.Tasks(indices, "failed", VANISHED)


def test_only_changes_are_sent(queue):
    others = [news(key, queued()) for key in range(2, 3000)]
    assert len(queue.poll(news(1, running(0), queued("1-9")), *others)) == 2999
    assert queue.poll(news(1, running(0), queued("1-9")), *others, times=2) == []
    assert queue.poll(news(1, running(0), running(1), queued("2-9")), *others) == [("1", running(1), queued("2-9"))]
    assert queue.poll(news(1, running(0), running(1), queued("2-9"), name="renamed"), *others) == [("1",)]


def test_the_end_of_a_job_that_left_the_queue_comes_from_history_once(queue):
    queue.poll(news(1, running()))
    queue.past = [news(1, ended(code=3))]
    assert queue.poll(times=30) == [("1", ended(code=3))]


def test_a_task_that_history_has_but_is_in_the_queue_again_has_not_ended(queue):
    queue.past = [news(1, ended(code=1))]
    assert queue.poll(news(1, queued()), times=5) == [("1", queued())]


@pytest.mark.parametrize("how", [{"problem": "Partial."}, {"failure": Failed("Down.")}, {"failure": KeyError("odd")}])
def test_a_partial_or_failed_poll_ends_nothing(queue, how):
    queue.poll(news(1, running()))
    assert queue.poll(times=10) == []
    assert queue.poll(times=30, **how) == [] and queue.problem
    assert queue.poll(times=10) == []
    assert queue.poll(times=10) == [("1", vanished("0"))]


def test_nothing_is_written_off_while_history_cannot_be_read(queue):
    queue.poll(news(1, running()))
    queue.past = Failed("slurmdbd is down.")
    assert queue.poll(times=50) == []
    queue.past = [news(1, ended())]
    assert queue.poll() == [("1", ended())]


def test_without_history_an_end_that_was_seen_is_recorded_and_one_that_was_not_is_written_off(queue):
    queue.past = NoHistory("There is none.")
    queue.poll(news(1, running(0), running(1), queued("2-3")))
    assert queue.poll(news(1, ended(1), queued("3")), times=10) == [
        ("1", ended(1), queued("3")),
        ("1", vanished("0,2")),
    ]
    assert [(each.job, each.task, each.run_s) for each in queue.sent["records"]] == [("1", 1, 60)]


def test_what_left_while_the_bridge_was_away_is_accounted_for(restarted):
    restarted.past = [news("old", ended(0))]
    assert restarted.poll(times=20) == [("old", ended(0)), ("old", vanished("1"))]


def test_a_submitted_job_that_is_never_listed_is_written_off(queue):
    queue.poller.expect("5", "0-2")
    assert queue.poll(times=20) == [("5", vanished("0-2"))]


def test_a_node_is_unlisted_only_by_a_whole_answer(queue):
    poller = polling.NodePoller(queue, queue, CONFIG, print)

    def poll(problem):
        queue.listed, queue.sent = Machines([node("n1")], None, [], problem), {}
        poller._attempt()
        return [each.name for each in queue.sent["nodes"]], queue.sent["unlisted_nodes"]

    assert [poll("Partial."), poll(""), poll("")] == [(["n1"], []), ([], ["n2"]), ([], [])]
