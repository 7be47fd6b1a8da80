import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gridconsole.ledger.table import Table
from gridconsole.policy.document import PolicyDocument
from gridconsole.ui.refusals import Refusal
from gridconsole.whatif import baseline, hardware, measures, workload
from gridconsole.whatif.machine import Hardware, NodeGroup, Size
from gridconsole.whatif.simulation import simulate
from gridconsole.whatif.workload import Workload
from tests.whatif.histories import T0, job, nodes, reasons, replayed


@given(
    st.lists(
        st.tuples(st.integers(0, 60), st.integers(1, 50), st.integers(1, 5), st.integers(0, 2), st.sampled_from("ab"))
    ),
    st.integers(0, 30),
)
@example([(0, 20, 4, 0, "a"), (0, 2, 4, 0, "a"), (0, 2, 4, 0, "a"), (1, 20, 4, 0, "a"), (5, 2, 4, 0, "a")], 4)
def test_keeping_jobs_out_of_an_fcfs_pass_changes_no_start(rows, since):
    jobs = [
        job(number, at, run_s, cpus, waited=number % 3 * 9, gpus=gpus, queue=name, user=name)
        for number, (at, run_s, cpus, gpus, name) in enumerate(rows)
    ]
    policy = {"order": "fcfs", "queues": [{"name": "a"}, {"name": "b", "max_queued_per_user": 3}]}
    # Fair share plays no part under fcfs, but any setting turns the short cut off.
    short, long = (
        replayed(jobs, Hardware.bag(4, 2), since=T0 + since, **policy, **more) for more in ({}, {"half_life_s": 99})
    )
    assert short.wait_s == pytest.approx(long.wait_s, nan_ok=True)


def test_easy_lets_a_short_job_overtake_and_fcfs_does_not():
    jobs = [job(1, cpus=3, limit=100), job(2, 1, cpus=4), job(3, 2, run_s=50, limit=50)]
    assert replayed(jobs, Hardware.bag(4)).wait_s.tolist() == [0, 99, 0]
    assert replayed(jobs, Hardware.bag(4), order="fcfs").wait_s.tolist() == [0, 99, 198]


@pytest.mark.parametrize(
    ("start", "waits"),
    [("ClockMin >= 18 * 60", [18 * 3600, 0]), ("ClockDay == 3", [6 * 86400, 6 * 86400 - 19 * 3600])],
)
def test_a_job_starts_when_the_policys_hours_begin(start, waits):
    assert replayed([job(1), job(2, 19 * 3600)], nodes(1, 2), start=start).wait_s.tolist() == waits


def test_hours_that_never_come_end_the_replay():
    assert reasons(replayed([job(1)], nodes(1, 2), start="ClockDay == 9")) == {0: "never starts"}


def test_ties_go_by_job_number_and_runs_end_at_the_limit():
    found = replayed([job(10, run_s=7), job(9, run_s=500, limit=60)], Hardware.bag(1))
    assert (found.wait_s.tolist(), found.run_s.tolist(), found.cut_short.any()) == ([0, 60], [60, 7], False)
    assert tuple(dict(measures.waits(found.wait_s, found.run_s)).values()) == pytest.approx(
        (2, 30, 30, 54, 60, (1 + 6.7) / 2)
    )
    assert found.utilisation == 1


def test_jobs_that_lack_data_are_counted_by_reason():
    jobs = [job(1), job(2, ran=False), job(3, run_s=0), job(4, cpus=None), job(5, limit=None), job(6, submitted=None)]
    found = Workload.of(Table.of([*jobs, job(7, run_s=None)]))
    gaps = "never ran", "took no time", "no run time", "no number of cores", "no time limit", "no submit time"
    assert (len(found.jobs), found.left_out) == (1, dict.fromkeys(gaps, 1))


def test_a_job_without_a_limit_is_replayed_where_that_is_no_gap():
    assert len(Workload.of(Table.of([job(1), job(2), job(3, limit=None)]), is_native=True).jobs) == 3
    assert len(Workload.of(Table.of([job(1), job(2, limit=None), job(3, limit=None)])).jobs) == 3


def test_a_job_waits_only_from_when_its_dependencies_let_it_go():
    assert replayed([job(1), job(2, eligible=T0 + 70)], Hardware.bag(1)).wait_s.tolist() == [0, 30]


