"""What the controller does about a job's files, groups, disk and checkpoints."""

import pytest

from gridconsole.jobs.models import Checkpoint, Job
from gridconsole.storage.models import Blob
from tests.control.test_dependencies import why


def test_each_task_is_sent_its_group(bench, alice):
    groups = [{"count": 2, "command": ["a"]}, {"count": 150, "command": ["b"]}, {"env": {"X": "1"}}]
    agent = bench.node()
    alice.submit(indices="3,7-158", groups=groups)
    bench.run_to_the_end()
    commands = {index: variant.command for index, variant in agent.variants.items()}
    assert commands == {3: ["a"], 7: ["a"], **{index: ["b"] for index in range(8, 158)}, 158: None}
    assert agent.variants[158].env == {"X": "1"}


def test_a_drain_moves_only_the_task_that_can_checkpoint_and_it_goes_on_from_there(bench, alice, operator):
    first = bench.node("first", cpus=2)
    saving, plain = alice.submit(checkpoint={"files": ["count"]}), alice.submit()
    bench.settle()
    second = bench.node("second")
    Checkpoint.objects.create(
        job_id=saving, task_index=0, attempt_number=1, blob=Blob.objects.create(digest="d", size=9)
    )
    operator.rest("POST", "/nodes/first/drain", {})
    bench.settle()
    assert (first.jobs_running, second.jobs_running, first.asked_to_checkpoint) == ([plain], [saving], {saving})
    assert (second.variants[0].resume_from.digest, second.variants[0].resume_from.size) == ("d", 9)
    moved = alice.rest("GET", f"/jobs/{saving}/tasks/0").json()["attempts"][0]
    assert (moved["state"], moved["reason"]) == ("evicted", "Moved off node first, which is being drained.")


def test_an_older_agent_gets_no_job_with_files(bench, alice):
    agent = bench.node(cpus=2)
    agent.facts.can_stage = False
    agent.heartbeat()
    staged, plain = alice.submit(stdout="out.txt"), alice.submit()
    bench.settle()
    bench.pass_time(2, [agent])
    assert agent.jobs_running == [plain]
    assert why(alice, staged)["summary"] == "No node has an agent new enough for its files."


def test_disk_is_set_aside_for_the_tasks_that_ask(bench, alice):
    agent = bench.node(cpus=8)  # It has 900 MiB free.
    too_large, array, plain = alice.submit(disk_mb=901), alice.submit(disk_mb=400, task_count=3), alice.submit()
    bench.settle()
    bench.pass_time(2, [agent])
    assert agent.jobs_running == [array, array, plain]
    assert why(alice, too_large)["summary"] == "No node has 901 MiB of scratch disk free."
    assert "Waiting its turn for scratch disk" in why(alice, array)["summary"]
    bench.run_to_the_end()
    assert Job.objects.get(id=array).completed == 3


def test_an_exclusive_job_has_the_whole_node(bench, alice):
    agent = bench.node(cpus=4)
    whole = alice.submit(exclusive=True)
    bench.settle()
    alice.submit()
    bench.settle()
    (work,) = agent.works.values()
    assert agent.jobs_running == [whole] and (work.cpus, work.memory_mb) == (4, 4096)


@pytest.mark.parametrize("holder", range(3))
def test_a_node_that_has_the_files_is_preferred_but_not_waited_for_nor_put_above_rank(bench, alice, holder):
    agents = [bench.node(f"n{number}", cpus=2) for number in range(3)]
    agents[holder].cached = ["a" * 12]
    agents[holder].heartbeat()
    ranked = alice.submit(rank=f'Machine == "n{(holder + 1) % 3}"')
    array = alice.submit(task_count=3)
    Job.objects.update(cache_keys="a" * 12)
    bench.step()
    bench.settle()
    assert agents[holder].jobs_running == [array, array]
    assert ranked in agents[(holder + 1) % 3].jobs_running
    assert sum(agent.jobs_running.count(array) for agent in agents) == 3
