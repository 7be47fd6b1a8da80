"""Maintenance windows: planning them, what they do to bookings and jobs, and where they are announced."""

from datetime import UTC, datetime

import pytest

from gridconsole.jobs.models import Attempt
from gridconsole.policy.current import policy_in_force
from gridconsole.policy.models import Booking
from gridconsole.pools import enrolment
from gridconsole.pools.models import Node, Pool
from gridconsole.pools.requests import Join

HOUR = 3600


@pytest.fixture
def agent(bench):
    return bench.node("n1", cpus=4, gpus=1)


@pytest.fixture
def book(agent, bench, operator):
    def book(in_s, for_s, **fields):
        start = datetime.fromtimestamp(bench.now + in_s, UTC).isoformat()
        purpose = {} if "user" in fields else {"maintenance": True}
        where = {} if "whole_pool" in fields else {"nodes": ["n1"]}
        body = {**purpose, **where, "starts_at": start, "duration_s": for_s, **fields}
        return operator.rest("POST", "/bookings", body)

    return book


def wait(bench, agent, seconds):
    bench.now += seconds
    agent.heartbeat()
    bench.settle()


def test_nodes_drain_just_in_time(book, bench, agent, alice):
    assert book(600, 60).status_code == 201
    brief, long = alice.submit(time_limit_s=300), alice.submit(time_limit_s=900)
    endless, precious = alice.submit(), alice.submit(rerunnable=False)
    bench.settle()
    assert agent.jobs_running == [brief, endless]
    for job in (long, precious):
        assert "maintenance" in alice.rest("GET", f"/jobs/{job}/why").json()["summary"].lower()

    agent.finish(next(claim for claim in agent.running if agent.works[claim].job_id == brief))
    bench.settle()
    wait(bench, agent, 601)
    evicted = Attempt.objects.get(job=endless)
    assert agent.jobs_running == [] and evicted.state == "evicted" and "maintenance" in evicted.reason.lower()
    wait(bench, agent, 60)
    bench.check_books()
    assert agent.jobs_running == [long, endless, precious]


def test_it_overrides_a_booking_and_both_say_so(book, bench, agent, alice, operator):
    booking = book(10, HOUR, user="alice").json()
    window = book(20, 60).json()
    assert window["warnings"] == [f"It interrupts booking {booking['id']}, for alice."]
    [warning] = alice.rest("GET", f"/bookings/{booking['id']}").json()["warnings"]
    assert warning.startswith(f"Maintenance window {window['id']} interrupts it, from ")
    assert warning in alice.get("/bookings").text

    wait(bench, agent, 30)
    job = alice.submit()
    bench.settle()
    assert agent.jobs_running == []
    operator.rest("DELETE", f"/bookings/{window['id']}")
    bench.settle()
    assert agent.jobs_running == [job]


def test_a_booking_may_span_a_window_but_not_lie_within_one(book, bench, alice):
    bench.node("n2")
    assert [book(start, 2 * HOUR).json()["warnings"] for start in (HOUR, 2 * HOUR)] == [[], []]
    assert "holds all of n1 for maintenance" in book(HOUR, HOUR, user="alice").json()["detail"]
    assert book(HOUR, HOUR, user="alice", nodes=["n2"]).json()["warnings"] == []
    assert len(book(60, 5 * HOUR, user="alice").json()["warnings"]) == 2


def test_one_for_the_whole_pool_takes_in_nodes_that_join_later(book, operator, pool):
    made = book(HOUR, HOUR, whole_pool="default").json()
    assert (made["summary"], made["maintenance"], made["user"]) == ("all of pool default", True, None)
    token = operator.rest("POST", "/pools/default/join-tokens").json()["token"]
    enrolment.join(Join(token=token, name="late"), "c" * 64, "here")
    [window] = policy_in_force(pool.id, 0).bookings
    assert window.is_maintenance and window.parts == {node.id: None for node in Node.objects.all()}
    assert len(window.parts) == 2


def test_one_for_the_whole_pool_lets_go_of_a_node_that_leaves(book, operator, alice):
    book(HOUR, HOUR, whole_pool="default")
    Node.objects.update(pool=Pool.objects.create(name="other"))
    booking = book(HOUR, HOUR, user="alice").json()
    window, listed = operator.rest("GET", "/bookings").json()["items"]
    assert (window["parts"], window["warnings"], listed["warnings"]) == ([], [], [])
    assert [each["id"] for each in operator.rest("GET", "/bookings?node=n1").json()["items"]] == [booking["id"]]
    for query in ("pool=*", "pool=*&q=n1"):
        context = operator.get(f"/bookings?{query}").context
        assert [block.entry.booking.id for row in context["rows"] for block in row.blocks] == [booking["id"]]
    assert [each.booking.id for each in context["entries"]] == [booking["id"]]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"gpus": ["n1:0"]}, "gpus"),
        ({"nodes": []}, "nodes"),
        ({"whole_pool": "default", "nodes": ["n1"]}, "nodes"),
        ({"whole_pool": "nowhere"}, "whole_pool"),
        ({"whole_pool": "default", "user": "olga"}, "whole_pool"),
        ({"user": "olga", "maintenance": True}, "maintenance"),
    ],
)
def test_a_refusal_names_the_field(book, fields, field):
    assert list(book(HOUR, HOUR, **fields).json()["fields"]) == [field] and not Booking.objects.exists()


def test_an_operator_plans_one_in_a_form_and_everyone_is_told(agent, bench, operator, alice):
    day = datetime.fromtimestamp(bench.now + 3 * 86400, UTC).date()
    form = {"nodes": ["n1"], "starts_at": f"{day}T09:00", "ends_at": f"{day}T13:00", "note": "New <b>firmware"}
    assert alice.post("/maintenance", form).status_code == 403
    assert "Booked n1 for maintenance" in operator.post("/maintenance", form, follow=True).text
    assert "maintenance in " in alice.get("/nodes").text
    assert "Maintenance of n1 begins in " in alice.get("/").text
    for path in ("/", "/nodes/n1"):
        assert ", for 4h." in alice.get(path).text and "New &lt;b&gt;firmware" in alice.get(path).text
