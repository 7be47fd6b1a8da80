"""Hands calls to a job's workers as each has room, reruns those that are lost, and says how many workers it wants."""

import itertools
import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from gridconsole.client.errors import GridError
from gridconsole.client.streams.caller import Caller
from gridconsole.client.streams.lanes import Call, Lane
from gridconsole.client.streams.pace import MOST_BYTES, Pace
from gridconsole.formats.text import counted
from gridconsole.stream_protocol import Answer, Answers, Calls, Dismiss, Hello, Hungry, Load, Message, Roster, Seat

_REPORT_EVERY_S = 1.0
_ASK_EVERY_S = 0.02
_LEAST_STRAGGLE_S = 0.25
_STRAGGLES_AT_TIMES = 2
_REFUSED_REST_S = 1.0


@dataclass(eq=False, slots=True)
class _Worker:
    seat: Seat
    pace: Pace = field(default_factory=Pace)
    calls: dict[int, Call] = field(default_factory=dict)
    held_bytes: int = 0
    hungry_at: float = 0.0
    greeted_at: float | None = None
    is_dismissed: bool = False

    def has_room(self, now: float) -> bool:
        is_willing = self.hungry_at <= now and self.seat.can_stream and not (self.seat.is_draining or self.is_dismissed)
        return is_willing and len(self.calls) <= self.pace.window // 2 and self.held_bytes < MOST_BYTES

    def release(self, call_id: int) -> Call | None:
        """It, if this worker had it and it is still to be settled."""
        if (call := self.calls.pop(call_id, None)) is None:
            return None
        call.copies -= 1
        self.held_bytes -= len(call.rest)
        return None if call.is_settled else call


