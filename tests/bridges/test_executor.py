"""The bridge carries out orders, and begins a submission at most once."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from gridagent.bridges import orders, programs
from gridagent.bridges.programs import Failed, Unanswered
from gridagent.bridges.session import Over
from gridagent.config import BridgeConfig
from gridconsole import bridge_protocol as wire
from tests.bridges.front_end import TAG, Folder, submission

SUBMIT = wire.Submit(1, "ali", TAG, submission())


class Scheduler:
    def __init__(self, journal):
        self.journal, self.asked, self.failure = journal, [], None

    def submit(self, order, folder):
        self.asked.append(order.tag)
        if self.failure:
            raise self.failure
        return "queue", "77"

    def act(self, acts, account):
        self.asked.append([each.key for each in acts])
        if any(each.key == "bad" for each in acts):
            raise Failed("Access denied.")

    def given(self, *batch, allows_control=True):
        """By a bridge that has just started. Returns the state of each outcome."""
        batches, self.outcomes = [list(batch)], []

        def call(route, asking, answer):
            self.outcomes += asking.outcomes
            if not batches:
                raise Over
            return batches.pop()

        session, poller = SimpleNamespace(id="s", call=call, fetch=None), SimpleNamespace(refresh=lambda patience: None)
        config = BridgeConfig("", Path(), "front", None, allows_control, 10, 90, 0)
        with pytest.raises(Over):
            orders.Executor(session, self, lambda source: poller, self.journal, config).run()
        return [each.state for each in self.outcomes]


@pytest.fixture
def scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "account_named", lambda name: Folder().account)
    monkeypatch.setattr(orders, "JobFolder", lambda *_: Folder())
    return Scheduler(tmp_path)


@pytest.mark.parametrize(
    ("failure", "state"),
    [(None, "done"), (Failed("No."), "refused"), (Unanswered("Slow."), "uncertain"), (KeyError("odd"), "uncertain")],
)
def test_a_submission_that_is_delivered_again_gets_the_same_answer(scheduler, failure, state):
    scheduler.failure = failure
    assert scheduler.given(SUBMIT) == [state]
    first, scheduler.failure = scheduler.outcomes, None
    scheduler.given(SUBMIT)
    assert (scheduler.outcomes, scheduler.asked) == (first, [TAG])


def test_a_submission_during_which_the_bridge_died_is_not_begun_again(scheduler):
    scheduler.failure = SystemExit()
    with pytest.raises(SystemExit):
        scheduler.given(SUBMIT)
    assert (scheduler.given(SUBMIT), scheduler.asked) == (["uncertain"], [TAG])


def test_a_read_only_bridge_refuses_whatever_the_console_says(scheduler):
    batch = SUBMIT, wire.Act(2, "cancel", "queue", "5", "ada"), wire.Drain(3, ["n1"], "fan")
    assert (scheduler.given(*batch, allows_control=False), scheduler.asked) == (["refused"] * 3, [])


def test_like_actions_go_together_and_a_refusal_is_traced_to_its_job(scheduler):
    acts = [wire.Act(at, "cancel", "queue", key, "ada") for at, key in enumerate(["5", "bad", "6"])]
    assert scheduler.given(*acts) == ["done", "refused", "done"]
    assert scheduler.asked[0] == ["5", "bad", "6"]


def test_an_order_that_goes_wrong_in_an_unforeseen_way_does_not_end_the_bridge(scheduler):
    """It would be delivered again to the next one, and end that too."""
    scheduler.change = lambda order: int("not a number")
    assert scheduler.given(wire.Drain(0, ["n1"], "fan"), SUBMIT) == ["uncertain", "done"]


@pytest.mark.parametrize("name", ["root", "daemon", "nobody", "no such account"])
def test_the_bridge_never_acts_as_root_or_a_system_account(name):
    with pytest.raises(Failed, match="account"):
        programs.account_named(name)


def test_a_program_that_times_out_may_have_done_its_work_and_one_that_fails_has_not():
    with pytest.raises(Unanswered, match="did not answer"):
        programs.run(["sleep", "60"], 0.05)
    with pytest.raises(Failed, match=r"^no$") as raised:
        programs.run(["sh", "-c", "echo no >&2; exit 1"], 30)
    assert raised.type is Failed
