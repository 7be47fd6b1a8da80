from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.conf import settings
from django.utils import timezone

from gridconsole.accounts.models import AuditEvent, Project
from gridconsole.policy.booking_calendar import Week
from gridconsole.policy.current import policy_in_force
from gridconsole.policy.models import Booking
from gridconsole.pools import inbox
from gridconsole.pools.models import Intent, Node, Pool

DAY = (timezone.now() + timedelta(days=2)).date()


def at(hour):
    return (datetime.fromisoformat(f"{DAY}T00:00Z") + timedelta(hours=hour)).isoformat()


def add_node(pool, name, gpus):
    devices = [{"uuid": f"GPU-{name}-{number}", "model": "A100", "memory_mb": 40960} for number in range(gpus)]
    return Node.objects.create(name=name, pool=pool, credential_digest=name, cpus=8, gpus=gpus, devices=devices)


@pytest.fixture(autouse=True)
def nodes(pool):
    return add_node(pool, "g1", 4), add_node(pool, "c1", 0)


@pytest.fixture
def book(operator, alice):
    def book(start=9, end=17, **fields):
        body = {"user": "alice", "starts_at": at(start), "ends_at": at(end), **fields}
        return operator.rest("POST", "/bookings", body)

    return book


def test_a_booking_reaches_the_scheduler_and_the_audit_trail(book, operator, bob, pool, nodes):
    made = book(gpus=["g1:0", "GPU-g1-2", "g1:GPU-g1-2"], nodes=["c1"], note="demo").json()
    assert (made["summary"], made["state"], made["user"]) == ("all of c1; GPUs 0, 2 of g1", "upcoming", "alice")
    assert bob.rest("GET", "/bookings").json()["items"] == [made] == [bob.rest("GET", f"/bookings/{made['id']}").json()]
    assert policy_in_force(pool.id, 0).bookings[0].parts == {nodes[0].id: {"GPU-g1-0", "GPU-g1-2"}, nodes[1].id: None}

    assert operator.rest("DELETE", f"/bookings/{made['id']}").status_code == 204
    assert operator.rest("DELETE", f"/bookings/{made['id']}").status_code == 404
    assert Intent.objects.filter(action=Intent.Action.REREAD_POLICY).count() == 2
    trail = AuditEvent.objects.filter(kind="booking", actor="olga", detail__contains="GPUs 0, 2 of g1, for alice")
    assert {event.action for event in trail} == {"made", "cancelled"}


def test_a_booking_is_not_kept_unless_the_controller_is_told(book, monkeypatch):
    monkeypatch.setattr(inbox, "post", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        book(nodes=["g1"])
    assert not Booking.objects.exists()


def test_a_project_can_hold_one_from_now_for_a_duration(operator):
    Project.objects.create(name="Climate")
    made = operator.rest("POST", "/bookings", {"project": "climate", "nodes": ["g1"], "duration_s": "2h"}).json()
    assert (made["project"], made["user"], made["state"]) == ("Climate", None, "active")
    assert datetime.fromisoformat(made["ends_at"]) - datetime.fromisoformat(made["starts_at"]) == timedelta(hours=2)


@pytest.mark.parametrize(
    ("first", "second", "clashes"),
    [
        ({"gpus": ["g1:0"]}, {"gpus": ["g1:1", "g1:0"], "start": 16, "end": 18}, True),
        ({"gpus": ["g1:0"]}, {"nodes": ["g1"], "start": 10, "end": 11}, True),
        ({"nodes": ["g1"]}, {"gpus": ["g1:3"], "start": 1, "end": 23}, True),
        ({"nodes": ["c1"]}, {"nodes": ["c1"]}, True),
        ({"gpus": ["g1:0"]}, {"gpus": ["g1:1"], "nodes": ["c1"]}, False),
        ({"nodes": ["g1"]}, {"nodes": ["g1"], "start": 17, "end": 18}, False),
        ({"nodes": ["g1"]}, {"nodes": ["g1"], "start": 8, "end": 9}, False),
    ],
)
def test_an_overlap_is_refused_by_name(book, first, second, clashes):
    held, answer = book(**first).json(), book(**second)
    assert answer.status_code == (409 if clashes else 201)
    assert not clashes or answer.json()["detail"] == (
        f"That overlaps booking {held['id']}, which holds {held['summary']} for alice "
        f"from {DAY} 09:00 until {DAY} 17:00 UTC."
    )


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"start": -100}, "starts_at: is in the past"),
        ({"starts_at": None, "end": -100}, "ends_at: is in the past"),
        ({"end": 9}, "ends_at: must be after the start"),
        ({"end": 24 * 400}, "ends_at: must be within 366 days"),
        ({"start": 24 * 800, "end": 24 * 801}, "starts_at: must be within two years"),
        ({"ends_at": "9999-12-31T23:59-12:00"}, "ends_at: must be in the years"),
        ({"ends_at": f"{DAY}T17:00"}, "ends_at: must be a time with its zone"),
        ({"ends_at": 5}, "ends_at: must be a time with its zone"),
        ({"duration_s": 60}, "ends_at: give either an end or a duration"),
        ({"user": "nobody"}, "user: there is no user"),
        ({"project": "p"}, "user: give either a user or a project"),
        ({"user": None, "project": "p"}, "project: there is no project"),
        ({"nodes": []}, "nodes: give at least one"),
        ({"nodes": ["x"]}, "nodes: there is no node"),
        ({"nodes": ["g1", "far"]}, "nodes: a booking is within one pool"),
        ({"gpus": ["g1:4"]}, "gpus: node g1 has no GPU '4'; it has 4 GPUs, numbered from 0"),
        ({"gpus": ["GPU-g1"]}, "gpus: no node has a GPU"),
    ],
)
def test_nonsense_is_refused_by_field(book, fields, words):
    add_node(Pool.objects.create(name="other"), "far", 0)
    answer = book(**{"nodes": ["c1"], **fields})
    assert answer.status_code == 422 and answer.json()["detail"].startswith(words)


