"""Faults on real agents, through a real console, to what operators are shown."""

import pytest

from gridconsole.control.streaks import FAILURES_IN_A_ROW
from tests.rig import finished, until


@pytest.fixture
def node_with_gpus(console, own_pool, unique, install_gpus, monkeypatch):
    uuids, name = [unique("GPU-a"), unique("GPU-b")], unique("gpu")
    driver = install_gpus(*({"uuid": uuid} for uuid in uuids))
    monkeypatch.setattr(console, "env", console.env | driver.env)
    agent = console.node(name, "--cpus", "2", pool=own_pool)
    until(lambda: all(gpu.reading for gpu in console.admin.gpus(pool=own_pool)))
    yield name, driver, uuids
    agent.stop()


def test_a_task_that_its_gpu_kills_runs_again_on_the_other(console, own_pool, node_with_gpus):
    admin, (name, driver, (first, second)) = console.admin, node_with_gpus
    dies_of_an_xid = (
        f"[ $CUDA_VISIBLE_DEVICES = {second} ] || {{ echo 79 4294967295 >>{driver.folder}/{first}.xids; exit 1; }}"
    )
    job = admin.wait(admin.submit(script=dies_of_an_xid, gpus=1, retries=0, pool=own_pool).id, timeout_s=60)
    assert [each.state for each in admin.task(job.id).attempts] == ["evicted", "completed"]
    assert [gpu.state for gpu in admin.gpus(pool=own_pool, sort="node")] == ["sick", "free"]
    (alert,) = until(lambda: admin.alerts(pool=own_pool).items)
    assert "Xid 79" in alert.text
    admin.return_gpu(name, first)
    assert admin.wait(admin.submit(["true"], gpus=2, pool=own_pool).id, timeout_s=60).state == "completed"
    until(lambda: admin.alerts("cleared", pool=own_pool).items or admin.alerts(pool=own_pool).items[0].gone_since)


def test_a_gpu_in_use_outside_is_named_and_waited_for(console, own_pool, node_with_gpus):
    admin, (_, driver, (first, _)) = console.admin, node_with_gpus
    with driver.outsider(first) as process:
        (used,) = until(lambda: admin.gpus(pool=own_pool, state="outside").items)
        assert [(each.pid, each.program) for each in used.outsiders] == [(process.pid, "sleep")]
        job = admin.submit(["true"], gpus=2, pool=own_pool)
        assert "2 GPUs in service" in admin.why(job.id).summary
    assert admin.wait(job.id, timeout_s=60).state == "completed"


def test_a_node_that_fails_every_task_is_quarantined_and_can_be_moved(console, own_pool, unique, workspace):
    admin, bad, good = console.admin, unique("bad"), unique("good")
    agents = [console.node(name, "--cpus", "1", pool=own_pool) for name in (bad, good)]
    # The good node waits, or it might finish the array before the bad one has failed often enough.
    script = f"""
        [ $GRID_NODE != {bad} ] || {{ touch {workspace}/$GRID_TASK_INDEX; exit 1; }}
        until sleep 0.02; [ $(ls {workspace} | wc -l) -ge {FAILURES_IN_A_ROW} ]; do :; done
    """
    job = finished(admin, admin.submit(script=script, task_count=100, pool=own_pool).id)
    assert (job.state, admin.node(bad).state, admin.node(good).state) == ("completed", "quarantined", "online")

    repairs = admin.add_pool(unique("repairs")).name
    admin.resume(bad)
    admin.move_nodes(bad, repairs)
    job = admin.wait(admin.submit(["true"], pool=repairs).id, timeout_s=60)
    assert admin.task(job.id).node == bad
    for agent in agents:
        agent.stop()
