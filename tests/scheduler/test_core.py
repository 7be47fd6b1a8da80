from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.scheduler.core import PATIENCE_S, Scheduler
from gridconsole.scheduler.explain import explain
from gridconsole.scheduler.model import Job, Node, Shape
from gridconsole.scheduler.ranges import History, Range, WaitingTasks


def node(number=1, cpus=4, memory_mb=4096, **fields):
    return Node(number, cpus, memory_mb, **{"accepting": True, **fields})


def job(number, tasks=1, owner=1, cpus=1, memory_mb=None, **fields):
    return Job(number, owner, Shape(cpus, memory_mb), WaitingTasks([Range(0, tasks)]), **fields)


def scheduler_with(nodes, jobs):
    scheduler = Scheduler()
    for each in nodes:
        scheduler.node_changed(each)
    for each in jobs:
        scheduler.job_changed(each)
    return scheduler


def started(starts):
    return [start.claim.job.id for start in starts]


def test_priority_then_age_orders_one_users_jobs():
    assert started(scheduler_with([node()], [job(1), job(2, priority=5), job(3)]).plan(0)) == [2, 1, 3]


def test_priority_gains_nothing_against_another_user():
    scheduler = scheduler_with([node()], [job(1, 100, priority=1000), job(2, 100, owner=2)])
    assert Counter(started(scheduler.plan(0))) == {1: 2, 2: 2}


def test_an_array_spreads_over_the_nodes():
    starts = scheduler_with([node(1), node(2)], [job(1, 4)]).plan(0)
    assert Counter(start.claim.node.id for start in starts) == {1: 2, 2: 2}


def test_a_job_that_fits_nowhere_blocks_nobody():
    assert started(scheduler_with([node()], [job(1, cpus=64), job(2)]).plan(10 * PATIENCE_S)) == [2]


def test_small_jobs_overtake_a_wide_one_only_for_a_while():
    scheduler = scheduler_with([node(cpus=2)], [job(1, 100)])
    first, second = scheduler.plan(0)
    scheduler.job_changed(job(2, owner=2, cpus=2))
    scheduler.release(first.claim)
    [third] = scheduler.plan(1)
    scheduler.release(second.claim)
    assert scheduler.plan(PATIENCE_S) == []
    scheduler.release(third.claim)
    assert started(scheduler.plan(PATIENCE_S)) == [2]


@given(
    st.lists(st.tuples(st.integers(1, 8), st.integers(1, 64)), max_size=5),
    st.lists(
        st.tuples(
            st.integers(1, 6),
            st.integers(1, 3),
            st.integers(1, 9),
            st.none() | st.integers(1, 70),
            st.none() | st.integers(1, 3),
        ),
        max_size=8,
    ),
    st.randoms(),
)
def test_every_task_that_fits_runs_once_and_no_limit_is_passed(sizes, requests, random):
    nodes = [node(number, *size) for number, size in enumerate(sizes)]
    jobs = [job(number, *request[:4], max_running=request[4]) for number, request in enumerate(requests)]
    expected = [
        (each.id, index)
        for each in jobs
        for index in range(each.tasks.count)
        if any(host.is_big_enough(each.shape) for host in nodes)
    ]
    scheduler, live, ran, now = scheduler_with(nodes, jobs), [], [], 0
    while live := live + scheduler.plan(now := now + 20):
        assert all(each.used_cpus <= each.cpus and each.used_memory_mb <= each.memory_mb for each in nodes)
        assert all(each.claims <= (each.max_running or each.claims) for each in jobs)
        done = live.pop(random.randrange(len(live)))
        ran.append((done.claim.job.id, done.task_index))
        scheduler.release(done.claim)
    assert sorted(ran) == expected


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


@pytest.mark.parametrize(
    ("shape", "nodes", "words", "needs_action"),
    [
        (Shape(1, None), [], "no nodes", True),
        (Shape(8, None), [node()], "No node has 8 cores; the most is 4", True),
        (Shape(1, 8192), [node()], "8 GiB of memory; the most is 4 GiB", True),
        (Shape(1, None), [node(accepting=False)], "offline or drained", True),
        (Shape(1, None), [node(admins_only=True)], "admins' jobs", True),
        (Shape(1, None), [node(used_cpus=4)], "Waiting its turn", False),
    ],
)
def test_a_wait_is_explained(shape, nodes, words, needs_action):
    explanation = explain(shape, nodes)
    assert words in explanation.summary and explanation.needs_action == needs_action
