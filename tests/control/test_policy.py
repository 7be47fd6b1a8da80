"""Policy, from the REST call through the controller to the agent."""

import pytest

from gridconsole.jobs.models import Attempt, Claim, Job


@pytest.fixture
def save(admin, bench):
    def save(**parts):
        assert admin.rest("PATCH", "/pools/default/policy", parts).status_code == 200
        bench.settle()

    return save


@pytest.fixture
def lent(bench, save, bob):
    """A node of two cores and a GPU, whose reserved core one of Bob's tasks has borrowed."""
    agent = bench.node(cpus=2, gpus=1)
    save(reservations=[{"name": "gpus", "cpus_per_gpu": 1, "lend": True}])
    flood = bob.submit(task_count=2, retries=0)
    bench.settle()
    assert agent.jobs_running == [flood, flood]
    return agent, flood


def states_of(job_id):
    return sorted(Attempt.objects.filter(job=job_id).values_list("state", flat=True))


def test_a_save_takes_effect_in_the_step_that_it_wakes(bench, save, alice):
    agent = bench.node()
    save(start='Owner != "alice"')
    job_id = alice.submit()
    bench.settle()
    assert agent.jobs_running == []
    save(start="true")
    assert agent.jobs_running == [job_id]


def test_a_stricter_policy_leaves_running_tasks_alone(bench, save, alice):
    agent = bench.node()
    job_id = alice.submit(task_count=2)
    bench.settle()
    save(start="false")
    assert agent.jobs_running == [job_id]
    bench.run_to_the_end()
    assert states_of(job_id) == ["completed"]


def test_a_stricter_policy_stops_a_stream_of_short_tasks(bench, save, alice):
    agent = bench.node()
    job_id = alice.submit(task_count=5000)
    for _ in range(3):
        bench.settle()
        agent.finish_all()
    bench.settle()
    assert agent.waiting > 0
    save(start="false")
    bench.run_to_the_end()
    assert Job.objects.get(id=job_id).completed == 4
    bench.check_books()


def test_evictions_cost_no_retries_however_many(bench, lent, alice):
    agent, flood = lent
    for _ in range(12):
        wanted = alice.submit(gpus=1)
        bench.settle()
        assert agent.jobs_running == [flood, wanted]
        agent.finish(Claim.objects.get(job=wanted).id)
        bench.settle()
    bench.run_to_the_end()
    assert states_of(flood) == ["completed"] * 2 + ["evicted"] * 12
    assert Job.objects.get(id=flood).state == "completed"
    bench.check_books()


