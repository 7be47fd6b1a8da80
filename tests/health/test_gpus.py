import re
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gridconsole import reuse
from gridconsole.accounts.models import AuditEvent
from gridconsole.health import census
from gridconsole.pools.gpu_status import Fault
from gridconsole.pools.models import Intent, Node, Pool
from gridconsole.protocol import Gpu, GpuReading, Health, Outsider, Xid
from tests.health.fleet import card, node, row, words

BUSY = {"utilisation_percent": 97, "memory_used_mb": 30720, "temperature_c": 71.4, "power_w": 288}
FELL_OFF = Fault("xid", "Xid 79: it fell off the bus.", 1e9, is_sick=True, is_latched=True)


@pytest.fixture
def agent(bench):
    return bench.node("g1", cpus=8, gpus=3)


def report(agent, *readings):
    agent.health = Health([GpuReading(gpu.uuid, **each) for gpu, each in zip(agent.facts.gpus, readings, strict=True)])
    agent.heartbeat()
    agent.bench.settle()
    agent.bench.pass_time(6, hearing_from=[agent])


def listed(person, query=""):
    """The page and REST agree on it."""
    names = [f"{each['node']}:{each['number']}" for each in person.rest("GET", f"/gpus?{query}").json()["items"]]
    on_page = re.findall(r'<tr id="(\w+)-GPU-\w+-(\d+)">', person.get(f"/gpus?{query}").text)
    assert [":".join(each) for each in on_page] == names
    return names


def counts(person, query=""):
    found = re.findall(r'id="count-([\w-]+)".*?<strong>(\d+)<', person.get(f"/gpus?{query}").text)
    return {state: int(count) for state, count in found if int(count)}


def test_a_row_has_job_owner_reservation_and_readings(agent, bench, alice, bob, admin):
    admin.rest("PATCH", "/pools/default/policy", {"reservations": [{"name": "keep", "cpus_per_gpu": 1}]})
    admin.rest("POST", "/bookings", {"user": "bob", "gpus": ["g1:2"], "duration_s": "1h"})
    bench.now = time.time()
    job = alice.submit(gpus=1)
    report(agent, BUSY, {"utilisation_percent": 0}, {})
    page = bob.get("/gpus").text
    assert row(page, "g1-GPU-g1-0") == (
        f"g1 GPU 0 allocated {job} alice 97% 30 GiB of 40 GiB 71 °C 288 W healthy A100 rule keep"
    )
    assert row(page, "g1-GPU-g1-2") == "g1 GPU 2 reserved unknown ? of 40 GiB healthy A100 booked for bob rule keep"
    assert counts(bob) == {"all": 3, "allocated": 1, "free": 1, "reserved": 1}
    first, _, booked = bob.rest("GET", "/gpus").json()["items"]
    assert (first["job_id"], first["owner"], first["reading"]["temperature_c"]) == (job, "alice", 71.4)
    assert (booked["booked_for"], booked["rules"], booked["reading"]["utilisation_percent"]) == ("bob", ["keep"], None)
    assert listed(bob, "owner=Alice") == ["g1:0"]


@pytest.mark.parametrize(
    ("held_s", "simulated", "is_idle"), [(400, False, True), (200, False, False), (60, True, True)]
)
def test_allocated_but_idle_is_picked_out_after_a_while(agent, bench, alice, held_s, simulated, is_idle):
    agent.facts.gpus = [Gpu(each.uuid, each.model, each.memory_mb, simulated=simulated) for each in agent.facts.gpus]
    bench.now = time.time() - held_s
    bench.restart()
    agent.heartbeat()
    alice.submit(gpus=3)
    bench.settle()
    report(agent, {"utilisation_percent": 0}, BUSY, {"memory_used_mb": 10})
    Node.objects.update(last_seen_at=timezone.now())
    assert listed(alice, "state=idle-allocated") == ["g1:0"] * is_idle
    page = words(alice.get("/gpus").text)
    assert ("1 GPU is allocated but idle: alice has 1" in page) == ("idle for " in page) == is_idle