class Master(Caller):
    def __init__(self, job_id: int, *, reruns: int, duplicates: bool = False) -> None:
        super().__init__(job_id)
        self._reruns, self._duplicates = reruns, duplicates
        self._workers: dict[int, _Worker] = {}
        self._lanes: dict[Lane, None] = {}  # Those with calls waiting.
        self._settled_in: set[Lane] = set()
        self._now = self._reported_at = 0.0
        self._answered = Counter[int]()
        self._most_wanted = 0
        self._last_report: tuple[Load, Roster] | None = None
        self.unsettled = 0
        self.is_closing = False  # It has no more calls to make, and wants no workers.

    def add(self, call: Call) -> None:
        self.unsettled += 1
        self._line_up(call)

    def _line_up(self, call: Call) -> None:
        call.lane.put(call)
        self._lanes[call.lane] = None

    def move_to(self, job_id: int) -> None:
        """From one that has been cancelled, whose workers may not all have ended yet."""
        self.hear(Roster([], "cancelled", True, 0, 0))
        self.job_id, self.roster, self._last_report = job_id, None, None
        self._outbox.clear()

    def purge(self) -> None:
        """Drops the waiting calls that have been cancelled."""
        for lane in self._lanes:
            before = len(lane.waiting)
            lane.purge()
            self.unsettled -= before - len(lane.waiting)

    @property
    def why_idle(self) -> str:
        if self.roster and not self.roster.seats:
            return f"No worker is running. {self.roster.why}".strip()
        is_any_ready = any(each.calls or each.hungry_at < math.inf for each in self._workers.values())
        return "" if is_any_ready else "No worker was free, or none has yet said that it is ready."

    # What it hears

    def on_roster(self, roster: Roster) -> None:
        before, self._workers = self._workers, {}
        for seat in roster.seats:
            worker = self._workers[seat.attempt] = before.pop(seat.attempt, _Worker(seat))
            worker.seat = seat
        for worker in before.values():
            self._lose_all(worker, "Its worker vanished.")

    def on_refusal(self, attempt: int, why: str) -> None:
        worker = self._workers[attempt]
        self._lose_all(worker, why)
        self._workers[attempt] = _Worker(worker.seat, worker.pace, hungry_at=self._now + _REFUSED_REST_S)

    def on_message(self, attempt: int, message: Message) -> None:
        worker = self._workers[attempt]
        match message:
            case Hello() if worker.greeted_at is not None:
                worker.pace.round_trip_s = min(1.0, time.monotonic() - worker.greeted_at)
            case Hungry():
                worker.hungry_at = 0.0
            case Answers():
                self._take_answers(worker, message)

    def _take_answers(self, worker: _Worker, news: Answers) -> None:
        if news.busy_s > 0 and news.answers:
            worker.pace.learn(news)
        for answer in news.answers:
            if (call := worker.release(answer.id)) is None:
                continue
            if answer.kind in ("lost", "evicted"):
                self._lose(worker, call, answer.data.decode(errors="replace"), is_blamed=answer.kind == "lost")
            else:
                self._settle(worker, call, answer)
        worker.is_dismissed |= news.is_last
        for call in map(worker.release, list(worker.calls) if news.is_last else news.returned):
            worker.hungry_at = math.inf
            if call and not call.copies:
                self._line_up(call)

    def _settle(self, worker: _Worker, call: Call, answer: Answer) -> None:
        call.is_settled = True
        self.unsettled -= 1
        self._answered[worker.seat.task] += 1
        call.lane.settle(call, answer, worker.seat.task)
        self._settled_in.add(call.lane)

    def _lose_all(self, worker: _Worker, why: str) -> None:
        for call in filter(None, map(worker.release, list(worker.calls))):
            self._lose(worker, call, why, is_blamed=True)

    def _lose(self, worker: _Worker, call: Call, why: str, *, is_blamed: bool) -> None:
        call.losses += is_blamed or not self._reruns
        if call.copies:
            return
        if call.losses <= self._reruns:
            self._line_up(call)
        else:
            where = f"task {worker.seat.task} of job {self.job_id}, on node {worker.seat.node}"
            text = f"The call lost its worker {counted(call.losses, 'time')}. The last was {where}: {why}"
            self._settle(worker, call, Answer(call.id, "lost", text.encode()))

    # What it says

    def attend(self, now: float) -> float:
        self._now = now
        while self._settled_in:
            self._settled_in.pop().flush()
        if self.roster is None:
            return math.inf
        if not self.is_closing and (self.roster.failure or self.roster.state == "cancelled"):
            raise GridError(self.roster.failure or f"Job {self.job_id}, which had the workers, was cancelled.")
        self._most_wanted = max(self._most_wanted, self._demand)
        due_at = self._hand_out(self.roster)
        for worker in self._workers.values():
            if not worker.is_dismissed and (self.is_closing or (worker.seat.is_draining and not worker.calls)):
                worker.is_dismissed = True
                self.send(worker.seat.attempt, Dismiss(at_once=self.is_closing))
        return min(due_at, self._report(self.roster))

    @property
    def _running(self) -> int:
        return self.unsettled - sum(len(lane.waiting) for lane in self._lanes)

    @property
    def _demand(self) -> int:
        return self._running + sum(lane.open_count for lane in self._lanes)

    def _hand_out(self, roster: Roster) -> float:
        """Returns when a call may have become a straggler."""
        self._lanes = {lane: None for lane in self._lanes if lane.waiting}
        if not (self._lanes or (self._duplicates and self.unsettled)):
            return math.inf
        takers = [each for each in self._workers.values() if each.has_room(self._now)]
        takers.sort(key=lambda each: each.pace.slowness)
        if roster.crowd:  # Other callers would all choose the same one.
            takers[: roster.crowd + 1] = random.sample(first := takers[: roster.crowd + 1], len(first))
        demand, whole_speed = self._demand, sum(each.pace.calls_per_s for each in self._workers.values()) or 1.0
        for worker in takers:
            # Beyond its share, a slow worker would sit on calls while a quick one went without.
            share = max(1, math.ceil(demand * worker.pace.calls_per_s / whole_speed))
            self._send_calls(worker, self._take(worker, min(worker.pace.window, share) - len(worker.calls)))
        idle = [each for each in takers if not each.calls]
        return self._duplicate(idle) if self._duplicates and idle else math.inf

    def _take(self, worker: _Worker, count: int) -> list[Call]:
        calls, room = list[Call](), MOST_BYTES - worker.held_bytes
        while len(calls) < count and room > 0 and (lanes := [lane for lane in self._lanes if lane.open_count]):
            lane = min(lanes, key=lambda each: each.waiting[0][0]) if len(lanes) > 1 else lanes[0]
            if (call := lane.take()).has_begun or lane.begins(call):
                room -= len(call.rest) + (0 if calls and calls[-1].head == call.head else len(call.head))
                calls.append(call)
            else:
                self.unsettled -= 1
        return calls

    def _send_calls(self, worker: _Worker, calls: list[Call]) -> None:
        for call in calls:
            call.has_begun, call.sent_at, call.copies = True, self._now, call.copies + 1
            worker.calls[call.id] = call
            worker.held_bytes += len(call.rest)
        for (head, shared), alike in itertools.groupby(calls, lambda call: (call.head, call.shared)):
            worker.greeted_at = worker.greeted_at or self._now
            self.send(worker.seat.attempt, Calls(head, list(shared), [(call.id, call.rest) for call in alike]))

    def _duplicate(self, idle: list[_Worker]) -> float:
        """Gives each the oldest call that has had much longer than it would need itself."""
        alone = (call for worker in self._workers.values() for call in worker.calls.values() if call.copies == 1)
        stragglers = sorted((call for call in alone if not call.is_settled), key=lambda call: call.sent_at)
        for worker, call in zip(idle, stragglers, strict=False):
            due_at = call.sent_at + max(_LEAST_STRAGGLE_S, _STRAGGLES_AT_TIMES * (worker.pace.typical_s or 0))
            if due_at > self._now:
                return due_at
            self._send_calls(worker, [call])
        return math.inf

    def take_load(self, *, is_last: bool = False) -> Load:
        for unsent in self._outbox if is_last else ():
            self._answered.update(unsent.answered if isinstance(unsent, Load) else {})
        answered, self._answered = dict(self._answered), Counter()
        wanted, self._most_wanted = max(self._most_wanted, self._demand), 0
        if is_last or self.is_closing:
            return Load(0, 0, 0, answered, is_last, self.is_closing)
        return Load(self.unsettled - self._running, self._running, wanted, answered)

    def _report(self, roster: Roster) -> float:
        """Each second while there is anything to tell, and at once when it needs a change of workers."""
        load, last_roster = self._last_report or (None, None)
        wanted = min(self._demand, roster.most_workers)
        is_short = wanted > len(roster.seats) + roster.queued and (load is None or wanted > load.wanted)
        is_short |= wanted > len(roster.seats) + roster.queued and roster is not last_roster
        is_urgent = is_short or (self.is_closing and not (load and load.is_closing and roster is last_roster))
        if not (is_urgent or self.unsettled or self._answered or (load and load.wanted)):
            return math.inf
        if self._now >= (due_at := self._reported_at + (_ASK_EVERY_S if is_urgent else _REPORT_EVERY_S)):
            self._last_report, self._reported_at = (self.take_load(), roster), self._now
            self._outbox.append(self._last_report[0])
            return self._now + _REPORT_EVERY_S
        return due_at
