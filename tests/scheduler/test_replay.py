import json
from pathlib import Path

import pytest

from benchmarks.replay import read_trace, replay, summarise
from gridconsole.scheduler.replay import Replay
from tests.scheduler.floor import group, job, node, policy

TRACE = Path(__file__).parents[3] / "shared/traces/KTH-SP2-1996-2.1-cln.swf.gz"


def test_a_replay_runs_each_task_once_and_requeues_what_is_evicted():
    guest, host = job(1, 2, cpus=2), job(2, owner=2, cpus=4, project="vision")
    host.submitted_at = 30
    runs = list(Replay([node()], policy(groups=[group(owner="vision")]), lambda _: 100).run([guest, host]))
    assert [(run.job.id, run.started_at, run.ended_at) for run in runs] == [(2, 30, 130), (1, 130, 230), (1, 130, 230)]
    assert summarise(runs) == pytest.approx((3, 260 / 3, 130, 130, (1 + 2.3 + 2.3) / 3))


@pytest.mark.skipif(not TRACE.exists(), reason="the KTH trace is not beside this checkout")
def test_on_a_real_trace_easy_matches_an_independent_simulator_and_the_default_beats_it():
    reference = json.loads(TRACE.with_name(TRACE.name.replace(".swf.gz", ".want.json")).read_text())["simulation"][
        "easy"
    ]
    easy, fair = (replay(read_trace(TRACE, 100), 100, order) for order in ("easy", "fair"))
    assert easy.jobs == fair.jobs == reference["jobs"]
    assert easy.mean_bounded_slowdown == pytest.approx(reference["avg_bsld"], rel=0.03)
    assert fair.mean_bounded_slowdown <= 0.55 * easy.mean_bounded_slowdown
    assert fair.max_wait_s <= 1.25 * easy.max_wait_s
