"""A bridged pool's policy and bookings, against what its scheduler has."""

import pytest
from msgspec.structs import replace

from gridconsole import bridge_protocol as wire
from gridconsole import classad
from gridconsole.policy.models import Booking
from tests.bridges.scripted import ScriptedBridge, node, ok, refusal

MAIN, SHORT = wire.Partition("main", is_default=True), wire.Partition("short", max_time_s=1800)
RULE = {"name": "gpus", "cpus_per_gpu": 2}


def save(bridge, **parts):
    return ok(bridge.admin.rest("PATCH", f"/pools/{bridge.pool}/policy", parts))


def queues(bridge):
    return {each["name"]: each for each in ok(bridge.admin.rest("GET", f"/pools/{bridge.pool}/policy"))["queues"]}


def change_short(bridge, **fields):
    found = queues(bridge)
    return save(bridge, queues=list((found | {"short": found["short"] | fields}).values()))


def differences(bridge):
    return [tuple(each.values()) for each in bridge.shown("/policy")["differences"]]


def apply(bridge):
    digest = bridge.shown("/policy")["digest"]
    ok(bridge.admin.rest("POST", f"/pools/{bridge.pool}/bridge/policy/apply", {"digest": digest}))
    return bridge.agree()


def settings(*partitions, **fields):
    return wire.Settings(partitions or (MAIN, SHORT), **{"has_limits": True, "enforces_limits": True, **fields})


def test_the_queues_follow_slurms_partitions_until_someone_saves_a_policy(slurm):
    slurm.has(settings=settings(MAIN, replace(SHORT, max_time_s=600)))
    assert {name: each["max_time_s"] for name, each in queues(slurm).items()} == {"main": None, "short": 600}
    assert differences(slurm) == []
    change_short(slurm, max_time_s=90)
    slurm.has()
    assert differences(slurm) == [("Partition short", "MaxTime", "00:10:00", "00:02:00")]
    assert (slurm.shown("/policy")["has_drifted"], slurm.orders()) == (False, [])


def test_what_is_applied_is_what_was_shown_and_drift_is_reported_afterwards(slurm, admin):
    stale = slurm.shown("/policy")["digest"]
    change_short(slurm, max_time_s=90_000, max_running_per_user=2)
    assert admin.rest("POST", "/pools/cluster/bridge/policy/apply", {"digest": stale}).status_code == 409
    assert slurm.shown("/policy")["configuration"].splitlines()[1] == (
        "PartitionName=short Nodes=n2 MaxTime=1-01:00:00 PriorityTier=1 AllowAccounts=ALL State=UP "
        "QoS=gridconsole_short"
    )
    (order,) = apply(slurm)
    assert order.settings == {"MaxTime": "1-01:00:00", "QoS": "gridconsole_short"}
    assert (order.qos_settings["MaxJobsPerUser"], order.is_new) == ("2", False)
    limits = wire.Limits("gridconsole_short", max_running_per_user=2)
    slurm.has(settings=settings(MAIN, replace(SHORT, max_time_s=90_000, limits=limits)))
    assert differences(slurm) == []
    slurm.has(settings=settings())
    assert slurm.shown("/policy")["has_drifted"]
    assert ok(admin.rest("POST", "/pools/cluster/bridge/policy/adopt"))["differences"] == []


def test_a_new_queue_makes_a_partition_and_a_missing_one_removes_it(slurm):
    save(slurm, queues=[queues(slurm)["main"], {"name": "first", "nodes": 'Machine == "n1"'}])
    made, removed = apply(slurm)
    assert (made.name, made.is_new, made.settings["Nodes"]) == ("first", True, "n1")
    assert removed == wire.RemovePartition(removed.id, "short")


@pytest.mark.parametrize(("fields", "text"), [({"state": "DOWN"}, "State=UP"), ({"state": "INACTIVE"}, "State=DRAIN")])
def test_the_lasting_lines_do_not_change_what_the_comparison_calls_the_same(slurm, fields, text):
    slurm.has(settings=settings(replace(MAIN, **fields)))
    assert differences(slurm) == []
    assert text not in slurm.shown("/policy")["configuration"]


