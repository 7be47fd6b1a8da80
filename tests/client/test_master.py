"""The master, against scripted workers on a clock that the test moves."""

import pytest

from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.client.streams.master import Master
from gridconsole.stream_protocol import Answer, Answers, Calls, Dismiss, Hungry, Roster, Seat


class Kept(Lane):
    def __init__(self):
        super().__init__()
        self.answers = []

    def settle(self, call, answer, task):
        self.answers.append((call.id, answer.kind, task))


class Scripted(Master):
    def __init__(self, calls, tasks, **options):
        super().__init__(7, **{"reruns": 1, **options})
        self.lane, self.held, self.dismissed, self.now = Kept(), {}, [], 0.0
        for number in range(calls):
            self.add(Call(number, self.lane, b"", b"call"))
        self.seat(*tasks)

    def send(self, attempt, message):
        if isinstance(message, Dismiss):
            self.dismissed.append(attempt)
        elif isinstance(message, Calls):
            self.held.setdefault(attempt, []).extend(number for number, _ in message.calls)

    def seat(self, *tasks, draining=()):
        self.hear(Roster([Seat(each, each, "n1", True, each in draining) for each in tasks], "running", False, 0, 9))
        self.attend(self.now)

    def tell(self, task, message):
        self.on_message(task, message)
        self.attend(self.now)

    def answer(self, task, kind="ok", each_s=0.001):
        held = self.held.pop(task)
        self.tell(task, Answers([Answer(number, kind, b"") for number in held], each_s * len(held), []))


def test_a_quick_worker_is_handed_many_calls_at_once_and_a_slow_one_a_single_call():
    master = Scripted(10_000, [0, 1])
    assert master.held == {0: [0], 1: [1]}
    for _ in range(5):
        master.answer(0, each_s=0.001)
        master.answer(1, each_s=2)
    assert (len(master.held[0]), len(master.held[1])) == (41, 1)


def test_calls_that_are_given_back_go_to_another_until_the_first_is_hungry():
    master = Scripted(3, [0])
    master.tell(0, Answers([], 0, master.held.pop(0)))
    assert not master.held
    master.seat(0, 1)
    assert master.held == {1: [0]}
    master.tell(0, Hungry())
    assert master.held == {1: [0], 0: [1]}


@pytest.mark.parametrize(("kind", "reruns", "runs"), [("lost", 2, 3), ("evicted", 2, 9), ("evicted", 0, 1)])
def test_reruns_are_bounded_and_an_eviction_is_free_unless_there_are_to_be_none(kind, reruns, runs):
    master, seen = Scripted(1, [0], reruns=reruns), 0
    while master.held and seen < 9:
        master.answer(0, kind)
        seen += 1
    assert seen == runs and master.lane.answers == ([] if runs == 9 else [(0, "lost", 0)])


def test_a_call_that_crossed_its_workers_last_word_is_not_blamed():
    master = Scripted(1, [0], reruns=0)
    master.tell(0, Answers([], 0, [], is_last=True))
    master.seat(1)
    master.answer(1)
    assert master.lane.answers == [(0, "ok", 1)]


def test_a_worker_that_vanishes_loses_its_calls():
    master = Scripted(1, [0], reruns=0)
    master.seat()
    assert master.lane.answers == [(0, "lost", 0)] and not master.unsettled


@pytest.mark.parametrize("is_allowed", [False, True])
def test_a_straggler_is_duplicated_only_if_that_is_allowed_and_settled_once(is_allowed):
    master = Scripted(2, [0, 1], duplicates=is_allowed)
    master.answer(1)
    assert master.held == {0: [0]}
    master.attend(1.0)
    assert master.held == ({0: [0], 1: [0]} if is_allowed else {0: [0]})
    for task in sorted(master.held, reverse=True):
        master.answer(task)
    assert master.lane.answers == [(1, "ok", 1), (0, "ok", int(is_allowed))]


def test_a_draining_worker_is_dismissed_once_it_has_answered():
    master = Scripted(5, [0])
    master.seat(0, draining=[0])
    assert not master.dismissed
    master.answer(0)
    assert master.dismissed == [0] and not master.held