def test_everyone_sees_whose_process_it_is_and_only_operators_what_it_runs(agent, alice, operator):
    report(agent, {"outsiders": [Outsider(4242, "carol", "<b>miner", 2048)]}, {}, {})
    for path in ("/gpus", "/nodes/g1", "/gpus/g1/0"):
        assert "by carol (&lt;b&gt;miner, process 4242, 2 GiB)" in operator.get(path).text
        assert "by carol (2 GiB)" in alice.get(path).text and "miner" not in alice.get(path).text
    [outsider] = alice.rest("GET", "/gpus?state=outside").json()["items"][0]["outsiders"]
    assert outsider == {"user": "carol", "memory_mb": 2048, "pid": None, "program": None}
    assert listed(alice, "owner=carol") == listed(alice, "state=down") == ["g1:0"]


@pytest.mark.parametrize("fields", [{"online": False}, {"last_seen_at": timezone.now() - timedelta(minutes=5)}])
def test_old_readings_are_not_shown_as_current(pool, alice, fields):
    reading = BUSY | {"outsiders": [Outsider(1, "carol")]}
    node(pool, "g1", [card("g1", 0, reading=reading), card("g1", 1, reading=BUSY, faults=[FELL_OFF])], **fields)
    for path in ("/gpus", "/nodes/g1", "/gpus/g1/0"):
        assert not re.search("97%|71 °C|carol", alice.get(path).text)
    assert [(each["reading"], each["health"]) for each in alice.rest("GET", "/gpus").json()["items"]] == [
        (None, "unknown"),
        (None, "sick"),
    ]


def test_filters_sorts_and_counts(pool, alice):
    warm = Fault("heat", "It is running slower to keep cool.", 1e9)
    node(pool, "g1", [card("g1", 0, reading={"temperature_c": 60}), card("g1", 1, faults=[FELL_OFF])])
    node(pool, "g2", [card("g2", 0, "T4", simulated=True, reading={"temperature_c": 88}, faults=[warm])], draining=True)
    node(pool, "g3", [card("g3", 0)], credential_digest=None)
    node(pool, "m1", [card("m1", 0)], monitor_only=True)
    node(Pool.objects.create(name="other"), "a1", [card("a1", 0, reading={"temperature_c": 0})])
    assert listed(alice) == ["a1:0", "g1:0", "g1:1", "g2:0", "m1:0"]
    assert listed(alice, "sort=-temperature") == ["g2:0", "g1:0", "a1:0", "g1:1", "m1:0"]
    assert listed(alice, "sort=temperature") == ["a1:0", "g1:0", "g2:0", "g1:1", "m1:0"]
    assert listed(alice, "sort=health")[:2] == listed(alice, "state=down") == ["g1:1", "g2:0"]
    assert listed(alice, "q=g[2-9]") == listed(alice, "model=t4") == listed(alice, "q=GPU-g2-0") == ["g2:0"]
    assert counts(alice, "q=g&state=sick") == {"all": 3, "free": 1, "warning": 1, "sick": 1, "down": 2}
    page = alice.get("/gpus").text
    assert row(page, "g1-GPU-g1-1-remarks").startswith("Xid 79: it fell off the bus. Since 2001")
    assert "down: drained" in row(page, "g2-GPU-g2-0") and "T4 simulated" in row(page, "g2-GPU-g2-0")
    assert listed(alice, "pool=other") == ["a1:0"]


@pytest.mark.parametrize("query", ["state=ill", "sort=colour", "q=g[9-1]"])
def test_a_bad_filter_names_its_field(agent, alice, query):
    field = query.partition("=")[0]
    assert list(alice.rest("GET", f"/gpus?{query}").json()["fields"]) == [field]
    assert f'role="alert">{field}: ' in alice.get(f"/gpus?{query}").text


def test_an_operator_takes_one_out_and_returns_it(agent, bench, alice, operator):
    job = alice.submit(gpus=1)
    bench.settle()
    assert operator.post("/nodes/g1/gpus/take-out", {"gpu": "GPU-g1-0", "reason": "Noisy fan"}).status_code == 302
    assert alice.rest("GET", "/gpus").json()["items"][0]["pending_action"] == "take-out"
    bench.settle()
    out, second, _ = alice.rest("GET", "/gpus").json()["items"]
    assert (out["state"], out["faults"][0]["text"], second["job_id"]) == ("sick", "Taken out by olga: Noisy fan.", job)
    assert "A fault that still holds takes it out again" in operator.get("/gpus/g1/GPU-g1-0").text
    assert operator.rest("POST", "/nodes/g1/gpus/return", {"gpu": 0}).json()["pending_action"] == "return"
    bench.settle()
    assert listed(alice, "state=free") == ["g1:0", "g1:2"]
    assert [each.action for each in AuditEvent.objects.filter(actor="olga", kind="node").order_by("id")] == [
        "took out a GPU of",
        "returned a GPU of",
    ]


