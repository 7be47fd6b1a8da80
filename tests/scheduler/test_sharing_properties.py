"""Limits, all-or-nothing starts and the absence of starvation, over random pools and streams of jobs."""

from collections import Counter
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.scheduler.policy import Cap, Queue
from gridconsole.scheduler.replay import Replay
from tests.scheduler.floor import A100, GIB, Floor, group, job, node, policy

ORDERS = st.sampled_from(["fair", "fair", "easy", "fcfs"])
sizes = st.lists(
    st.tuples(st.sampled_from([2, 4, 6]), st.integers(0, 2), st.sampled_from("ab")), min_size=1, max_size=5
)
asks = st.fixed_dictionaries(
    {"tasks": st.integers(1, 5), "owner": st.integers(1, 3), "cpus": st.sampled_from([1, 1, 2, 4])},
    optional={
        "nodes": st.integers(1, 3),
        "same": st.just("Rack"),
        "gpus": st.just(1),
        "queue": st.sampled_from(["few", "whole"]),
        "project": st.sampled_from(["vision", "climate"]),
        "resources": st.integers(1, 3).map(lambda wanted: (("licence", wanted),)),
        "time_limit_s": st.sampled_from([50, 500]),
        "rerunnable": st.booleans(),
    },
)
amounts = {name: st.none() | st.integers(low, high) for name, low, high in (("cpus", 2, 8), ("gpus", 0, 2))}
caps = st.builds(
    Cap,
    st.sampled_from(["user", "project"]),
    memory_mb=st.none() | st.just(20 * GIB),
    evictable_beyond=st.booleans(),
    **amounts,
)
policies = st.fixed_dictionaries(
    {
        "order": ORDERS,
        "caps": st.lists(caps, max_size=2, unique_by=lambda cap: cap.per).map(tuple),
        "groups": st.sampled_from([[], [], [group('Rack == "b"', owner="vision")]]),
        "queues": st.just((Queue("few", max_running_per_user=2, priority=1), Queue("whole", exclusive=True))),
        "resources": st.just({"licence": 3}),
        "patience_s": st.sampled_from([100, 10_000]),
    }
)


def nodes_of(sizes):
    return [
        node(number, cpus, gpus=[A100] * gpus, attributes={"Rack": f'"{rack}"'})
        for number, (cpus, gpus, rack) in enumerate(sizes)
    ]


def settle(floor):
    for _ in range(20):
        if not (floor.evicted or floor.scheduler.is_behind):
            return
        floor.clear_evicted()
        floor.plan()
    raise AssertionError("Jobs keep evicting each other.")


def check_limits(floor):
    requests = [lead.job.request for lead in floor.running]
    assert max(Counter(each.owner_name for each in requests if each.queue == "few").values(), default=0) <= 2
    assert sum(wanted for each in requests for _, wanted in each.resources) <= 3
    for cap in floor.policy.caps:
        held = Counter()
        for lead in floor.running:
            assert lead.job.request.rerunnable or not lead.beyond_cap
            holder = lead.job.request.owner_name if cap.per == "user" else lead.job.request.project
            for claim in (lead.gang or [lead]) if holder and not (cap.evictable_beyond and lead.beyond_cap) else ():
                for measure, amount in ("cpus", claim.cpus), ("memory_mb", claim.memory_mb), ("gpus", len(claim.gpus)):
                    held[holder, measure] += amount
        assert all(
            getattr(cap, measure) is None or amount <= getattr(cap, measure) for (_, measure), amount in held.items()
        )


def check_all_or_nothing(floor):
    claims = [claim for lead in floor.running for claim in lead.gang or [lead]]
    assert set(claims) == {claim for host in floor.nodes for claim in host.claims}
    for host in floor.nodes:
        assert sum(claim.cpus for claim in host.claims) <= host.cpus
        assert len(host.claims) <= 1 or all(claim.job.request.queue != "whole" for claim in host.claims)
    for lead in floor.running:
        request, gang = lead.job.request, lead.gang or [lead]
        assert len({claim.node for claim in gang}) == len(gang) == request.nodes
        assert not request.same or len({claim.node.attributes["Rack"] for claim in gang}) == 1
        assert len({bool(claim.eviction) for claim in gang}) == 1


@settings(max_examples=250)
@given(sizes, policies, st.lists(asks, min_size=3, max_size=10), st.randoms(use_true_random=True))
def test_limits_hold_tasks_start_whole_and_all_that_can_run_does(sizes, settings, asked, random):
    floor = Floor(nodes_of(sizes), **settings)
    for _ in range(2000):
        if asked and random.random() < 0.7:
            floor.add(job(len(floor.jobs) + 1, **asked.pop()))
        elif floor.running:
            floor.end(random.choice(list(floor.running)))
        floor.plan(at=floor.now + 20)
        if random.random() < 0.5:
            settle(floor)
        check_limits(floor)
        check_all_or_nothing(floor)
        if not (asked or floor.running):
            break
    assert not floor.running
    assert all(floor.why(each).needs_action for each in floor.jobs if each.tasks.count)


@settings(max_examples=80)
@given(sizes, ORDERS, st.integers(1, 3), st.booleans(), st.booleans(), st.randoms(use_true_random=True))
def test_no_stream_of_small_jobs_starves_the_widest(sizes, order, its_owner, have_limits, are_floods, random):
    """More work keeps arriving than the pool can do, and its run times belie every prediction."""
    longest_s, patience_s, nodes = 100, 300, nodes_of(sizes)
    widest = job(30, owner=its_owner, nodes=len(nodes), cpus=min(each.cpus for each in nodes), time_limit_s=10_000)

    def arrivals():
        for number in count(1):
            small = {"owner": random.randint(1, 3), "time_limit_s": longest_s if have_limits else None}
            made = widest if number == widest.id else job(number, random.randint(1, 6 if are_floods else 2), **small)
            made.submitted_at = number * 80 / sum(each.cpus for each in nodes)
            yield made

    settings = policy(order=order, patience_s=patience_s)
    replay = Replay(nodes, settings, lambda _: random.choice([2, longest_s, longest_s]))
    # Time to become overdue, to serve all that came before it, and to empty the pool.
    bound_s = patience_s + (widest.id * 6 / sum(each.cpus for each in nodes) + 3) * longest_s
    for run in replay.run(arrivals()):
        if widest in replay.first_starts or run.ended_at > widest.submitted_at + bound_s > bound_s:
            break
    assert widest in replay.first_starts
