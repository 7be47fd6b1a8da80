from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from gridconsole.alerts.models import Alert
from gridconsole.pools.models import Pool
from gridconsole.protocol import GpuReading, Health, Outcome
from gridconsole.reports.models import PoolSample
from gridconsole.reports.samples import take_samples
from gridconsole.reports.task_totals import add_up_tasks
from tests.control.leases import lasting_leases  # noqa: F401


def scrape(person, series=""):
    """By a series' name, followed by its labels' values in the order of their names."""
    response = Client().get(
        "/metrics", series and {"series": series}, headers={"Authorization": f"Bearer {person.token}"}
    )
    samples = [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]
    found = {
        " ".join([each.name.removeprefix("gridconsole_"), *dict(sorted(each.labels.items())).values()]): each.value
        for each in samples
    }
    assert samples and len(found) == len(samples)
    return found


def test_it_needs_a_token_and_a_known_choice_of_series(client, alice):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert client.get("/metrics", headers=headers).status_code == 401
    assert alice.get("/metrics?series=jobs").text == "series: must be some of pools, nodes, gpus\n"


@pytest.mark.usefixtures("lasting_leases")
def test_a_pools_figures(bench, alice, operator):
    Pool.objects.update(power_budget_w=900)
    bench.node(cpus=4, gpus=2, idle_power_w=100, busy_power_w=100)
    alice.submit(task_count=5, gpus=1)
    alice.rest("POST", f"/jobs/{alice.submit(cpus=9)}/hold")
    bench.settle()
    bench.node("n2", cpus=4, draining=True)
    bench.node("n3", cpus=4, draining=True)
    now = timezone.now()
    Alert.objects.create(kind="gpu_sick", subject="a", pool=bench.pool, since=now, opened_at=now)
    expected = {
        "nodes default online": 1,
        "nodes default drained": 2,
        "nodes default offline": 0,
        "cores default in_use": 2,
        "cores default down": 8,
        "gpus default in_use": 2,
        "memory_bytes default": 12 * 1024**3,
        "tasks default  running": 2,
        "tasks default  waiting": 3,
        "tasks default  held": 1,
        "power_watts default": 100,
        "power_budget_watts default": 900,
        "controller_up default": 1,
        "alerts gpu_sick default critical open": 1,
        "alerts node_lost default critical open": 0,
    }
    found = scrape(alice)
    assert {name: found[name] for name in expected} == expected
    assert not [name for name in found if "n1" in name]
    operator.rest("POST", "/nodes/n1/drain")
    assert scrape(alice)["nodes default draining"] == 1


def test_counters_outlast_retries_and_the_samples_that_they_came_from(bench, alice):
    def counters():
        found = scrape(alice)
        return found["tasks_completed_total default"], found["attempts_failed_total default"]

    bench.node()
    job_id, now = alice.submit(task_count=2), timezone.now()
    bench.run_to_the_end(Outcome.FAILED, 1)
    take_samples(now)
    assert counters() == (0, 2)
    add_up_tasks()
    add_up_tasks()
    PoolSample.objects.all().delete()
    alice.rest("POST", f"/jobs/{job_id}/retry")
    bench.run_to_the_end()
    assert counters() == (0, 2)
    take_samples(now + timedelta(seconds=5))
    assert counters() == (2, 2)


def test_nodes_and_gpus_on_request_with_no_query_for_each(bench, alice):
    agent = bench.node(cpus=4, gpus=2)
    agent.health = Health(gpus=[GpuReading("GPU-n1-0", utilisation_percent=50, temperature_c=61)])
    agent.heartbeat()
    alice.submit(gpus=2)
    bench.settle()
    found = scrape(alice, "nodes,gpus")
    assert found["node_cores_allocated n1 default"] == found["node_info n1 default online"] == 1
    assert found["gpu_utilisation_ratio n1 default GPU-n1-0"] == 0.5
    assert found["gpu_allocated n1 default GPU-n1-1"] == 1
    assert not {"gpu_power_watts n1 default GPU-n1-0", "controller_up default"} & found.keys()
    for number in range(20):
        bench.node(f"more{number}", gpus=1)
    with CaptureQueriesContext(connection) as queries:
        scrape(alice, "nodes,gpus")
    assert len(queries) < 12