def test_the_machine_starts_with_what_was_running_and_waiting():
    jobs = [job(1, -500), job(2, -70, waited=100), job(3, -60, run_s=90), job(4, 10)]
    assert replayed(jobs, Hardware.bag(1), since=T0).wait_s.tolist() == [30 + 100 - 10]


@pytest.mark.parametrize(
    ("queue", "reason", "words"),
    [
        ({"max_time_s": 600}, "time limit", "longest time of 10m"),
        ({"max_cpus": 1}, "core limit", "at most 1 core"),
        ({"users": ["bo"]}, "no access", "not for ada"),
        ({"open": False}, "queue closed", "is closed"),
        ({"nodes": "GPUs > 0"}, "fits no node", "no node of queue main would give it 2 cores"),
    ],
)
def test_a_job_that_its_own_queue_would_not_take_is_refused_with_the_reason(queue, reason, words):
    jobs, queues = [job(1, cpus=2, queue="main")], [{"name": "main", **queue}, {"name": "other"}]
    refused = replayed(jobs, nodes(1, 4), queues=queues).refusals[0]
    assert refused.reason == reason
    assert words in refused.detail
    assert replayed(jobs, nodes(1, 4), reroute=True, queues=queues).queue.texts() == ["other"]


def test_a_new_queue_gets_jobs_only_if_they_may_move_or_theirs_is_gone():
    jobs = [job(1, queue="main"), job(2, 1, queue="main"), job(3, 2, limit=100, queue="main"), job(4, 3, queue="old")]
    queues = [{"name": "main"}, {"name": "short", "max_time_s": 100, "priority": 1}]
    assert replayed(jobs, Hardware.bag(1), queues=queues).queue.texts() == ["main"] * 4
    moved = replayed(jobs, Hardware.bag(1), reroute=True, queues=queues)
    assert (moved.queue.texts()[2], moved.wait_s.tolist()) == ("short", [0, 199, 98, 297])


def test_only_so_many_of_a_users_jobs_may_wait():
    jobs = [job(1), job(2, 1), job(3, 2), job(4, 3, user="bo"), job(5, 150)]
    found = replayed(jobs, Hardware.bag(1), queues=[{"name": "q", "max_queued_per_user": 1}])
    assert reasons(found) == {2: "too many waiting"}


def test_a_lower_default_time_cuts_short_only_those_that_took_the_default():
    jobs = [job(1, took_default=True), job(2, took_default=False), job(3), job(4, limit=999)]
    current = PolicyDocument(queues=[{"name": "default", "default_time_s": 1000}])
    found = replayed(jobs, Hardware.bag(4), current=current, queues=[{"name": "default", "default_time_s": 60}])
    assert (found.run_s.tolist(), found.cut_short.tolist()) == ([60, 100, 60, 100], [True, False, True, False])


def test_an_exclusive_queue_takes_nodes_whole_but_not_a_whole_bag():
    jobs, queues = [job(1), job(2)], [{"name": "q", "exclusive": True}]
    whole = replayed(jobs, nodes(1, 4), queues=queues)
    assert (whole.wait_s.tolist(), whole.utilisation) == ([0, 100], 0.25)
    assert replayed(jobs, Hardware.bag(4), queues=queues).wait_s.tolist() == [0, 0]


def test_a_reservation_keeps_cores_for_a_gpu_job():
    jobs, machine = [job(1, cpus=2), job(2, cpus=2), job(3, 10, cpus=2, gpus=1)], nodes(1, 4, gpus=1)
    assert replayed(jobs, machine).wait_s.tolist() == [0, 0, 90]
    kept = replayed(jobs, machine, reservations=[{"name": "r", "cpus_per_gpu": 2}])
    assert kept.wait_s.tolist() == [0, 100, 0]


def test_caps_hold_jobs_back_and_one_over_the_cap_never_starts():
    found = replayed([job(1), job(2), job(3, cpus=2)], Hardware.bag(4), caps=[{"cpus": 1}])
    assert (found.wait_s.tolist()[:2], reasons(found)) == ([0, 100], {2: "never starts"})


