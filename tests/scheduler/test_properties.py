"""Random pools, policies and histories, checked against plain arithmetic that shares nothing with the scheduler's."""

from hypothesis import given, settings
from hypothesis import strategies as st

from gridconsole.classad import is_true, parse
from gridconsole.scheduler import ads
from gridconsole.scheduler.model import Load
from gridconsole.scheduler.policy import SlotPlan
from tests.scheduler.floor import A100, GIB, T4, Floor, booking, group, job, node, policy, rule

CONDITIONS = ["true", "true", "true", 'Owner != "carol"', "Cpus >= 4", "Blue", "SlotID != 2", "LoadAvg < 1"]
CONDITIONS += ["time() >= 90", "RequestCpus < 3 || GPUs > 0", "ClusterId % 2 == 0"]
CONDITIONS += [
    'Machine == "N1"',
    'Machine =!= "n0"',
    'Machine < "n2"',
    "LoadAvg == 0.5 || 1 < LoadAvg",
    "LoadAvg * 2 < 1",
]
RANKS = ["0", "0", "Memory", 'Owner == "bob"', "-RequestCpus"]
SELECTORS = ["true", "Blue", "TotalCpus > 4"]

nodes = st.lists(
    st.fixed_dictionaries(
        {
            "cpus": st.integers(1, 10),
            "memory_mb": st.integers(4, 32).map(lambda size: size * GIB),
            "gpus": st.lists(st.sampled_from([A100, T4]), max_size=3),
            "attributes": st.sampled_from([{}, {"Blue": "true"}]),
        }
    ),
    min_size=1,
    max_size=3,
)
requests = st.fixed_dictionaries(
    {"tasks": st.integers(1, 12), "owner": st.integers(1, 3), "cpus": st.sampled_from([1, 1, 1, 2, 3, 5])},
    optional={
        "memory_mb": st.integers(1, 12).map(lambda size: size * GIB),
        "gpus": st.sampled_from([1, 1, 2]),
        "gpus_optional": st.booleans(),
        "gpu_model": st.sampled_from(["", "", "a100"]),
        "gpu_memory_mb": st.sampled_from([None, None, 20 * GIB]),
        "requirements": st.sampled_from(CONDITIONS),
        "rank": st.sampled_from(RANKS),
        "rerunnable": st.sampled_from([True, True, False]),
        "time_limit_s": st.just(20),
        "priority": st.integers(0, 1),
        "max_running": st.integers(1, 4),
    },
)
slot_plans = st.lists(st.builds(SlotPlan, st.integers(1, 3), gpus=st.integers(0, 1)), min_size=1, max_size=4)
rules = st.builds(
    rule,
    st.integers(1, 4),
    st.sampled_from([0, 4 * GIB]),
    st.booleans(),
    st.sampled_from(SELECTORS),
    st.sampled_from(["RequestGPUs > 0", "RequestGPUs > 0", 'Owner == "bob"']),
)
policies = st.builds(
    policy,
    st.sampled_from(CONDITIONS),
    st.sampled_from(RANKS),
    st.just([]) | st.lists(st.builds(group, st.sampled_from(SELECTORS), slots=slot_plans), max_size=1),
    st.lists(rules, max_size=2),
    st.sampled_from([[], [], [booking({0: None})], [booking({0: ["GPU-0-0"], 1: ["GPU-1-1"]})]]),
)
events = st.lists(
    st.one_of(
        requests.map(lambda asks: ("submit", asks)),
        requests.map(lambda asks: ("submit", asks)),
        st.tuples(
            st.sampled_from(["finish", "finish", "evicted", "wait", "wait", "drain", "load"]), st.integers(0, 99)
        ),
        policies.map(lambda new: ("follow", new)),
    ),
    min_size=8,
    max_size=30,
)


def happen(floor, event, detail):
    def one_of(things):
        return list(things)[detail % len(things)]

    if event == "submit":
        floor.add(job(len(floor.jobs) + 1, **detail))
    elif event == "follow":
        floor.follow(detail)
    elif event == "finish" and floor.running:
        floor.end(one_of(floor.running))
    elif event == "evicted":
        floor.clear_evicted()
    elif event == "wait":
        floor.now += 30
    elif event == "load":
        floor.scheduler.node_measured(one_of(floor.nodes), detail % 4 / 2, 0)
    elif event == "drain":
        one_of(floor.nodes).accepting ^= True
        floor.scheduler.node_changed(one_of(floor.nodes))


