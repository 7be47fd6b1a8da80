"""The real sampler and pynvml, over the stand-in driver, polled faster than an agent does."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import threading

import psutil
import pytest

from gridagent.gpus.monitor import GpuMonitor
from gridagent.gpus.outsiders import OwnWork
from gridconsole.protocol import GpuReading, Outsider
from tests.gpu_driver import Error
from tests.rig import until

A, B = "GPU-a", "GPU-b"


class Watched:
    def __init__(self, uuids, interval_s):
        self.own = OwnWork(set(), set(), set())
        self.changes = []  # The poll at which each came.
        self.monitor = GpuMonitor(list(uuids), lambda: self.own, self._count_change, interval_s)
        self.loop = asyncio.new_event_loop()

    def _count_change(self):
        self.changes.append(self.monitor._request)

    def __getitem__(self, uuid):
        return next((each for each in self.monitor.readings() if each.uuid == uuid), GpuReading("unread"))

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(60)

    def fresh(self, uuid):
        self.call(self.monitor.refresh([uuid]))
        return self[uuid]


@pytest.fixture
def watch():
    with contextlib.ExitStack() as stack:

        def start(*uuids, interval_s=1, wait=True):
            """A card is lost after twelve polls, so only a test that loses one anyway may poll much faster."""
            watched = Watched(uuids, interval_s)
            task = watched.loop.create_task(watched.monitor.run())
            thread = threading.Thread(target=watched.loop.run_until_complete, args=[asyncio.wait([task])])
            thread.start()
            stack.callback(watched.loop.close)
            stack.callback(thread.join)
            stack.callback(watched.loop.call_soon_threadsafe, task.cancel)
            if wait:
                watched.call(watched.monitor.first_readings())
            return watched

        yield start
    until(lambda: not samplers())


def samplers():
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            found += [child] if "gridagent.gpus.sampler" in child.cmdline() else []
    return found


def test_every_field_is_read_and_one_that_fails_is_unknown(install_gpus, watch):
    driver = install_gpus({"uuid": A}, {"uuid": B}, {"uuid": "GPU-of-another-agent"})
    driver.set(A, utilisation=97, memory_used_mb=1234, temperature_c=91, slowdown_reasons=0x44, power_w=287)
    driver.set(A, ecc_corrected=12, ecc_uncorrected=3, remapped_rows=2, remap_pending=True, remap_failed=True)
    driver.set(A, recovery_action=1)
    driver.set(B, utilisation=Error(), ecc_corrected=None, ecc_uncorrected=2**64 - 1, power_w=Error(4))
    driver.set(B, temperature_c=2**32 - 1, remapped_rows=None, recovery_action=None, slowdown_reasons=0x4)
    watched = watch(A, B)
    assert watched.monitor.readings() == [
        GpuReading(A, False, 97, 1234, 91, 90, True, 287, 300, 12, 3, 2, True, True, True),
        GpuReading(B, memory_used_mb=0, slowdown_c=90, power_limit_w=300),
    ]

    driver.set(B, single_bit_pages=7, double_bit_pages=1, pages_pending=True, recovery_action=Error(16))
    older = until(lambda: watched[B].needs_reset and watched.fresh(B))
    assert (older.retired, older.retirement_pending, older.retirement_failed) == (8, True, False)


def test_only_what_bears_on_health_is_news(install_gpus, watch):
    driver = install_gpus({"uuid": A})
    watched = watch(A)
    before = len(watched.changes)
    driver.set(A, utilisation=50, temperature_c=60, power_w=200)
    until(lambda: watched[A].power_w == 200)
    assert len(watched.changes) == before
    driver.set(A, ecc_uncorrected=1)
    until(lambda: len(watched.changes) == before + 1)


def test_mig_instances_share_their_cards_health_and_power_but_not_their_own_faults(install_gpus, watch):
    driver = install_gpus({"uuid": A, "instances": {0: {"uuid": "MIG-x"}, 4: {"uuid": "MIG-y"}}})
    driver.set(A, ecc_uncorrected=2, power_w=100)
    driver.set("MIG-y", memory_used_mb=700)
    watched = watch("MIG-x", "MIG-y")
    shared = {"temperature_c": 35, "slowdown_c": 90, "power_w": 50, "power_limit_w": 150}
    assert watched.monitor.readings() == [
        GpuReading("MIG-x", memory_used_mb=0, ecc_corrected=0, ecc_uncorrected=2, **shared),
        GpuReading("MIG-y", memory_used_mb=700, ecc_corrected=0, ecc_uncorrected=2, **shared),
    ]
    driver.xid(A, 94, instance=4)
    driver.xid(A, 79)
    until(lambda: [[xid.code for xid in each.xids] for each in watched.monitor.readings()] == [[79], [94, 79]])


def test_application_xids_never_push_out_others_and_all_outlast_the_sampler(install_gpus, watch):
    driver = install_gpus({"uuid": A}, {"uuid": B})
    watched = watch(A, B)
    for code in (48, 63, 64, 74, 92, 48, 13, 31, 43, 45, 68, 13, 109):
        driver.xid(A, code)
    until(lambda: watched[A].xids and watched[A].xids[-1].code == 109)
    expected = [63, 64, 74, 92, 48, 68, 13, 109]
    assert [xid.code for xid in watched[A].xids] == expected and not watched[B].xids

    (sampler,) = samplers()
    sampler.kill()
    driver.set(A, temperature_c=50)
    until(lambda: watched[A].temperature_c == 50)
    assert [xid.code for xid in watched[A].xids] == expected


@pytest.mark.parametrize("fault", ["vanished", "hangs", "crashes"])
def test_a_card_is_lost_alone_and_may_come_back(install_gpus, watch, fault):
    driver = install_gpus({"uuid": A}, {"uuid": B})
    watched = watch(A, B, interval_s=0.15)
    driver.set(A, **{fault: True})
    until(lambda: watched[A].is_lost)
    assert watched[A] == GpuReading(A, is_lost=True)
    driver.set(B, temperature_c=50)
    until(lambda: watched[B].temperature_c == 50)

    driver.set(A, **{fault: False})
    until(lambda: watched[A].temperature_c == 35)
    assert not watched[A].is_lost


def test_a_driver_that_is_slow_to_start_loses_no_card_but_one_that_never_does_loses_all(install_gpus, watch):
    driver = install_gpus({"uuid": A})
    driver.set("driver", hangs=True)
    watched = watch(A, interval_s=0.05, wait=False)
    assert until(lambda: watched.changes)[0] > 15 and watched[A].is_lost


def test_a_fresh_reading_is_not_waited_for_without_end(install_gpus, watch):
    driver = install_gpus({"uuid": A})
    watched = watch(A, interval_s=600)
    driver.set(A, hangs=True)
    driver.set(A, temperature_c=50)
    assert watched.fresh(A).temperature_c == 35


def test_outsiders_are_named_and_services_and_displays_are_not_among_them(install_gpus, watch, workspace, need):
    driver = install_gpus({"uuid": A}, {"uuid": B})
    server = shutil.copy(need("sleep"), workspace / "nvidia-cuda-mps-server")
    me = psutil.Process().username()
    with driver.program() as direct, driver.program(server) as mps, driver.program() as client:
        driver.set_processes(A, {direct.pid: 100, mps.pid: 30, driver.hidden_pid(): 50})
        driver.set_processes(A, {client.pid: 200}, "mps")
        driver.set_processes(B, {direct.pid: 5}, "graphics")
        watched = watch(A, B)
        expected = [
            Outsider(client.pid, me, "sleep", 200),
            Outsider(direct.pid, me, "sleep", 100),
            Outsider(driver.hidden_pid(), memory_mb=50),
        ]
        until(lambda: watched[A].outsiders == expected)
        assert watched[B].outsiders == []
    until(lambda: watched[A].outsiders == expected[2:])


def test_a_process_is_ours_by_descent_or_by_its_tasks_environment(install_gpus, watch, workspace):
    driver = install_gpus({"uuid": A})
    watched = watch(A)
    code = "import ctypes, sys; ctypes.CDLL('libcuda.so.1'); print(flush=True); sys.stdin.read()"
    env = {**os.environ, "GRID_SCRATCH": f"{workspace}/7/70"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) as orphan,
        subprocess.Popen(["sh", "-c", '"$0" -c "$1"; true', sys.executable, code], **pipes) as runner,
        driver.program() as stranger,
    ):
        assert orphan.stdout.readline() and runner.stdout.readline()
        (task,) = psutil.Process(runner.pid).children()
        watched.own = OwnWork({runner.pid}, {f"{workspace}/7"}, set())
        driver.set_processes(A, {orphan.pid: 1, task.pid: 1, stranger.pid: 1})
        assert [each.pid for each in until(lambda: watched[A].outsiders)] == [stranger.pid]
