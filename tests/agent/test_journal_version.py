"""An upgraded agent adopts runners of the build before. If this fails, raise JOURNAL_VERSION or undo the change."""

import msgspec

from gridagent import journal
from gridagent.journal import Begun, End, Ended, Fetched, Output, Packet, Pause, Ready, Ring
from gridagent.upgrades.rehearsal import JOURNAL_VERSION
from gridconsole.protocol import Assign, Outcome, Recall, SetTimeLimit, Stream, Task

WRITTEN_BY_RUNNERS = [
    ([0, 7, 1000, "ada"], Ready(7, 1000, "ada")),
    ([1, 5, 1.5, "note"], Begun(5, 1.5, "note")),
    ([2, "stdout", b"text"], Output("stdout", b"text")),
    ([3, 5, 2.5, "failed", 1, "why", 0.5], Ended(5, 2.5, Outcome.FAILED, 1, "why", 0.5)),
]
SAID_BY_RUNNERS = [({"type": "Ring"}, Ring()), ({"type": "Packet", "peer": 1, "data": b"x"}, Packet(1, b"x"))]
HEARD_BY_RUNNERS = [
    ({"type": "Assign", "claim": 1, "tasks": [[5, 0, 1]], "work": None}, Assign(1, [Task(5, 0, 1)])),
    ({"type": "Recall", "claim": 1, "attempts": [5]}, Recall(1, [5])),
    ({"type": "SetTimeLimit", "claim": 1, "time_limit_s": 9}, SetTimeLimit(1, 9)),
    ({"type": "End", "attempt": 5, "outcome": "lost", "reason": "why"}, End(5, Outcome.LOST, "why")),
    ({"type": "Packet", "peer": 1, "data": b"x"}, Packet(1, b"x")),
]


def framed(value):
    body = msgspec.msgpack.encode(value)
    return len(body).to_bytes(4) + body


def test_this_agent_and_runners_of_version_1_understand_each_other():
    assert JOURNAL_VERSION == 1
    for decoder, pairs in ((journal.RECORDS, WRITTEN_BY_RUNNERS), (journal.REMARKS, SAID_BY_RUNNERS)):
        for sent, meant in pairs:
            assert list(journal.Frames(decoder).feed(framed(sent))) == [meant]
    for known, instruction in HEARD_BY_RUNNERS:
        sent = msgspec.msgpack.decode(journal.frame(instruction)[4:])
        assert {name: sent[name] for name in known} == known  # A runner ignores fields that it does not know.
    # It does not survive a kind that is new to it. `Pause` and `Stream` go only to a runner whose set-up says that it
    # knows them, and `Fetched` only answers a runner's `Wanted`.
    assert set(journal.Instruction.__args__) == {Pause, Stream, Fetched, *(type(each) for _, each in HEARD_BY_RUNNERS)}
    earlier = journal.Setup(None, "node", [0], "", (0, 0), "")
    assert not (earlier.knows_pause or earlier.takes_callers)