def forms_of(waiting):
    request = waiting.request
    return [request, request._replace(gpus=0)] if request.gpus_optional else [request]


def agree(floor, waiting, request, slot):
    ad = ads.job_ad(waiting, request)
    wanted = parse(request.requirements or "true").evaluate(ad, slot.ad, floor.now)
    return is_true(wanted) and is_true(slot.start.evaluate(slot.ad, ad, floor.now))


def is_wanted(request, gpu):
    return request.gpu_model in gpu.model.lower() and gpu.memory_mb >= (request.gpu_memory_mb or 0)


def rules_on(floor, slot):
    return [each for each in floor.policy.rules if is_true(each.nodes.evaluate(slot.ad, now=floor.now))]


def spare(slot, load, kept_by):
    """Free cores and memory, less what these rules keep. Below zero, a reserve is short."""
    idle = sum(gpu.uuid not in load.gpus for gpu in slot.gpus)
    return (
        slot.node.cpus - load.cpus - idle * max((each.cpus_per_gpu for each in kept_by), default=0),
        slot.node.memory_mb - load.memory_mb - idle * max((each.memory_mb_per_gpu for each in kept_by), default=0),
    )


def bookings_against(floor, request, host, gpus):
    return [
        each
        for each in floor.policy.bookings
        if host.id in each.parts and each.user != request.owner_name and floor.now < each.ends
        if each.parts[host.id] is None or each.parts[host.id] & set(gpus)
    ]


def check_nothing_is_overbooked(floor):
    for host in floor.nodes:
        claims = [claim for claim in floor.running if claim.node is host]
        assert set(claims) == set(host.claims)
        assert sum(claim.cpus for claim in claims) <= host.cpus
        assert sum(claim.memory_mb for claim in claims) <= host.memory_mb
        for held in ([uuid for claim in claims for uuid in claim.gpus], [claim.slot for claim in claims if claim.slot]):
            assert len(held) == len(set(held))
    for each in floor.jobs:
        assert each.claims == sum(claim.job is each for claim in floor.running) <= (each.max_running or each.claims)


def check_it_got_what_it_asked(floor, claim, slot):
    devices = [gpu for gpu in slot.gpus if gpu.uuid in claim.gpus]
    assert claim.node.accepting and len(devices) == len(claim.gpus)
    assert claim.cpus >= claim.job.request.cpus and claim.memory_mb >= (claim.job.request.memory_mb or 1)
    assert any(
        agree(floor, claim.job, request, slot) and sum(is_wanted(request, gpu) for gpu in devices) >= request.gpus
        for request in forms_of(claim.job)
    )


def check_no_reservation_is_broken(floor, claim, slot, earlier):
    request = claim.job.request
    for each in bookings_against(floor, request, claim.node, claim.gpus):
        assert floor.now < each.starts
        assert request.rerunnable or floor.now + request.time_limit_s <= each.starts
    assert request.rerunnable or not claim.borrowed
    binding = [each for each in rules_on(floor, slot) if not (each.lend and claim.borrowed)]
    ad_forms = [ads.job_ad(claim.job, form) for form in forms_of(claim.job)]
    qualifies = any(is_true(each.jobs.evaluate(ad, slot.ad)) for each in rules_on(floor, slot) for ad in ad_forms)
    qualifies |= any(each.user == request.owner_name for each in floor.policy.bookings)
    if slot.number:
        assert qualifies or not (binding and slot.gpus)
        return
    before, after = (spare(slot, Load.of(claims), binding) for claims in (earlier, [*earlier, claim]))
    assert all(now >= min(0, then) for then, now in zip(before, after, strict=True))
    assert qualifies or (claim.cpus <= before[0] and claim.memory_mb <= before[1])


def check_bookings_are_being_cleared(floor):
    for claim in floor.running:
        active = bookings_against(floor, claim.job.request, claim.node, claim.gpus)
        if claim.job.request.rerunnable and any(each.starts <= floor.now for each in active):
            assert claim.eviction
    assert all(claim.job.request.rerunnable for claim in floor.evicted)


