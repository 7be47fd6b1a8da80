import gc
import sys

from gridconsole.launcher import pauses


def test_a_full_collection_waits_until_memory_has_grown(monkeypatch):
    def are_full_ones_allowed_with(blocks):
        monkeypatch.setattr(sys, "getallocatedblocks", lambda: blocks)
        for _ in range(pauses._COLLECTIONS_BETWEEN_LOOKS):
            collections("stop", {"generation": 1})
        return thresholds[-1][2] != pauses._NEVER

    thresholds = []
    monkeypatch.setattr(gc, "set_threshold", lambda *each: thresholds.append(each))
    monkeypatch.setattr(pauses, "_SHORTEST_GAP_S", 0)
    monkeypatch.setattr(sys, "getallocatedblocks", lambda: 1000)
    collections = pauses.FullCollections()
    assert not are_full_ones_allowed_with(1200) and are_full_ones_allowed_with(1300)
    collections("stop", {"generation": 2})
    assert not are_full_ones_allowed_with(1600) and are_full_ones_allowed_with(1700)
