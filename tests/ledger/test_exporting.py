import pytest
from asgiref.sync import async_to_sync

from gridconsole.ledger import copying, sources, store
from tests.ledger.logs import write_sacct
from tests.ledger.test_importing import DONE, REQUEUED, imported, row, sacct, shared, totals
from tests.ledger.test_native import cancelled, run_for

ODD = (row(3, "CANCELLED", "11:00", None, "11:30"), row("4_7", "FAILED", "12:00", "12:01", "12:02", 1))


def exported(person, **wanted):
    async def body():
        return b"".join([piece async for piece in answer.streaming_content])

    answer = person.get("/history/export", wanted)
    assert answer.status_code == 200 and "attachment" in answer["Content-Disposition"]
    return async_to_sync(body)()


def attempts(source):
    return list(store.read([source], details=True).attempts.records())


def test_csv_carries_every_field_and_adds_nothing_to_its_own_dataset(operator, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT_ROWS", 16)
    imported(operator, sacct(DONE, *REQUEUED, *ODD), zone="Asia/Tokyo")
    imported(operator, write_sacct(tmp_path / "log", 60).read_bytes())
    imported(operator, data := exported(operator, dataset="site"), "copy")
    assert attempts(sources.named("copy")) == attempts(sources.named("site"))
    assert imported(operator, data)["result"]["new"] == 0


def test_swf_carries_the_totals_the_zone_and_the_size(operator):
    imported(operator, sacct(DONE, *REQUEUED, *ODD), zone="Asia/Tokyo", cpus=64, nodes=2)
    imported(operator, exported(operator, dataset="site", format="swf"), "copy")
    assert totals("copy") == totals("site") | {"attempts": 3}
    site, copy = operator.rest("GET", "/datasets").json()["items"]
    assert [copy[name] for name in ("zone", "cpus", "nodes", "first_at")] == ["Asia/Tokyo", 64, 2, site["first_at"]]


@pytest.mark.parametrize("format", ["csv", "swf"])
@pytest.mark.parametrize("name", ["condor_history.json", "ncar-pbspro.scrubbed.pbs", "sacct-P.txt"])
def test_real_logs_keep_their_usage_and_waits(operator, name, format):
    imported(operator, shared(f"accounting/{name}"))
    imported(operator, exported(operator, dataset="site", format=format), "copy")
    site, copy = totals("site"), totals("copy")
    assert site["outcomes"].total() == copy["outcomes"].total()
    assert (copy["core_minutes"], copy["wait_minutes"]) == pytest.approx((site["core_minutes"], site["wait_minutes"]))


def test_a_pools_history_becomes_a_dataset_with_the_same_totals(bench, pool, alice, operator):
    cancelled(alice, bench, name="=1+1")
    bench.node("a", cpus=4)
    alice.submit(task_count=2, cpus=2)
    run_for(bench, 60)
    copying.catch_up()
    imported(operator, data := exported(operator, pool="default"))
    ours, copy = totals(sources.of_pool(pool)), totals("site")
    assert copy["outcomes"] == ours["outcomes"] == {"completed": 2, "cancelled": 1}
    assert copy["core_minutes"] == pytest.approx(ours["core_minutes"]) == 4
    assert b",=1+1" not in data and "=1+1" in {each.name for each in attempts(sources.named("site"))}


def test_a_period_is_of_submission_and_in_the_datasets_zone(operator):
    imported(operator, sacct(DONE, *ODD), zone="Asia/Tokyo")
    imported(operator, exported(operator, dataset="site", since="2024-03-01T11:00", until="2024-03-01T03:00Z"), "part")
    assert totals("part")["outcomes"] == {"cancelled": 1}


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("", 422, "either"),
        ("dataset=none", 404, "no dataset"),
        ("pool=default&since=soon", 422, "since"),
        ("pool=default&since=2024-01-02&until=2024-01-01", 422, "later"),
        ("pool=default&format=xls", 422, "format"),
    ],
)
def test_a_wrong_request_is_told_why(operator, query, status, cause):
    for answer in operator.rest("GET", f"/history/export?{query}"), operator.get(f"/history/export?{query}"):
        assert answer.status_code == status and cause in answer.text
