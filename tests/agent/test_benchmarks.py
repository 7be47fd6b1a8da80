import asyncio

from gridagent.benchmarks.session import Benchmarker
from gridconsole.protocol import Benchmark, Facts, Gpu

TESTED_MB = 30  # Of the stand-in's 32.


def answer(uuids, time_limit_s=60):
    gpus = [Gpu(uuid, "A100", 32) for uuid in uuids if uuid != "GPU-unknown"]
    facts = Facts(2, 64, 0, "Linux", "x86_64", "1", "", gpus, can_benchmark=True)

    async def ask():
        ended = asyncio.Event()
        benchmarker = Benchmarker(facts, lambda uuid: "", ended.set, time_limit_s)
        benchmarker.request(Benchmark(7, list(uuids)))
        await ended.wait()
        return benchmarker.scores

    return asyncio.run(ask())


def test_each_gpu_is_measured_or_says_why_not_and_bad_words_are_found(install_gpus):
    faults = {
        "GPU-well": {},
        "GPU-stuck": {"stuck_word": 3_500_000},
        "GPU-aliased": {"aliased_word": 1000},
        "GPU-ecc": {"cuda_ecc_error": True},
        "GPU-crash": {"cuda_crashes": True},
    }
    driver = install_gpus(*({"uuid": uuid} for uuid in faults))
    for uuid, fault in faults.items():
        driver.set(uuid, **fault)
    scores = answer([*faults, "GPU-unknown"])
    assert (scores.request, scores.note) == (7, "") and min(scores.cpu, scores.cpu_all, scores.memory_gbps) > 0
    assert [(each.uuid, each.tested_mb, each.wrong_words, each.note) for each in scores.gpus] == [
        ("GPU-well", TESTED_MB, 0, ""),
        ("GPU-stuck", TESTED_MB, 1, ""),
        ("GPU-aliased", TESTED_MB, 1, ""),
        ("GPU-ecc", 0, 0, "The benchmark stopped: cuCtxSynchronize gave CUDA_ERROR_ECC_UNCORRECTABLE."),
        ("GPU-crash", 0, 0, "The benchmark was ended by signal 6 (Aborted)."),
        ("GPU-unknown", 0, 0, "This node does not offer it."),
    ]
    assert [bool(each.memory_gbps and each.host_gbps) for each in scores.gpus] == [True] * 3 + [False] * 3


def test_a_benchmark_that_overruns_is_still_answered(install_gpus):
    install_gpus({"uuid": "GPU-a"}).set("GPU-a", cuda_hangs=True)
    scores = answer(["GPU-a"], time_limit_s=0.3)
    assert scores.cpu is None and scores.note == scores.gpus[0].note == "The benchmark did not finish within 0.3 s."
