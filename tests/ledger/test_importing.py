import gzip
import io
import json
from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from gridconsole.accounts.models import AuditEvent
from gridconsole.formats.accounting.records import Outcome
from gridconsole.ledger import chores, importing, services, sources, store, tasks
from gridconsole.ledger.models import Chore, Segment, Source
from gridconsole.storage import services as storage
from gridconsole.storage.models import Holding
from tests.ledger.logs import write_sacct

SHARED = Path(__file__).parents[3] / "shared"
HEADER = "JobID|Cluster|User|State|Submit|Start|End|Elapsed|NCPUS"


def row(job, state, submit, start=None, end=None, minutes=0, cluster="alpha"):
    times = [f"2024-03-01T{each}:00" if each else "Unknown" for each in (submit, start, end)]
    return "|".join([str(job), cluster, "ann", state, *times, f"00:{minutes:02}:00", "4"])


def sacct(*rows, without=()):
    kept = [at for at, name in enumerate(HEADER.split("|")) if name not in without]
    return "".join("|".join(line.split("|")[at] for at in kept) + "\n" for line in (HEADER, *rows)).encode()


DONE = row(1, "COMPLETED", "10:00", "10:05", "10:35", 30)
REQUEUED = (row(2, "REQUEUED", "10:00", "10:10", "10:20", 10), row(2, "COMPLETED", "10:20", "10:30", "10:50", 20))


def start(person, data, name="site", **options):
    digest = storage.store(person.user, io.BytesIO(data)).digest
    return person.rest("POST", f"/datasets/{name}/imports", {"digest": digest, "file": "log", **options})


def imported(person, data, name="site", **options):
    answer = start(person, data, name, **options)
    assert answer.status_code == 202, answer.json()
    tasks.run_chores()
    return person.rest("GET", f"/chores/{answer.json()['id']}").json()


def totals(source):
    source = sources.named(source) if isinstance(source, str) else source
    jobs, attempts = store.read([source])
    assert source.pool or source.job_count == len(jobs)
    return {
        "outcomes": Counter(Outcome(each).word for each in jobs.outcome.tolist()),
        "attempts": int(attempts.ran.sum()),
        "core_minutes": float(np.nansum(attempts.run_s * attempts.cpus)) / 60,
        "wait_minutes": float(np.nansum(jobs.wait_s)) / 60,
    }


def shared(name):
    if not (path := SHARED / name).exists():
        pytest.skip(f"{path} is absent")
    return path.read_bytes()


def test_an_import_needs_no_option_and_states_its_zone(operator):
    chore = imported(operator, gzip.compress(sacct(DONE, *REQUEUED)))
    assert chore["result"]["summary"] == "Read 2 jobs: 2 new, 0 already known. Time zone: UTC (by default)."
    assert totals("site") == {"outcomes": {"completed": 2}, "attempts": 3, "core_minutes": 240, "wait_minutes": 15}
    assert operator.rest("GET", "/datasets").json()["items"][0]["first_at"] == "2024-03-01T10:00:00Z"
    assert not Holding.objects.exists() and AuditEvent.objects.filter(kind="dataset").count() == 1


def test_later_logs_are_read_in_the_zone_of_the_first(operator):
    imported(operator, sacct(DONE), zone="europe/berlin")
    assert operator.rest("GET", "/datasets/SITE").json()["first_at"] == "2024-03-01T10:00:00+01:00"
    again = imported(operator, sacct(DONE))["result"]
    assert (again["new"], again["known"], again["zone"], again["zone_from"]) == (0, 1, "Europe/Berlin", "dataset")
    for refused in start(operator, sacct(DONE), zone="UTC"), operator.rest("PATCH", "/datasets/site", {"zone": "UTC"}):
        assert refused.status_code == 409 and "count twice" in refused.json()["detail"]


def test_a_job_that_waits_runs_and_ends_in_three_dumps_is_the_same_in_any_order(operator):
    dumps = [sacct(row(1, "PENDING", "10:00")), sacct(row(1, "RUNNING", "10:00", "10:05", None, 9)), sacct(DONE)]
    for number, order in enumerate(permutations(dumps)):
        assert [imported(operator, each, f"d{number}")["result"]["new"] for each in order] == [1, 0, 0]
        wanted = {"outcomes": {"completed": 1}, "attempts": 1, "core_minutes": 120, "wait_minutes": 5}
        assert totals(f"d{number}") == wanted


