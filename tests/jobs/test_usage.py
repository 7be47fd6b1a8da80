"""What a job used, against what it asked for."""

import pytest

from gridconsole.formats.limits import OUT_OF_MEMORY, OUT_OF_TIME
from gridconsole.protocol import Outcome


@pytest.fixture
def usage(bench, alice):
    agent = bench.node(cpus=16, memory_mb=65536, gpus=1)

    def run(asked, run_s, **used):
        job_id = alice.submit(**asked)
        bench.settle()
        bench.now += run_s
        agent.finish_all(*((Outcome.FAILED, 137) if "reason" in used else ()), **used)
        bench.settle()
        return alice.rest("GET", f"/jobs/{job_id}/usage").json() | {"id": job_id}

    return run


FITTING = {"cpus": 4, "memory_mb": "4G", "time_limit_s": "1h"}
AS_ASKED = {"cpu_s": 4 * 2400, "peak_memory_mb": 3000}


@pytest.mark.parametrize(
    ("asked", "run_s", "used", "options"),
    [
        ({}, 2400, {}, ""),
        ({"cpus": 16}, 2400, {"cpu_s": 2400}, "-c 1"),
        ({"cpus": 16, "memory_mb": None}, 2400, {}, "-c 5 -m 4G"),
        ({"memory_mb": "32G"}, 2400, {}, "-m 4G"),
        ({}, 2400, {"peak_memory_mb": 4000}, "-m 5G"),
        ({}, 2400, {"peak_memory_mb": 4096, "reason": OUT_OF_MEMORY}, "-m 8G"),
        ({}, 3600, {"cpu_s": 4 * 3600, "reason": OUT_OF_TIME}, "-t 2h"),
        ({"time_limit_s": "2d"}, 2400, {}, "-t 1h"),
        ({"time_limit_s": None}, 4000, {"cpu_s": 16000}, "-t 1h30m"),
        ({}, 9600, {"suspended_s": 7200}, ""),
        ({"time_limit_s": "2d", "checkpoint": {"files": ["state"]}}, 2400, {}, ""),
        ({"checkpoint": {"files": ["state"]}}, 3600, {"cpu_s": 4 * 3600, "reason": OUT_OF_TIME}, "-t 2h"),
        ({"memory_mb": "32G", "task_count": 2, "max_running": 1}, 2400, {}, ""),
        ({"task_count": 2, "max_running": 1}, 2400, {"peak_memory_mb": 4096, "reason": OUT_OF_MEMORY}, "-m 8G"),
        ({"gpus": 1}, 2400, {"gpu_percent": 0, "peak_gpu_memory_mb": 4}, "-g 0"),
        ({"gpus": 1}, 2400, {"gpu_percent": 90, "peak_gpu_memory_mb": 9000}, ""),
    ],
)
def test_it_says_what_to_ask_for_next_time(usage, asked, run_s, used, options):
    assert usage(FITTING | asked, run_s, **AS_ASKED | used)["options"] == options


def test_a_starved_gpu_is_remarked_on(usage):
    found = usage(FITTING | {"gpus": 1}, 2400, **AS_ASKED, gpu_percent=12, peak_gpu_memory_mb=9000)
    assert found["advice"] == ["Its GPUs were busy only 12% of the time. More cores may keep it fed."]


def test_its_page_offers_to_run_it_again_with_that_and_only_to_those_who_may_inspect_it(usage, alice, bob):
    job_id = usage(FITTING | {"memory_mb": "32G"}, 2400, **AS_ASKED)["id"]
    assert "2.9 GiB of 32 GiB" in alice.get(f"/jobs/{job_id}").text
    assert alice.get(f"/submit?like={job_id}&fitted=1").context["form"].initial["memory_mb"] == "4G"
    assert (
        bob.rest("GET", f"/jobs/{job_id}/usage").status_code == 403
        and 'id="usage"' not in bob.get(f"/jobs/{job_id}").text
    )