def test_a_partition_that_the_forms_cannot_hold_is_left_alone(slurm):
    slurm.has(settings=settings(MAIN, SHORT, wire.Partition("odd name!")))
    change_short(slurm, priority=1)
    assert [(each.name, each.settings) for each in apply(slurm)] == [("short", {"PriorityTier": "2"})]


def test_what_slurm_has_no_equivalent_of_is_said_and_not_sent(slurm):
    slurm.has(settings=settings(has_limits=False, enforces_limits=False))
    change_short(slurm, users=["ada"], max_cpus=2)
    save(slurm, reservations=[RULE])
    said = slurm.shown("/policy")["unsupported"]
    assert all(word in text for word, text in zip(["reservation rules", "users", "accounting"], said, strict=True))
    assert apply(slurm) == []


def start_after(bridge, own="true"):
    """As a startd would have it."""
    return f"({own}) && {apply(bridge)[0].clauses}"


@pytest.mark.parametrize(
    ("free", "job", "is_taken"),
    [
        ({"cpus": 4, "gpus": 2}, {"requestcpus": 1}, False),
        ({"cpus": 5, "gpus": 2}, {"requestcpus": 1}, True),
        ({"cpus": 4, "gpus": 2}, {"requestcpus": 2, "requestgpus": 1}, True),
        ({"cpus": 4, "gpus": 2}, {"requestcpus": 3, "requestgpus": 1}, False),
        ({"cpus": 2, "gpus": 0}, {"requestcpus": 2}, True),
        ({"cpus": 1, "totalslotgpus": classad.UNDEFINED}, {"requestcpus": 1}, True),
    ],
)
def test_a_reservation_rule_keeps_cores_for_each_free_gpu(htcondor, free, job, is_taken):
    save(htcondor, reservations=[RULE])
    line = htcondor.shown("/policy")["configuration"].splitlines()[1]
    start = classad.parse(line.removeprefix("START = ").replace("$(START)", "true"), old_syntax=True)
    assert start.evaluate({"totalslotgpus": 2, **free}, job) is is_taken


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({}, {"START": True, "WANT_SUSPEND": True, "SUSPEND": False}),
        ({"keyboardidle": 5}, {"START": False, "SUSPEND": True, "CONTINUE": False, "PREEMPT": True}),
        ({"totalloadavg": 5.0}, {"START": False, "SUSPEND": True}),
        ({"machine": "rack1", "keyboardidle": 5}, {"START": True, "SUSPEND": "as before", "KILL": "as before"}),
    ],
)
def test_a_scavenging_rule_becomes_the_settings_that_give_way_to_an_owner(htcondor, machine, expected):
    save(htcondor, scavenging=[{"name": "Desktops", "nodes": 'regexp("^desk", Machine)'}])
    settings = dict(line.split(" = ", 1) for line in htcondor.shown("/policy")["configuration"].splitlines()[1:])
    away = {"machine": "desk1", "keyboardidle": 9999, "totalloadavg": 4.1, "totalcondorloadavg": 4.0}
    ad = {**away, "activity": "Suspended", "enteredcurrentactivity": -600, **machine}
    for name, value in expected.items():
        text = settings[name].replace("$(START)", "true").replace(f"$({name})", '"as before"')
        assert classad.parse(text, old_syntax=True).evaluate(ad) == value, name


def test_start_is_set_only_where_it_differs_and_a_restart_that_loses_it_is_drift(htcondor):
    save(htcondor, reservations=[RULE], start='Owner != "$(X)"')
    assert '"$(DOLLAR)(X)"' in htcondor.shown("/policy")["configuration"]
    assert [each[:3] for each in differences(htcondor)] == [("h[1-2]", "Added to START", "nothing")]
    start = start_after(htcondor, "KeyboardIdle > 60 || Cpus > 1")
    htcondor.has(node("h1", start=start), node("h2", start=start))
    assert differences(htcondor) == []
    htcondor.has(node("h2", start="true"))
    assert htcondor.shown("/policy")["has_drifted"]
    assert [each.nodes for each in apply(htcondor)] == [["h2"]]
    save(htcondor, reservations=[], start="true")
    assert [(each.nodes, each.clauses) for each in apply(htcondor)] == [(["h1"], "")]