@pytest.mark.parametrize("without", [["Cluster"], ["User"], ["NCPUS"], ["End"], ["Elapsed"], ["Start"], ["State"]])
def test_dumps_with_different_columns_change_no_total(operator, without):
    full, poor = sacct(DONE, *REQUEUED), sacct(DONE, *REQUEUED, without=without)
    imported(operator, full)
    for name, order in ("a", (full, poor)), ("b", (poor, full)):
        assert [imported(operator, each, name)["problem"] for each in order] == ["", ""]
        assert totals(name) == totals("site")


def test_a_dump_without_submit_times_is_not_counted_beside_one_that_has_them(operator):
    imported(operator, sacct(DONE))
    before = totals("site")
    assert "submit" in imported(operator, sacct(DONE, without=["Submit"]))["problem"].lower()
    assert totals("site") == before


def test_a_requeue_across_two_dumps_is_one_job_and_a_reused_id_is_another(operator):
    for each in (*REQUEUED, row(2, "FAILED", "20:00", "20:00", "20:01", 1)):
        imported(operator, sacct(each))
    assert totals("site").items() >= {"outcomes": {"completed": 1, "failed": 1}, "attempts": 3}.items()


def test_two_clusters_may_give_out_one_id_at_one_moment(operator):
    both = sacct(DONE, DONE.replace("alpha", "beta"))
    assert [imported(operator, both)["result"]["new"] for _ in range(2)] == [2, 0]
    assert totals("site")["core_minutes"] == 240


def test_bad_rows_are_all_counted_and_the_first_are_listed_by_line(operator, monkeypatch):
    monkeypatch.setattr(importing, "MOST_LISTED", 2)
    bad = DONE.replace("2024-03-01T10:05:00", "<b>noon</b>")
    result = imported(operator, sacct(bad, DONE, bad, bad))["result"]
    assert (result["jobs"], result["bad_row_count"], [each["line"] for each in result["bad_rows"]]) == (1, 3, [2, 4])
    page = operator.get("/datasets/site").text
    assert "The first 2 rows" in page and "<b>noon" not in page


@pytest.mark.parametrize("data", [b"", b"Dear all,\n", bytes(range(256)), sacct()])
def test_a_file_without_jobs_fails_with_a_cause_and_makes_no_dataset(operator, data):
    chore = imported(operator, data, zone="Asia/Tokyo")
    assert chore["state"] == "failed" and "of its own" not in chore["problem"]
    assert operator.rest("GET", "/datasets").json()["count"] == 0 and not Holding.objects.exists()
    assert "no such dataset yet" in operator.get("/datasets/site").text
    assert imported(operator, sacct(DONE))["result"]["zone"] == "UTC"


def test_the_name_of_a_failed_import_is_forgotten_in_time(operator, monkeypatch):
    imported(operator, b"?", "failed"), imported(operator, sacct(DONE))
    tasks.remove_old_chores()
    assert Source.objects.count() == 2
    monkeypatch.setattr(services, "STILLBORN_KEPT", -services.STILLBORN_KEPT)
    tasks.remove_old_chores()
    assert Source.objects.get().dataset == "site"


def test_a_table_without_a_header_takes_a_list_of_columns(operator):
    assert "column" in imported(operator, f"{DONE}\n".encode())["problem"]
    assert imported(operator, f"{DONE}\n".encode(), columns=HEADER.split("|"))["result"]["jobs"] == 1


@pytest.mark.parametrize("wrong", [{"zone": "Mars/Base"}, {"cpus": 0}, {"format": "lsf"}, {"dataset": "a b"}])
def test_a_wrong_option_is_refused_before_any_upload(operator, wrong):
    answer = operator.rest("POST", "/history/check", {"dataset": "site"} | wrong)
    assert answer.status_code == 422 and next(iter(wrong)) in answer.json()["detail"]


def test_a_cancelled_import_keeps_what_it_stored_and_a_second_adds_the_rest(operator, tmp_path, monkeypatch):
    def add_then_cancel(*arguments):
        add(*arguments)
        chores.cancel(Chore.objects.first())

    data, add = write_sacct(tmp_path / "log", 100).read_bytes(), store.add
    imported(operator, data, "whole")
    monkeypatch.setattr(importing, "BATCH_ROWS", 30)
    monkeypatch.setattr(store, "add", add_then_cancel)
    chore = imported(operator, data)
    assert (chore["state"], chore["result"]["new"], totals("site")["attempts"]) == ("cancelled", 30, 30)
    monkeypatch.setattr(store, "add", add)
    assert imported(operator, data)["result"]["new"] == 70 and totals("site") == totals("whole")