def test_a_fault_that_still_holds_keeps_it_out(agent, bench, operator):
    report(agent, {"needs_reset": True, "xids": [Xid(48, 1e9)], "ecc_uncorrected": 1200}, {}, {})
    page = words(operator.get("/gpus/g1/0").text)
    assert "Xid 48" in page and "Uncorrected ECC errors 1,200" in page and "Corrected ECC errors unknown" in page
    operator.post("/nodes/g1/gpus/return", {"gpu": "0"})
    bench.settle()
    [sick] = operator.rest("GET", "/gpus?state=sick").json()["items"]
    assert [each["kind"] for each in sick["faults"]] == ["reset"]


def test_a_vanished_one_is_listed_until_it_is_forgotten(bench, operator):
    agent = bench.node("g1")
    agent.facts.gpus = [Gpu("MIG-GPU-1/2/0", "A100 1g.5gb", 5120)]
    report(agent, {})
    agent.facts.gpus = []
    report(agent)
    [gone] = operator.rest("GET", "/gpus?state=sick").json()["items"]
    assert (gone["number"], gone["health"]) == (None, "vanished")
    assert "Forget 1 GPU" in operator.get("/gpus/g1/MIG-GPU-1/2/0").text
    assert "vanished" in row(operator.get("/nodes/g1").text, gone["uuid"])
    assert operator.rest("POST", "/nodes/g1/gpus/return", {"gpu": gone["uuid"]}).status_code == 409
    assert operator.post("/nodes/g1/gpus/forget", {"gpu": gone["uuid"]}).url == "/nodes/g1"
    bench.settle()
    assert "No node has a GPU" in operator.get("/gpus").text


@pytest.mark.parametrize(
    ("action", "body", "status", "detail"),
    [
        ("take-out", {"gpu": 0, "reason": " "}, 422, "reason: must not be empty"),
        ("take-out", {"gpu": 3, "reason": "x"}, 404, "It has 3 GPUs, numbered from 0"),
        ("return", {}, 422, "gpu: "),
        ("forget", {"gpu": 0}, 409, "still offered"),
    ],
)
def test_refusals(agent, alice, operator, action, body, status, detail):
    path = f"/nodes/g1/gpus/{action}"
    answer = operator.rest("POST", path, body)
    assert answer.status_code == operator.post(path, body).status_code == status and detail in answer.json()["detail"]
    allowed = {"gpu": 0} | ({"reason": "x"} if action == "take-out" else {})
    assert alice.rest("POST", path, allowed).status_code == alice.post(path, allowed).status_code == 403
    assert not Intent.objects.exists()


def test_more_gpus_take_no_more_queries_and_a_large_pool_is_read_once(pool, admin, monkeypatch):
    admin.rest("PATCH", "/pools/default/policy", {"reservations": [{"name": "keep", "cpus_per_gpu": 1}]})

    def queries(path="/gpus"):
        with CaptureQueriesContext(connection) as captured:
            page = admin.get(path).text
        return len(captured), page

    node(pool, "g00", [card("g00", 0, faults=[FELL_OFF])])
    for_one, _ = queries()
    for name in (f"g{number:02}" for number in range(1, 31)):
        node(pool, name, [card(name, 0), card(name, 1, faults=[FELL_OFF])])
    monkeypatch.setattr(reuse, "MANY", 10)
    monkeypatch.setattr(reuse, "REST", 1e6)
    assert queries()[0] == for_one
    count, page = queries("/gpus?page=2")
    assert count < for_one and "51\N{EN DASH}61 of 61" in page
    Node.objects.filter(name="g30").delete()
    census.reusable.forget()
    assert counts(admin)["all"] == 59
