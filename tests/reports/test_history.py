"""Rolling samples up, and reading them back."""

import itertools
import math
import statistics
import time
from collections import Counter
from random import Random

import pytest

from gridconsole.pools.models import Pool
from gridconsole.reports import history as histories
from gridconsole.reports.history import OTHERS, history
from gridconsole.reports.latency import bin_of
from gridconsole.reports.models import PoolSample, Sampling
from gridconsole.reports.requests import RANGES_S
from gridconsole.reports.samples import remove_old_samples
from gridconsole.reports.tally import DAY, HOUR, MINUTE, NAMES_KEPT, TIERS, floor, moment

START = floor(time.time(), DAY) - 500 * DAY


def store(pool, times, columns=lambda at: {}):
    usual = {"cpus": 8, "allocated_cpus": 2, "idle_cpus": 6, "running_tasks": 0, "queued_tasks": 0, "completed": 1}
    PoolSample.objects.bulk_create(PoolSample(pool=pool, at=moment(at), **usual | columns(at)) for at in times)


def read(pools, since, now):
    histories._settled_steps.cache_clear()
    histories._read.cache_clear()  # These samples are not announced as a pass's are.
    return history(pools, since, now, now)


def known(values):
    return [each for each in values if each is not None]


def test_more_than_a_year_stays_within_the_bound_and_loses_no_count(pool):
    """Samples are sparse until the end, but as dense as the shortest span that outlives each stretch."""
    end = START + 450 * DAY
    stretches = [
        (450 * DAY, 6 * HOUR),
        (36 * DAY, HOUR),
        (9 * DAY, 10 * MINUTE),
        (26 * HOUR, MINUTE),
        (2 * HOUR, 5),
        (0, 0),
    ]
    times = [
        at
        for (back, every), (next_back, _) in itertools.pairwise(stretches)
        for at in range(end - back, end - next_back, every)
    ]
    for first in range(0, len(times), 400):
        some = times[first : first + 400]
        store(pool, some)
        remove_old_samples(moment(some[-1]))
    rows = Counter(PoolSample.objects.values_list("span_s", flat=True))
    for span_s, kept_s in TIERS:
        assert kept_s // span_s - 1 <= rows[span_s] <= kept_s // span_s + 1
    assert rows.total() < 6000
    for length_s in RANGES_S.values():
        found = read([pool], times[-1] + 1 - length_s, times[-1] + 1)
        assert 150 < len(found.sampled) <= 372 and all(found.sampled)
        assert sum(found.charts["outcomes"]["completed"]) == sum(at >= found.since.timestamp() for at in times)
        assert set(found.charts["cpus"]["in_use"]) == {2}


def test_rolling_up_changes_no_answer_and_is_safe_to_repeat(pool):
    now, random = START + 3 * HOUR + 17, Random(0)
    store(pool, range(START, now, 5), lambda at: {"allocated_cpus": random.randrange(8), "failed": at % 3})
    before = read([pool], START, now)
    for _ in range(2):
        remove_old_samples(moment(now))
        assert read([pool], START, now) == before
    assert pool.samples.filter(span_s=5).count() < 800


def test_percentiles_stay_right_when_rolled_up(pool):
    random = Random(0)
    # Most jobs start in a few quick bursts, so an average of each sample's percentile would be far too long.
    waits = {
        at: [random.lognormvariate(0, 1) for _ in range(300)] if at % 600 == 0 else [random.uniform(100, 5000)]
        for at in range(START, START + HOUR, 5)
    }
    store(pool, waits, lambda at: {"latencies": Counter(map(bin_of, waits[at]))})
    now = START + 20 * DAY
    store(pool, [now - 5])
    remove_old_samples(moment(now))
    chart = read([pool], START, now).charts["start_latency_s"]
    everything = sorted(itertools.chain(*waits.values()))
    assert known(chart["median"]) == [pytest.approx(statistics.median(everything), rel=0.055)]
    assert known(chart["p95"]) == [pytest.approx(everything[math.ceil(0.95 * len(everything)) - 1], rel=0.055)]