def test_memory_counts_only_where_the_nodes_have_a_known_amount():
    jobs = [job(1, memory_mb=3000), job(2, memory_mb=3000), job(3, memory_mb=5000)]
    assert replayed(jobs, nodes(1, 4)).wait_s.tolist() == [0, 0, 0]
    tight = replayed(jobs, nodes(1, 4, memory_mb=4096))
    assert (tight.wait_s.tolist()[:2], reasons(tight)) == ([0, 100], {2: "fits no node"})


@pytest.mark.parametrize(
    ("machine", "size", "had_nodes", "filled", "expected"),
    [
        (nodes(8, 32), Size(128, 0, 0), 4, True, 4),
        (nodes(8, 64), Size(128, 0, 0), 4, True, 2),
        (nodes(8, 16), Size(128, 0, 0), 4, True, 8),
        (nodes(8, 64), Size(4, 0, 0), 4, False, 4),
        (nodes(2, 64), Size(4, 0, 0), 4, False, 1),
        (nodes(8, 16), Size(32, 0, 0), 1, True, 1),
        (nodes(8, 16), Size(40, 0, 0), 0, False, 3),
        (nodes(8, 64, gpus=2), Size(16, 0, 8), 2, False, 4),
    ],
)
def test_jobs_on_several_nodes_are_laid_over_other_hardware(machine, size, had_nodes, filled, expected):
    assert machine.nodes_for(size, had_nodes, filled) == expected


def test_a_job_that_had_more_cores_than_the_bag_is_refused():
    assert reasons(replayed([job(1, cpus=8, requested_cpus=2), job(2)], Hardware.bag(4))) == {0: "fits no node"}


def test_progress_rises_to_one():
    seen = []
    simulate(Workload.of(Table.of([job(1), job(2, cpus=9)])), Hardware.bag(1), PolicyDocument(), seen.append)
    assert seen == [0.25, 0.5, 0.75, 1]


def test_no_jobs_is_an_empty_result():
    assert measures.run_of(replayed([], Hardware.bag(1))).jobs == 0


def test_too_many_jobs_or_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(workload, "MAX_JOBS", 1)
    with pytest.raises(Refusal, match="at most 1"):
        Workload.of(Table.of([job(1), job(2)]))
    with pytest.raises(Refusal, match="at most 20,000"):
        Hardware.of_groups([NodeGroup(count=20_000, cpus=1)] * 100)


def test_a_machine_is_inferred_from_the_most_that_ran_at_once():
    assert (
        hardware.inferred(Table.of([job(1, cpus=3), job(2, 50, cpus=2), job(3, 100, cpus=3)])).in_words() == "5 cores"
    )
    jobs = Table.of([job(1, cpus=16, nodes=2), job(2, cpus=4, nodes=1, gpus=2)])
    assert hardware.inferred(jobs).in_words() == "2 nodes of 8 cores; 1 node of 8 cores, 2 GPUs"
    assert hardware.inferred(jobs, cpus=80, gpus=4).in_words() == "8 nodes of 8 cores; 2 nodes of 8 cores, 2 GPUs"


def test_a_datasets_policy_is_made_from_its_queues_and_takes_all_its_jobs():
    jobs = [job(n, n, cpus=8, requested_cpus=1 + n % 8, nodes=1, limit=3600, queue="big q") for n in range(30)]
    jobs += [job(40, limit=7200, queue="BIG q", cpus=8, nodes=1), job(41, limit=60, queue="dev", nodes=1)]
    policy = baseline.observed(Table.of(jobs))
    found = [(it.name, it.max_time_s, it.default_time_s, it.max_cpus, it.exclusive) for it in policy.queues]
    assert found == [("big_q", 7200, 3600, 8, True), ("dev", 60, None, 1, False)]
    same = replayed(jobs, hardware.inferred(Table.of(jobs)), current=policy, **policy.model_dump())
    assert (same.refusals, same.cut_short.any()) == ({}, False)


def test_stated_nodes_hold_the_stated_gpus_though_each_job_took_one():
    jobs = Table.of([job(1, cpus=2, nodes=1, gpus=1), job(2, cpus=4, nodes=1)])
    assert hardware.inferred(jobs, cpus=32, nodes=2, gpus=4).in_words() == "2 nodes of 16 cores, 2 GPUs"
