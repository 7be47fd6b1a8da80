"""Reservation rules and fixed slots, with real agents and processes."""

import pytest

from tests.rig import until
from tests.scheduler.floor import GPGPU_START, MISSPELT_START

SHOW_GPUS = ["sh", "-c", 'echo "[$CUDA_VISIBLE_DEVICES]"']


@pytest.fixture
def gpu_node(console, own_pool, unique):
    name = unique("gpu")
    console.node(name, "--cpus=4", "--simulate-gpus=2", pool=own_pool)
    return console.admin.node(name)


@pytest.fixture
def reserve(console, own_pool, gpu_node):
    def reserve(lend):
        console.admin.change_policy(own_pool, reservations=[{"name": "GPUs", "cpus_per_gpu": 1, "lend": lend}])

    return reserve


def running(client, job):
    return client.job(job.id).counts["running"]


def gpus_seen(client, pool, **options):
    job = client.wait(client.submit(SHOW_GPUS, pool=pool, **options).id, timeout_s=60)
    return sorted(filter(None, client.output(job.id).decode().strip("[]\n").split(",")))


def test_a_flood_of_cpu_jobs_starves_the_gpus_until_a_rule_keeps_cores_for_them(console, own_pool, gpu_node, reserve):
    admin = console.admin
    flood = admin.submit(["sleep", "600"], task_count=1000, pool=own_pool)
    until(lambda: running(admin, flood) == 4)
    starved = admin.submit(["true"], gpus=1, pool=own_pool)
    assert admin.why(starved.id).summary.startswith("Waiting its turn for cores")
    admin.act_on_many("cancel", pool=own_pool, state="unfinished")

    reserve(lend=False)
    flood = admin.submit(["sleep", "600"], task_count=1000, pool=own_pool)
    until(lambda: running(admin, flood) == 2)
    assert gpus_seen(admin, own_pool, gpus=2, cpus=2) == sorted(each.uuid for each in gpu_node.devices)
    assert running(admin, flood) == 2
    until(lambda: "reserved for GPU jobs by rule “GPUs”" in admin.why(flood.id).summary)


@pytest.mark.parametrize("on_sigterm", ["-", "exit 0", "exit 3", ""], ids=["dies", "exits 0", "fails", "ignores it"])
def test_a_borrower_is_evicted_and_runs_again_at_no_cost(console, own_pool, reserve, workspace, on_sigterm):
    admin = console.admin
    reserve(lend=True)
    script = f"trap '{on_sigterm}' TERM; touch began-$GRID_TASK_INDEX; until [ -e go ]; do sleep 0.05; done"
    flood = admin.submit(script=script, cwd=str(workspace), task_count=4, retries=0, pool=own_pool)
    until(lambda: len(list(workspace.glob("began-*"))) == 4)

    assert len(gpus_seen(admin, own_pool, gpus=1)) == 1
    (workspace / "go").touch()
    assert admin.wait(flood.id, timeout_s=60).state == "completed"
    histories = sorted([each.state for each in admin.task(flood.id, index).attempts] for index in range(4))
    assert histories == [["completed"]] * 3 + [["evicted", "completed"]]


def test_a_job_that_can_use_either_takes_the_gpus_first(console, own_pool, gpu_node):
    admin = console.admin
    job = admin.submit(["sleep", "600"], task_count=4, gpus_optional=True, pool=own_pool)
    until(lambda: running(admin, job) == 4)
    assert [len(admin.task(job.id, index).attempts[0].gpu_uuids) for index in range(4)] == [1, 1, 0, 0]


def test_the_published_start_is_caught_and_works_once_corrected(console, own_pool, gpu_node):
    admin, marked = console.admin, {"attributes": {"+GPGPU": "True"}}
    slots = [{"count": 2, "gpus": 1}, {"count": 2}]
    admin.change_policy(own_pool, start=MISSPELT_START, groups=[{"name": "fixed", "slots": slots}])
    stuck = admin.submit(SHOW_GPUS, pool=own_pool, **marked)
    assert "GPUGPU" in admin.why(stuck.id).summary
    assert any("GPUGPU" in str(each) and "GPGPU" in str(each) for each in admin.policy(own_pool).warnings)

    admin.change_policy(own_pool, start=GPGPU_START)
    assert admin.wait(stuck.id, timeout_s=60).state == "completed"
    [attempt] = admin.task(stuck.id).attempts
    assert attempt.slot in (1, 2) and admin.output(stuck.id).decode() == f"[{attempt.gpu_uuids[0]}]\n"
    assert gpus_seen(admin, own_pool) == []


def test_an_exported_file_does_not_undo_another_admins_save_unawares(console, own_pool, new_user):
    def policy(*words):
        return console.run("grid", "policy", *words, f"--pool={own_pool}")

    policy("export", "mine.toml")
    assert [policy("import", "mine.toml").returncode for _ in range(2)] == [0, 0]
    new_user(role="admin").change_policy(own_pool, start="false")
    assert "has since saved version 3" in policy("import", "mine.toml").stderr
    assert console.admin.policy(own_pool).start == "false"
    policy("import", "--force", "mine.toml")
    assert console.admin.policy(own_pool).start == "true"
