"""Figures that were worked out by hand, for a few made-up jobs."""

import csv
import gc
import io
import json
import re
import time
import weakref
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridconsole.accounting.arithmetic import Groups, Overlaps
from gridconsole.accounting.requests import TOPICS
from gridconsole.formats.accounting.records import Outcome, Record
from gridconsole.formats.accounting.writing import csv_lines
from gridconsole.ledger import copying, sources, store
from gridconsole.policy.models import PolicyVersion
from gridconsole.reports.models import PoolSample
from gridconsole.reports.tally import floor, moment
from tests.ledger.logs import write_sacct
from tests.ledger.test_importing import imported
from tests.ledger.test_native import QUEUE, run_for
from tests.whatif.histories import T0, job

H, DAY = 3600, 86400
JOBS = [
    job(1, 0, 2 * H, 4, 4 * H, 60, queue="cpu", project="lattice", cpu_s=2 * H, took_default=True),
    job(2, H, H, 2, H, 0, queue="gpu", project="fold", user="bo", gpus=2, gpu_busy=0.25, units=5, took_default=False),
    job(3, DAY - H, 2 * H, 1, 8 * H, 0, queue="cpu", project="lattice", outcome=Outcome.FAILED, took_default=False),
    Record("4", outcome=Outcome.CANCELLED, ran=False, submitted=T0 + 5, queue="cpu", user="bo", took_default=True),
]


def load(person, jobs=JOBS, **options):
    assert imported(person, "".join(csv_lines(jobs)).encode(), **options)["state"] == "completed"


def report(person, query="dataset=site"):
    answer = person.rest("GET", f"/reports?sections=all&{query}")
    assert answer.status_code == 200, answer.json()
    found = answer.json()
    for section in found["sections"]:
        found[section["name"]] = {each["key"]: each["value"] for each in section["headlines"]}
        found[f"{section['name']} summary"] = section["summary"]
        found |= {table["name"]: table["rows"] for table in section["tables"]}
    return found


