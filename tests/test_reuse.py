import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from gridconsole import reuse
from gridconsole.reuse import Reused


def test_a_small_result_is_read_each_time_and_a_large_one_serves_again(monkeypatch):
    monkeypatch.setattr(reuse, "REST", 1e12)
    monkeypatch.setattr(reuse, "LONGEST_REST_S", 1e12)
    readings = itertools.count()
    reused = Reused(lambda size: (next(readings), list(range(size))), lambda result: len(result[1]) > 10)
    assert [reused(size)[0] for size in (5, 5, 50_000, 50_000, 5)] == [0, 1, 2, 2, 3]


def test_while_one_thread_reads_the_rest_do_with_what_is_a_little_too_old(monkeypatch):
    readings, has_begun, may_end = itertools.count(), threading.Event(), threading.Event()

    def read(_):
        if number := next(readings):
            has_begun.set()
            may_end.wait(60)
        return number

    reused = Reused(read)
    assert reused("pool") == 0
    monkeypatch.setattr(reuse.Kept, "age_s", 15)
    with ThreadPoolExecutor() as threads:
        renewed = threads.submit(reused.up_to, 10, "pool")
        assert has_begun.wait(60) and reused.up_to(10, "pool") == 0
        may_end.set()
    assert renewed.result() == reused.up_to(20, "pool") == 1


def test_requests_that_come_during_the_first_reading_of_a_large_result_share_it(monkeypatch):
    monkeypatch.setattr(reuse.Kept, "age_s", -1)
    readings, all_have_come = itertools.count(), threading.Barrier(8)
    reused = Reused(lambda _: (next(readings), sum(range(10**6)))[0], lambda _: True)
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: (all_have_come.wait(60), reused("pool"))[1], range(8))) == {0}