@pytest.mark.parametrize("order_arrives", [True, False])
def test_an_eviction_outlasts_the_controller(bench, lent, alice, order_arrives):
    agent, flood = lent
    wanted = alice.submit(gpus=1)
    bench.step()
    if order_arrives:
        bench.deliver()
    bench.downlink, bench.uplink = [], []
    bench.restart()
    bench.pass_time(2, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == [flood, wanted]
    assert states_of(flood) == ["evicted", "running"]
    bench.check_books()


def test_a_task_that_finishes_before_its_eviction_arrives_is_not_run_again(bench, lent, alice):
    agent, flood = lent
    wanted = alice.submit(gpus=1)
    bench.step()
    agent.finish_all()
    bench.settle()
    assert agent.jobs_running == [wanted]
    assert states_of(flood) == ["completed"] * 2


def test_a_gpu_is_not_given_twice_across_a_restart(bench, alice):
    agent = bench.node(cpus=4, gpus=1)
    first, _ = alice.submit(gpus=1), alice.submit(gpus=1)
    bench.settle()
    bench.restart()
    bench.pass_time(1, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == [first]


def test_a_label_overrides_what_the_agent_says(bench, operator, alice):
    agent = bench.node(attributes={"Rack": '"a"'})
    job_id = alice.submit(requirements='Rack == "b"')
    bench.settle()
    assert agent.jobs_running == []
    operator.rest("PATCH", "/nodes/n1", {"labels": {"rack": '"b"'}})
    bench.settle()
    assert agent.jobs_running == [job_id]


@pytest.mark.parametrize(("name", "start"), [("Owner", 'Owner == "root"'), ("machine", 'Machine == "root"')])
def test_an_agent_cannot_forge_what_we_set(bench, save, alice, name, start):
    agent = bench.node(attributes={name: '"root"'})
    save(start=start)
    alice.submit()
    bench.settle()
    assert agent.jobs_running == []


def test_a_start_that_reads_the_load_follows_it(bench, save, alice):
    agent = bench.node()
    save(start="LoadAvg < 0.3")
    job_id = alice.submit()
    bench.pass_time(2, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == []
    agent.load_average = 0.1
    bench.pass_time(1, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == [job_id]


def test_requirements_that_read_the_clock_follow_it(bench, alice):
    agent = bench.node()
    job_id = alice.submit(requirements=f"time() > {int(bench.now) + 10}")
    bench.pass_time(8, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == []
    bench.pass_time(4, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == [job_id]


def test_a_job_that_evicting_would_not_help_is_not_told_of_evictions(bench, save, alice, bob):
    bench.node(cpus=8, gpus=1)
    save(reservations=[{"name": "gpus", "cpus_per_gpu": 4, "lend": True}])
    bob.submit(task_count=20)
    bench.settle()
    wide = alice.submit(gpus=1, cpus=6)
    bench.settle()
    assert not Attempt.objects.filter(state="evicted")
    assert alice.rest("GET", f"/jobs/{wide}/why").json()["summary"].startswith("Waiting its turn for cores")


@pytest.mark.parametrize(
    ("limit", "asks", "sentence"),
    [
        (
            {"queues": [{"name": "q", "max_running_per_user": 1}]},
            {"queue": "q"},
            "Queue q runs at most 1 task for each",
        ),
        ({"caps": [{"cpus": 1}]}, {}, "User alice is capped at 1 core and has 1 core in use"),
        (
            {"resources": [{"name": "Lic", "count": 3}]},
            {"resources": {"LIC": 2}},
            "It needs 2 of lic, and the pool has 3",
        ),
    ],
)
def test_a_limit_holds_across_a_restart_and_is_explained(bench, save, alice, limit, asks, sentence):
    agent = bench.node(cpus=4)
    save(**limit)
    first, second = alice.submit(**asks), alice.submit(**asks)
    bench.settle()
    bench.restart()
    bench.pass_time(1, hearing_from=[agent])
    bench.settle()
    assert agent.jobs_running == [first]
    assert alice.rest("GET", f"/jobs/{second}/why").json()["summary"].startswith(sentence)
    agent.finish_all()
    bench.settle()
    assert agent.jobs_running == [second]


def test_a_single_job_takes_a_slot_from_a_stream_of_a_million_tasks(bench, alice, bob):
    agent = bench.node(cpus=2)
    flood = bob.submit(task_count=10**6)
    for _ in range(3):
        bench.settle()
        agent.finish_all()
    single = alice.submit(time_limit_s=86400)
    for _ in range(2):
        bench.settle()
        agent.finish_all()
    bench.settle()
    assert Job.objects.get(id=single).started_at and Job.objects.get(id=flood).completed <= 10


def test_a_new_controller_still_knows_whose_jobs_are_short(bench, alice, bob):
    agent = bench.node(cpus=2)
    for user, run_s in ((alice, 20), (bob, 2)):
        user.submit()
        bench.settle()
        bench.pass_time(run_s, hearing_from=[agent])
        bench.run_to_the_end()
    _, short = alice.submit(cpus=2), bob.submit(cpus=2)
    bench.restart()
    agent.heartbeat()
    bench.settle()
    assert agent.jobs_running == [short]


def test_an_owner_whose_own_jobs_fill_its_node_is_not_told_of_evictions(bench, save, admin, alice):
    bench.node()
    assert admin.rest("POST", "/projects", {"name": "vision", "members": ["alice"]}).status_code == 201
    save(groups=[{"name": "theirs", "owner": "vision"}])
    _, second = alice.submit(project="vision"), alice.submit(project="vision")
    bench.settle()
    assert alice.rest("GET", f"/jobs/{second}/why").json()["summary"].startswith("Waiting its turn for cores")
