from hypothesis import given
from hypothesis import strategies as st

from gridconsole.scheduler.ranges import History, Range, WaitingTasks


@given(st.lists(st.sampled_from(["take", "put_back", "append", "save"]), max_size=60), st.randoms())
def test_saved_changes_always_add_up_to_the_waiting_tasks(moves, random):
    tasks, saved, waiting, out = (
        WaitingTasks([Range(0, 8)]),
        {8: (0, History())},
        dict.fromkeys(range(8), History()),
        [],
    )
    for move in [*moves, "save"]:
        if move == "take" and tasks.count:
            index, history = tasks.take()
            assert waiting.pop(index) == history
            out.append(index)
        elif move in ("put_back", "append") and out:
            index = out.pop(random.randrange(len(out)))
            waiting[index] = History(random.randrange(2))
            getattr(tasks, move)(index, waiting[index])
        elif move == "save":
            saved |= {span.stop: (span.first, span.history) for span in tasks.drain_changes()}
            spelled_out = [(index, history) for stop, (first, history) in saved.items() for index in range(first, stop)]
            assert sorted(spelled_out) == sorted(waiting.items())