def test_an_outage_is_a_gap_but_a_late_beat_is_not(pool):
    store(pool, [START + seconds for seconds in range(0, 300, 5) if seconds != 20 and not 100 <= seconds < 160])
    found = read([pool], START, START + 300)
    assert found.sampled == [True] * 20 + [False] * 12 + [True] * 28
    assert found.charts["cpus"]["idle"] == [6] * 20 + [None] * 12 + [6] * 28
    assert sum(known(found.charts["outcomes"]["completed"])) == PoolSample.objects.count()


def test_many_users_become_the_largest_and_the_rest(pool):
    def columns(at):
        passing = {f"user{at}-{number}": 1 for number in range(NAMES_KEPT - 1)}
        return {"running_tasks": 100, "largest": {"running_by_user": {"steady": 40, **passing}}}

    now = START + 2 * HOUR
    store(pool, range(START, now, 30), columns)
    remove_old_samples(moment(now))
    assert {len(each.largest["running_by_user"]) for each in PoolSample.objects.all()} == {NAMES_KEPT}
    chart = read([pool], START, now).charts["running_by_user"]
    assert (len(chart), set(chart["steady"]), list(chart)[-1]) == (7, {40}, OTHERS)
    assert {round(sum(step)) for step in zip(*chart.values(), strict=True)} == {100}


def test_pools_add_up_and_a_budget_is_drawn_only_if_it_covers_all_the_power(pool):
    capped, uncapped = Pool.objects.create(name="capped"), Pool.objects.create(name="uncapped")
    times = range(START, START + 300, 5)
    store(pool, times)
    store(capped, times, lambda at: {"power_w": 300, "power_budget_w": 500})
    store(uncapped, times, lambda at: {"power_w": 100})

    def last(pools, chart):
        return {name: values[-1] for name, values in read(pools, START, START + 300).charts[chart].items()}

    assert last([pool, capped, uncapped], "cpus") == {"in_use": 6, "reserved": 0, "idle": 18, "down": 0, "stopped": 0}
    assert last([pool, capped], "power_w") == {"drawn": 300, "budget": 500}
    assert last([capped, uncapped], "power_w") == {"drawn": 400, "budget": None}


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("range=2y", "range"),
        ("since=yesterday", "since"),
        ("since=2026-01-02T00:00Z&until=2026-01-01T00:00Z", "until"),
    ],
)
def test_a_bad_period_is_refused_by_name(alice, query, field):
    answer = alice.rest("GET", f"/dashboard?{query}")
    assert (answer.status_code, answer.json()["detail"].split(":")[0]) == (422, field)
    assert alice.get(f"/dashboard?{query}").status_code == 422


@pytest.mark.parametrize("query", ["", "since=2000-01-01T00:00Z", "until=2001-01-01T00:00Z", "since=2199-01-01T00:00Z"])
def test_a_period_without_samples_is_empty(alice, query):
    found = alice.rest("GET", f"/dashboard?{query}").json()
    assert 0 < len(found["sampled"]) < 500 and not any(found["sampled"])
    assert alice.get(f"/dashboard?{query}").status_code == 200


def test_a_page_that_follows_the_present_shows_what_a_fresh_reading_would(pool):
    def columns(at):
        return {"completed": at % 7, "running_tasks": at % 11, "largest": {"running_by_user": {f"u{at % 3}": at % 11}}}

    store(pool, range(START, START + HOUR, 5), columns)
    moments, followed = range(START + HOUR, START + HOUR + 11 * MINUTE, 55), []
    for now in moments:
        store(pool, range(max(START + HOUR, now - 50), now + 5, 5), columns)
        Sampling.objects.update_or_create(id=1, defaults={"at": moment(now), "horizon": moment(now)})
        followed.append(history([pool], now + 1 - HOUR, now + 1, now + 1))
    assert histories._settled_steps.cache_info().hits > len(moments) / 2
    Sampling.objects.all().delete()
    assert followed[-1] == read([pool], now + 1 - HOUR, now + 1)