def check_no_runnable_job_waits(floor, slots):
    """Beside a slot that no booking, earmark or eviction under way holds."""
    booked = {number for each in floor.policy.bookings for number in each.parts}
    free = [
        slot
        for slot in slots
        if slot.node.accepting and slot.node.id not in booked and not slot.node.kept_for
        if not any(claim.eviction for claim in slot.node.claims) and slot.number not in slot.node.load.slots - {0}
    ]
    # A job for which room is being cleared is as good as started.
    for waiting in (each for each in floor.jobs if each.wants_claim and not floor.evicted):
        for slot, request in ((slot, request) for slot in free for request in forms_of(waiting)):
            binding = [each for each in rules_on(floor, slot) if not (each.lend and request.rerunnable)]
            cpus, memory_mb = spare(slot, slot.node.load, () if slot.number else binding)
            idle = [gpu for gpu in slot.gpus if gpu.uuid not in slot.node.load.gpus]
            if slot.number:
                has_room = slot.cpus <= cpus and slot.memory_mb <= memory_mb and len(idle) == len(slot.gpus)
                has_room &= request.cpus <= slot.cpus and (request.memory_mb or 0) <= slot.memory_mb
                has_room &= not (binding and slot.gpus)
            else:
                share_mb = request.memory_mb or slot.memory_mb * request.cpus // slot.cpus
                has_room = request.cpus <= cpus and share_mb <= memory_mb
            has_gpus = sum(is_wanted(request, gpu) for gpu in idle) >= request.gpus
            assert not (has_room and has_gpus and agree(floor, waiting, request, slot)), (waiting.id, slot.name)


def check_the_explanations_agree(floor):
    for waiting in (each for each in floor.jobs if each.wants_claim):
        why = floor.why(waiting)
        assert floor.evicted or "has room:" not in why.summary, waiting.id
        named = {name for reason in why.reasons for name in (*reason.places.nodes, *reason.places.slots)}
        for slot in () if floor.evicted else floor.survey().slots:
            assert {slot.name, slot.node.name} & named, f"nothing rules out {slot.name} for job {waiting.id}"


@settings(max_examples=300)
@given(nodes, policies, events)
def test_every_pass_keeps_the_promises(sizes, first_policy, history):
    floor = Floor([node(number, **size) for number, size in enumerate(sizes)])
    floor.follow(first_policy)
    for event in history:
        happen(floor, *event)
        earlier = list(floor.running)
        opened = floor.plan()
        slots = {(slot.node.id, slot.number): slot for slot in floor.survey().slots}
        for claim in opened:
            slot = slots[claim.node.id, claim.slot]
            check_it_got_what_it_asked(floor, claim, slot)
            check_no_reservation_is_broken(floor, claim, slot, [each for each in earlier if each.node is claim.node])
            earlier.append(claim)
        check_nothing_is_overbooked(floor)
        check_bookings_are_being_cleared(floor)
        check_no_runnable_job_waits(floor, slots.values())
        check_the_explanations_agree(floor)


@settings(max_examples=150)
@given(nodes, policies, st.lists(requests, max_size=6), st.randoms(use_true_random=True))
def test_every_task_that_some_slot_suits_is_finished_once(sizes, the_policy, asked, random):
    floor = Floor([node(number, **size) for number, size in enumerate(sizes)])
    floor.follow(the_policy)
    finished = []
    while (asked or floor.running or floor.now < 300) and floor.now < 10_000:
        if asked:
            floor.add(job(len(floor.jobs) + 1, **asked.pop()))
        if floor.running:
            claim = random.choice(list(floor.running))
            finished += [] if claim.eviction else [(claim.job.id, floor.running[claim])]
            floor.end(claim)
        floor.plan(at=floor.now + 20)
    assert not floor.running and len(finished) == len(set(finished))
    assert all(floor.why(each).needs_action or not floor.why(each).suited for each in floor.jobs if each.tasks.count)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 8), st.booleans(), st.lists(requests), st.data())
def test_no_flood_keeps_a_gpu_job_within_the_reserve_from_its_gpu(gpus, per_gpu, extra, lend, flood, data):
    cpus = gpus * per_gpu + extra
    floor = Floor([node(cpus=cpus, gpus=[A100] * gpus)], rules=[rule(per_gpu, per_gpu * 4 * GIB, lend)])
    for number, asks in enumerate(flood, start=1):
        floor.plan(job(number, **{**asks, "gpus": 0}), at=floor.now + 40)
    floor.plan(wanted := job(99, gpus, owner=2, gpus=1, cpus=data.draw(st.integers(1, per_gpu))))
    floor.clear_evicted()
    floor.plan()
    assert wanted.claims == gpus