def test_a_gzip_file_that_was_cut_short_says_so_and_the_whole_one_completes_it(operator, tmp_path):
    data = gzip.compress(write_sacct(tmp_path / "log", 200).read_bytes())
    chore = imported(operator, data[: len(data) // 2])
    assert chore["problem"] or chore["result"]["bad_row_count"]
    imported(operator, data), imported(operator, data, "whole")
    assert totals("site") == totals("whole")


def test_a_size_that_was_stated_outlasts_imports_until_it_is_forgotten(operator):
    imported(operator, sacct(DONE), cpus=64, gpus=0), imported(operator, sacct(DONE))
    changed = operator.rest("PATCH", "/datasets/site", {"nodes": 2, "gpus": None}).json()
    assert (changed["cpus"], changed["nodes"], changed["gpus"]) == (64, 2, None)


def test_deleting_a_dataset_calls_off_its_imports_and_leaves_nothing(operator):
    imported(operator, sacct(DONE)), start(operator, sacct(*REQUEUED))
    assert operator.rest("DELETE", "/datasets/site").status_code == 204
    assert not any(model.objects.exists() for model in (Source, Segment, Chore, Holding))
    assert AuditEvent.objects.filter(action="deleted", kind="dataset").count() == 1


def test_a_plain_user_can_neither_see_nor_change_a_dataset(operator, alice):
    imported(operator, sacct(DONE))
    reads = "/datasets", "/datasets/site", "/history/export?dataset=site", "/history/export?pool=default"
    answers = [
        *(alice.rest("GET", path) for path in (*reads, "/datasets/site/imports")),
        *(alice.get(path) for path in (*reads, "/history/import", "/datasets/site/settings")),
        start(alice, sacct(DONE)),
        alice.rest("PATCH", "/datasets/site", {"cpus": 1}),
        alice.rest("DELETE", "/datasets/site"),
        alice.post("/datasets/site/delete"),
    ]
    assert {each.status_code for each in answers} == {403}


def test_a_published_trace_gives_its_known_figures_with_its_own_zone_and_size(operator):
    wanted = json.loads(shared("traces/KTH-SP2-1996-2.1-cln.want.json"))["import"]
    result = imported(operator, shared("traces/KTH-SP2-1996-2.1-cln.swf.gz"))["result"]
    assert (result["jobs"], result["zone"], result["zone_from"]) == (wanted["job_count"], "Europe/Stockholm", "file")
    jobs = store.read([source := sources.named("site")]).jobs
    assert np.nanpercentile(jobs.wait_s, range(0, 101, 10)) == pytest.approx(wanted["wait"]["deciles"])
    assert source.cpus == 100


def test_a_job_seen_running_in_the_repeated_hour_is_charged_once(operator):
    times = "2024-10-27T01:00:00|2024-10-27T02:30:00"
    dumps = (
        sacct(f"1|alpha|ann|RUNNING|{times}|Unknown|02:00:00|4"),
        sacct(f"1|alpha|ann|COMPLETED|{times}|2024-10-27T07:30:00|05:00:00|4"),
    )
    for name, order in ("a", dumps), ("b", dumps[::-1]):
        assert [imported(operator, each, name, zone="Europe/Berlin")["problem"] for each in order] == ["", ""]
        assert totals(name) == {"outcomes": {"completed": 1}, "attempts": 1, "core_minutes": 1200, "wait_minutes": 150}


def test_an_older_dump_without_states_does_not_undo_a_newer_one(operator):
    for each in DONE, row(1, "RUNNING", "10:00", "10:05", None, 9), row(1, "PENDING", "10:00"):
        imported(operator, sacct(each, without=["State"]))
    assert totals("site") == {"outcomes": {"unknown": 1}, "attempts": 1, "core_minutes": 120, "wait_minutes": 5}


def test_a_cluster_whose_name_no_database_column_can_hold_is_imported(operator):
    assert imported(operator, sacct(DONE, *REQUEUED).replace(b"\n", b"\n" * 200).replace(b"lp", b"\0"))["result"]["new"]
    assert "\0" not in sources.named("site").home_cluster
