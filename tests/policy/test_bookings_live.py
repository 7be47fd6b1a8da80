"""Bookings on a real console."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from gridconsole.client import Client, GridError
from tests.e2e.test_up import outside_services  # noqa: F401
from tests.rig import ON_SQLITE, Console, until

RIVALS = 8


def race(console, node):
    """Half of them ask for the whole node, and half for its GPU."""
    gate = threading.Barrier(RIVALS)

    def book(number):
        with Client(console.url, console.admin.login.token) as client:
            client.me()
            gate.wait()
            try:
                wanted = {"nodes": [node]} if number % 2 else {"gpus": [f"{node}:0"]}
                return client.book(user="admin", duration_s="1h", **wanted).state
            except GridError as error:
                return error.status

    with ThreadPoolExecutor(RIVALS) as threads:
        return list(threads.map(book, range(RIVALS)))


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_of_requests_that_race_exactly_one_is_granted(request, database):
    env = request.getfixturevalue("outside_services") if database == "postgresql" else ON_SQLITE
    with Console("--no-agent", env=env) as console:
        console.node("g1", "--simulate-gpus=1")
        for _ in range(3):
            assert sorted(race(console, "g1"), key=str) == [409] * (RIVALS - 1) + ["active"]
            [booking] = console.admin.bookings()
            console.admin.cancel_booking(booking.id)


def test_a_booking_made_in_grid_evicts_others_and_serves_its_holder(console, unique):
    admin, node = console.admin, unique("node")
    pool, holder = admin.add_pool(unique("pool")).name, admin.add_user(unique("user")).name
    console.node(node, "--simulate-gpus=1", "--cpus=2", pool=pool)
    intruder = admin.submit(["sleep", "600"], gpus=1, pool=pool)
    until(lambda: admin.task(intruder.id).state == "running")

    made = console.run("grid", "book", f"--gpu={node}:0", f"--user={holder}", "--for=1h", "--json")
    booking_id = json.loads(made.stdout)["id"]
    until(lambda: admin.task(intruder.id).attempts[0].state == "evicted")
    with Client(console.url, console.run("gridconsole", "token", holder).stdout.strip()) as client:
        job = client.wait(client.submit(["printenv", "CUDA_VISIBLE_DEVICES"], gpus=1, pool=pool).id, timeout_s=60)
        assert client.output(job.id).decode().strip() == admin.node(node).devices[0].uuid
    assert admin.job(intruder.id).state == "queued"

    refused = console.run("grid", "book", f"--node={node}", "--user=admin", "--for=5m")
    assert refused.returncode == 1 and f"overlaps booking {booking_id}" in refused.stderr
    assert f"GPU 0 of {node}" in console.run("grid", "bookings", f"--pool={pool}").stdout
    assert console.run("grid", "unbook", str(booking_id)).stdout.startswith(f"Cancelled booking {booking_id}")
    until(lambda: admin.task(intruder.id).state == "running")


def test_grid_reads_times_in_the_machines_zone_and_refuses_one_that_is_skipped(console, unique):
    pool, node = console.admin.add_pool(unique("pool")).name, unique("node")
    console.node(node, pool=pool)
    in_winter = f"{date.today().year + 1}-02-01"

    def book(start):
        wanted = f"--node={node}", "--user=admin", f"--from={start}", "--for=1h", "--json"
        return console.run("grid", "book", *wanted, env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"})

    assert json.loads(book(f"{in_winter} 09:00").stdout)["starts_at"] == f"{in_winter}T08:00:00Z"
    skipped = book("2030-03-31 02:30")
    assert skipped.returncode == 2 and "clocks skip that time" in skipped.stderr