def test_everyone_sees_bookings_and_only_operators_change_them(book, alice):
    made = book(nodes=["g1"], note="<b>mine</b>").json()
    page = alice.get("/bookings").text
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and "Cancel" not in page
    refused = [
        alice.rest("POST", "/bookings", {"user": "alice", "nodes": ["c1"], "duration_s": 60}),
        alice.rest("DELETE", f"/bookings/{made['id']}"),
        alice.get("/book"),
        alice.post(f"/bookings/{made['id']}/cancel"),
    ]
    assert {answer.status_code for answer in refused} == {403}


def test_an_ended_booking_is_history(book, operator):
    made = book(gpus=["g1:0", "g1:1"]).json()
    Booking.objects.update(starts_at=at(-200), ends_at=at(-190))
    assert operator.rest("GET", "/bookings").json()["count"] == 0
    assert operator.rest("GET", "/bookings?since=2001-01-01T00:00Z&node=g1").json()["count"] == 1
    assert operator.rest("GET", "/bookings?since=2001-01-01T00:00Z&node=c1").json()["count"] == 0
    assert operator.rest("DELETE", f"/bookings/{made['id']}").status_code == 409


def test_the_calendar_joins_neighbouring_gpus_and_survives_one_that_is_gone(book, alice, nodes):
    book(0, 24, gpus=["g1:0", "g1:1", "g1:3"])
    page = alice.get("/bookings", {"from": DAY}).text
    assert "left:0.000%;width:14.286%;--first:0;--lanes:2" in page and "--first:3;--lanes:1" in page
    Node.objects.filter(name="g1").update(devices=nodes[0].devices[:2])
    assert "GPUs 0, 1, GPU-g1-3 (missing) of g1" in alice.get("/bookings").text


@pytest.mark.parametrize(
    ("cookie", "shown"),
    [
        ("Asia/Tokyo|540", "18:00"),
        ("No/Such|-90", "07:30"),
        ("/No/Such|0", "09:00"),
        ("Asia|0", "09:00"),
        ("", "09:00"),
    ],
)
def test_times_are_in_the_viewers_zone(book, alice, cookie, shown):
    book(nodes=["g1"])
    alice.cookies[settings.ZONE_COOKIE_NAME] = cookie
    assert f"{DAY:%b} {shown}</td>" in alice.get("/bookings", {"from": "0001-01-01"}).text


def test_a_week_in_which_the_clocks_change_has_a_short_day():
    week = Week(date(2030, 3, 31), ZoneInfo("Europe/London"))
    assert [round(day.width_percent * 1.67) for day in week.days] == [23, 24, 24, 24, 24, 24, 24]
    assert week.end == datetime(2030, 4, 6, 23, tzinfo=UTC)


@pytest.mark.parametrize(("start", "words"), [("2030-03-31T01:30", "skip that time"), ("soon", "Must be a date")])
def test_the_form_keeps_what_was_typed(operator, start, words):
    operator.cookies[settings.ZONE_COOKIE_NAME] = "Europe/London|0"
    typed = {"holder": "user:olga", "starts_at": start, "ends_at": "2030-04-01T00:00", "gpus": "g1:GPU-g1-1"}
    answer = operator.post("/book", typed)
    assert answer.status_code == 422 and words in answer.text and f'value="{start}"' in answer.text
    assert answer.text.count(" checked>") == 1 and 'GPU 1 of g1" checked' in answer.text


def test_the_form_lists_part_of_a_large_pool_and_always_what_is_ticked(operator, pool):
    Node.objects.bulk_create(Node(name=f"n{each:03}", pool=pool, credential_digest=str(each)) for each in range(300))
    page = operator.get("/book", {"nodes": "n299"}).text
    assert page.count('name="nodes"') == 200 and 'value="n299" checked' in page and "leaves out 102 nodes" in page
    assert operator.get("/book", {"q": "n29"}).text.count('name="nodes"') == 10