def test_what_htcondor_has_no_equivalent_of_is_said_and_not_sent(htcondor, admin):
    save(htcondor, queues=[{"name": "short"}], reservations=[RULE | {"lend": True}], start='Owner != "a\\nb"')
    assert len(htcondor.shown("/policy")["unsupported"]) == 3
    assert apply(htcondor) == []
    status, detail = refusal(admin.rest("POST", "/bookings", {"maintenance": True, "nodes": ["h1"], "duration_s": 600}))
    assert (status, detail) == (409, "HTCondor runs pool flock, so the console cannot book nodes there.")


@pytest.mark.parametrize(
    "parts",
    [
        {"groups": [{"name": f"g{at}", "nodes": f"Rack == {at}", "start": "RequestCpus > 1"} for at in range(100)]},
        {"scavenging": [{"name": "Servers", "servers": [f"server{at:04}" for at in range(3000)]}]},
        {"start": "||".join(f'Owner=="user{at:04}"' for at in range(1600))},
    ],
    ids=["groups", "servers", "start"],
)
def test_a_policy_that_is_too_large_for_htcondor_is_said_to_be(htcondor, admin, parts):
    save(htcondor, **parts)
    htcondor.has()
    assert any("left out" in each for each in htcondor.shown("/policy")["unsupported"])
    assert admin.get("/pools/flock/bridge/policy").status_code == 200


def book(person, **fields):
    return person.rest("POST", "/bookings", {"user": "alice", "nodes": ["n2"], "duration_s": 3600, **fields})


def test_a_booking_becomes_a_reservation_and_ends_with_it(slurm, alice, operator):
    booking_id = ok(book(operator))["id"]
    (order,) = slurm.agree()
    made = order.reservation
    assert (made.name, made.nodes, made.users) == (f"gridconsole_{booking_id}", ("n2",), "ali")
    assert made.ends_at - made.starts_at == 3600
    slurm.has(settings=settings(reservations=(made, replace(made, name="theirs"))))
    assert differences(slurm) == []
    slurm.has(settings=settings())
    assert slurm.shown("/policy")["has_drifted"]
    assert [each.reservation for each in apply(slurm)] == [made]
    ok(operator.rest("DELETE", f"/bookings/{booking_id}"))
    assert [(type(each), each.name) for each in slurm.agree()] == [(wire.Unreserve, made.name)]


def test_a_window_for_the_whole_pool_takes_in_nodes_that_slurm_lists_later(slurm, operator):
    ok(operator.rest("POST", "/bookings", {"maintenance": True, "whole_pool": "cluster", "duration_s": 3600}))
    (order,) = slurm.agree()
    slurm.has(node("n3"), settings=settings(reservations=(order.reservation,)))
    assert [each.reservation.nodes for each in apply(slurm)] == [("n1", "n2", "n3")]


def test_a_booking_that_slurm_cannot_have_is_not_kept(slurm, alice, bob, operator):
    assert "no Unix account" in refusal(book(operator, user="bob"))[1]
    assert "whole nodes" in refusal(book(operator, nodes=[], gpus=["n1:0"]))[1]
    ok(book(operator))
    slurm.orders(wire.Outcome(slurm.orders()[0].id, "refused", "Requested nodes are busy."))
    assert not Booking.objects.exists()


def test_the_page_claims_agreement_only_once_the_bridge_has_reported(slurm, admin):
    ScriptedBridge.of_new_pool(admin, "unheard", "slurm")
    assert ">Not compared yet<" in admin.get("/pools/unheard/bridge/policy").text
    assert ">They agree<" in admin.get(f"/pools/{slurm.pool}/bridge/policy").text
