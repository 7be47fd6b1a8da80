"""A fault run that could not fail would show nothing."""

import os
from types import SimpleNamespace

import pytest

from tests.faults.injecting import Harm
from tests.faults.judging import broken_promises
from tests.faults.load import Acknowledged, Note, uptime_s

NO_PROCESS = 2**22 + 1


def note(event, attempt=1, job=7, pid=NO_PROCESS, at=100.0):
    return Note(event, "key", job, 0, attempt, "n1", pid, at)


def judged(notes, exit_codes=(0,), output=None, rerunnable=True, name="key", harms=()):
    attempts = [
        SimpleNamespace(number=number, exit_code=code, node="n1", state="", reason="")
        for number, code in enumerate(exit_codes, 1)
    ]
    task = SimpleNamespace(index=0, state="completed", attempts=attempts)
    console = SimpleNamespace(
        job=lambda _: SimpleNamespace(name=name),
        tasks=lambda _: SimpleNamespace(items=[task]),
        output=lambda *_: (output or f"key 0 {len(attempts)} {NO_PROCESS}").encode(),
    )
    found = broken_promises(console, [Acknowledged("key", 7, 1, rerunnable)], notes, list(harms))
    return [each.partition(":")[0] for each in found]


ONCE = [note("start"), note("end")]
TWICE = [note("start"), note("start", 2), note("end", 2)]
HARMED = [Harm("n1", 101, 130)]
EVER_HARMED = [Harm("n1", 0, float("inf"))]


@pytest.mark.parametrize(
    ("notes", "told", "broken"),
    [
        (ONCE, {}, []),
        (TWICE, {"exit_codes": (None, 0), "harms": HARMED}, []),
        (TWICE, {"exit_codes": (None, 0)}, ["Running work was lost, though its node was sound"]),
        (TWICE, {"exit_codes": (0, 0), "harms": HARMED}, ["A task has not exactly one result"]),
        (ONCE, {"exit_codes": (None,), "harms": HARMED}, ["A task has not exactly one result"]),
        (
            TWICE,
            {"exit_codes": (None, 0), "harms": HARMED, "rerunnable": False},
            ["A task that is not rerunnable started twice"],
        ),
        (ONCE[:1], {}, ["The result on record is not one that the task produced"]),
        (ONCE, {"output": "another's"}, ["The result on record is not one that the task produced"]),
        (ONCE, {"name": "another"}, ["An acknowledged job was lost"]),
        ([*ONCE, note("overbooked")], {}, ["A core or GPU was overbooked"]),
        ([*ONCE, note("end", job=8)], {}, ["One submission made two jobs"]),
        ([note("start", pid=os.getpid(), at=uptime_s()), *ONCE], {"harms": EVER_HARMED}, ["An orphan was left"]),
        ([note("start", pid=os.getpid(), at=-5), *ONCE], {"harms": EVER_HARMED}, []),  # Its pid is now another's.
    ],
)
def test_each_broken_promise_is_found(notes, told, broken):
    assert judged(notes, **told) == broken