def cells(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_each_topics_figures(operator):
    load(operator, cpus=8, gpus=2)
    got = report(operator)
    assert (got["job_count"], got["by_state"]) == (4, {"completed": 2, "failed": 1, "cancelled": 1})
    assert cells(got["jobs-by-queue"], "queue", "jobs") == [("cpu", 3), ("gpu", 1)]
    assert cells(got["usage-by-user"], "user", "core_hours", "gpu_hours", "units") == [
        ("ada", 10, None, None),
        ("bo", 2, 2, 5),
    ]
    assert cells(got["usage-over-time"][:2], "hours", "utilisation") == [(1, pytest.approx(59 / 120, 1e-4)), (1, 0.75)]
    assert (got["wait_s"][::5], got["known"]["wait_s"], got["run_over_requested"][::5]) == (
        [0, 0, 60],
        3,
        [0.25, 0.5, 1],
    )
    assert cells(got["waits-cores-by-queue"], "queue", "p25", "p50") == [("cpu", 1.75, 2.5), ("gpu", 2, 2)]
    assert got["requests"]["took_default"] == 0.5
    assert cells(got["requests-by-user"], "user", "p50") == [("ada", 0.375), ("bo", 1)]
    assert cells(got["geometry-jobs"], "cpus_to", "run_to_s", "jobs") == [(1, 2 * H, 1), (2, H, 1), (4, 2 * H, 1)]
    assert cells(got["geometry-limits"], "queue", "max_cpus", "max_time_s") == [("cpu", 4, 8 * H), ("gpu", 2, H)]
    assert [got["waste"][f"{each}_used"] for each in ("cpu", "memory", "gpu")] == [0.25, None, 0.25]
    assert cells(got["waste-held-gpus"], "user", "idle_gpu_hours") == [("bo", 1.5)]


@pytest.mark.parametrize(
    ("query", "jobs", "core_hours"),
    [
        ("queue=CPU", 3, 10),
        ("user=bo", 2, 2),
        ("project=fold", 1, 2),
        ("until=2026-01-02", 4, 11),
        ("since=2026-01-02", 0, 1),
    ],
)
def test_filters_choose_jobs_and_a_period_cuts_usage_at_its_edge(operator, query, jobs, core_hours):
    load(operator)
    got = report(operator, f"dataset=site&{query}")
    assert (got["job_count"], got["usage"]["core_hours"]) == (jobs, core_hours)


@pytest.mark.parametrize(("first", "hours"), [("2026-03-28", 23), ("2026-10-24", 25)])
def test_a_day_on_which_the_clocks_change_has_its_real_length(operator, first, hours):
    load(operator, [job(1, 0, 365 * DAY, 2, None)], zone="Europe/Berlin", cpus=4)
    until = (datetime.fromisoformat(first) + timedelta(3)).date()
    rows = report(operator, f"dataset=site&since={first}&until={until}&step=day")["usage-over-time"]
    assert cells(rows, "hours", "core_hours", "utilisation") == [(each, 2 * each, 0.5) for each in (24, hours, 24)]


def test_a_log_that_marks_only_some_defaults_gives_a_floor(operator):
    load(operator, [job(1, took_default=True), job(2), job(3), job(4)])
    assert report(operator)["requests"]["took_default"] == 0.25


def test_fields_of_study_and_rates_fill_in_what_the_log_lacks(operator):
    load(operator)
    operator.post("/datasets/site/terms", {"fields_of_study": "lattice = Physics", "units_per_core_hour": "3"})
    assert cells(report(operator)["usage-by-field"], "field", "units") == [("Physics", 30), ("(unknown)", 5)]


def test_a_pool_is_compared_before_and_after_its_latest_policy_version(admin, pool):
    admin.rest("PATCH", "/pools/default/policy", {"queues": [QUEUE | {"max_cpus": 16}]})
    PolicyVersion.objects.update(created_at=datetime.fromtimestamp(T0 + DAY, UTC))
    jobs = [job(1, 0, waited=100), job(2, 2 * DAY, waited=25), job(3, 3 * DAY, waited=25)]
    store.add(sources.of_pool(pool), jobs)
    got = report(admin, "pool=default")
    assert "version 1" in got["compare summary"] and got["compare"]["median_wait"] == -0.75
    assert cells(got["geometry-limits"], "queue", "max_cpus") == [("normal", 16)]
    got = report(admin, "since=2026-01-03&other_until=2026-01-02")
    assert cells(got["compare-summary"], "measure", "first", "second")[1] == ("Jobs", 2, 1)


def test_a_job_that_ran_here_is_reported_to_any_user(bench, alice):
    bench.node(cpus=2)
    alice.submit(cpus=2)
    run_for(bench, 9)
    copying.catch_up()
    assert cells(report(alice, "")["usage-by-user"], "user", "core_hours") == [("alice", pytest.approx(0.005))]


def test_utilisation_says_so_if_the_pools_size_is_known_for_only_some_days(pool, alice):
    first = floor(time.time(), DAY) - 4 * DAY
    store.add(sources.of_pool(pool), [job(1, first - T0, 3 * DAY, 2, None)])
    hour = {"pool": pool, "span_s": H, "cpus": 8, "allocated_cpus": 2, "running_tasks": 1, "queued_tasks": 0}
    PoolSample.objects.bulk_create(PoolSample(at=moment(first + 2 * DAY + n * H), **hour) for n in range(24))
    share = "on average, 25% of the cores that there were"

    def summary(since):
        period = f"since={moment(since):%Y-%m-%d}&until={moment(first + 3 * DAY):%Y-%m-%d}"
        return report(alice, f"{period}&step=day")["usage summary"]

    assert summary(first) == f"Jobs held 144 core-hours: {share}, in the 1 of 3 days for which that is known."
    assert summary(first + 2 * DAY) == f"Jobs held 48 core-hours: {share}."


def test_names_stay_text_in_pages_charts_and_downloads(operator):
    load(operator, [job(1, user="=1+1", queue="</script><b>x", project="@a")])
    for topic in TOPICS:
        page = operator.get(f"/reports?dataset=site&topic={topic}")
        assert page.status_code == 200 and "<b>x" not in page.text and "\\u003cb>x" not in page.text
    table = operator.get("/reports/csv?dataset=site&table=usage-by-user")
    assert list(csv.reader(io.StringIO(table.text)))[1][:2] == ["'=1+1", "1"]


def test_no_chart_has_a_point_for_each_job(operator, tmp_path):
    imported(operator, write_sacct(tmp_path / "log", 3000).read_bytes())
    for topic in TOPICS:
        plots = re.findall(
            r'<div id="plot-[^>]*>(.*?)</div>', operator.get(f"/reports?dataset=site&topic={topic}").text
        )
        traces = [trace for plot in plots for trace in json.loads(plot)["data"]]
        assert traces and max(len(trace["y"]) for trace in traces) < 250


@pytest.mark.parametrize("jobs", [[], JOBS[3:], [Record("1", ended=T0)], [job(1, run_s=0, cpus=0)]])
def test_every_topic_copes_with_next_to_nothing(operator, pool, jobs):
    store.add(sources.of_pool(pool), jobs)
    assert report(operator, "")["job_count"] == len(jobs)
    assert {operator.get(f"/reports?topic={topic}").status_code for topic in TOPICS} == {200}


@pytest.mark.parametrize(
    "query",
    ["since=soon", "since=2026-02-01&until=2026-01-01", "zone=Mars", "since=2020-01-01&step=minute", "version=1"],
)
def test_a_bad_filter_is_refused_on_the_page_and_over_rest(operator, query):
    load(operator)
    assert operator.rest("GET", f"/reports?dataset=site&sections=all&{query}").status_code == 422
    assert 'role="alert"' in operator.get(f"/reports?dataset=site&topic=compare&{query}").text


def test_a_plain_user_sees_no_dataset(operator, alice):
    load(operator)
    paths = "/reports?dataset=site", "/reports/csv?dataset=site&table=usage-by-user", "/datasets/site/terms"
    assert {answer.status_code for path in paths for answer in (alice.get(path), alice.rest("GET", path))} == {403}


@given(st.lists(st.tuples(st.integers(0, 2), st.none() | st.integers(0, 99)), min_size=1), st.integers(0, 100))
def test_quantiles_by_group_are_numpys(rows, percentile):
    codes, values = np.array([code for code, _ in rows]), np.array([value for _, value in rows], float)
    known = [values[(codes == code) & ~np.isnan(values)] for code in range(3)]
    want = [np.percentile(each, percentile) if len(each) else np.nan for each in known]
    assert Groups(codes, list("abc")).spread(values).at(percentile) == pytest.approx(want, nan_ok=True)


@given(st.lists(st.tuples(st.integers(-5, 30), st.integers(0, 30), st.integers(0, 4)), min_size=1))
def test_usage_in_each_step_is_the_sum_of_overlaps(runs):
    starts, lengths, levels = np.array(runs, float).T
    steps = [(0, 7), (7, 8), (8, 25)]
    want = [sum(level * max(0, min(at + s, end) - max(at, begin)) for at, s, level in runs) for begin, end in steps]
    assert Overlaps(starts, starts + lengths, np.array([0.0, 7, 8, 25])).integral(levels) == pytest.approx(want)


def test_days_that_a_log_does_not_reach_are_unknown_and_not_idle(operator):
    load(operator, [job(1, 0, 2 * DAY, 2, None, gpus=1)], cpus=4, gpus=2)
    got = report(operator, "dataset=site&since=2025-12-31&until=2026-01-05&step=day&split=2026-01-02")
    assert cells(got["usage-over-time"], "core_hours", "utilisation") == [
        (None, None),
        *[(48, 0.5)] * 2,
        *[(None, None)] * 2,
    ]
    assert [each["free_gpu_hours"] for each in got["waste-idle-gpus"]] == [None, 24, 24, None, None]
    assert ("Core-hours a day", 48, 48) in cells(got["compare-summary"], "measure", "first", "second")
    got = report(operator, "dataset=site&since=2025-01-01&until=2027-01-01&step=year")
    assert (got["usage"]["utilisation"], got["usage-over-time"][1]["utilisation"]) == (0.5, 0.5)
    assert report(operator, "dataset=site&since=2027-01-01&until=2027-02-01")["usage"]["utilisation"] is None


def test_jobs_whose_log_named_no_cluster_are_reported_with_the_first_cluster(operator):
    load(operator, [job(1)])
    load(operator, [job(2, pool="alpha")])
    load(operator, [job(3, pool="beta")])
    assert [report(operator, f"dataset=site&pool={name}")["job_count"] for name in ("alpha", "ALPHA", "beta")] == [
        2,
        2,
        1,
    ]


def test_clocks_that_disagree_make_no_wait_negative(operator):
    load(operator, [job(1, waited=-30)])
    assert report(operator)["wait_s"][0] == 0


def test_a_page_keeps_no_history_in_memory_once_it_is_drawn(operator, monkeypatch):
    def read_and_watch(*arguments):
        columns.append(weakref.ref((history := read(*arguments)).attempts.submitted))
        return history

    load(operator)
    read, columns = store.read, []
    monkeypatch.setattr(store, "read", read_and_watch)
    page = operator.get("/reports?dataset=site&topic=usage")  # It holds its template's context.
    gc.collect()
    assert "of dataset site" in page.text and columns and all(each() is None for each in columns)
