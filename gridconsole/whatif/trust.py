"""How far the replay of the current setup is from what really happened, and what a replay cannot know."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from gridconsole.formats.text import counted
from gridconsole.ledger.models import Source
from gridconsole.ledger.table import Numbers
from gridconsole.policy.models import PolicyVersion
from gridconsole.whatif.measures import share, span, waits, waits_among
from gridconsole.whatif.result import Trust
from gridconsole.whatif.setups import Setup
from gridconsole.whatif.simulation import Simulation
from gridconsole.whatif.workload import NEVER_RAN, TOOK_NO_TIME, Workload

ENOUGH_JOBS = 30
_SLACK_S = 60  # Added to both sides of a ratio, since real schedulers take a while to start a job on an idle node.
# For each level: the most that the mean and the 90th percentile may be out by, as a factor; the least share of jobs
# whose own wait is within a factor of two; and the most that may be missing from the replay.
_LEVELS: dict[Trust, tuple[float, float, float]] = {"close": (1.25, 0.6, 0.02), "rough": (2.0, 0.4, 0.1)}
_ADVICE: dict[Trust, str] = {
    "close": "Trust both the direction and the rough size of a change.",
    "rough": "Trust the direction of a large change, but not its size.",
    "far": "Something that shaped the real waits is not in the replay. Take a change as a hint, not a forecast.",
}


def _factor(one: Numbers | float, other: Numbers | float) -> Numbers:
    return np.asarray((np.maximum(one, other) + _SLACK_S) / (np.minimum(one, other) + _SLACK_S))


def assess(workload: Workload, current: Simulation) -> tuple[Trust, str]:
    real_s = workload.jobs.wait_s
    known = ~np.isnan(real_s + current.wait_s)
    unusable = sum(count for why, count in workload.left_out.items() if why not in (NEVER_RAN, TOOK_NO_TIME))
    absent = len(current.refusals) + unusable
    missing = absent / (absent + len(real_s) - len(current.refusals))
    lack = f" It lacks {share(missing)} of the jobs that really ran." if missing > _LEVELS["close"][2] else ""
    if known.sum() < ENOUGH_JOBS:
        few = f"The replay can be checked against the real waits of {counted(int(known.sum()), 'job')}"
        return "unknown", f"{few}, and it takes {ENOUGH_JOBS} to judge it.{lack}"
    real, replayed = waits(real_s[known], workload.jobs.run_s[known]), waits_among(current, known)
    pairs = (real.mean_wait_s, replayed.mean_wait_s), (real.p90_wait_s, replayed.p90_wait_s)
    worst = max(float(_factor(one or 0, other or 0)) for one, other in pairs)
    near = float(np.mean(_factor(real_s[known], current.wait_s[known]) <= 2))
    met = (name for name, (out, least, most) in _LEVELS.items() if worst <= out and near >= least and missing <= most)
    level: Trust = next(met, "far")
    return level, (
        f"{_ADVICE[level]} Replayed, the current setup gives a mean wait of {span(replayed.mean_wait_s)}, where the "
        f"real one was {span(real.mean_wait_s)}. Its wait is within a factor of two for {share(near)} of jobs.{lack}"
    )


def caveats(source: Source, workload: Workload, current: Setup, draft: Setup, refused_now: int) -> Iterator[str]:
    if workload.left_out:
        count = sum(workload.left_out.values())
        yield f"Left out: {counted(count, 'job')}, for these reasons: {workload.why_left_out}."
    if refused_now:
        yield f"The current setup would refuse {counted(refused_now, 'job')} that really ran."
    if not source.pool_id:
        yield "A log does not hold its site's policy. The current one is taken to be the queues seen in it, under easy."
    elif saved := _versions_since(source.pool_id, workload.since):
        yield f"The policy has been saved {counted(saved, 'time')} since the period began. Its latest is replayed."
    if current.hardware.origin == "inferred":
        remedy = "" if source.pool_id else " State it in the dataset's settings for a closer replay."
        yield f"The machine's size is inferred from its jobs.{remedy}"
    elif current.hardware.origin == "pool":
        yield "The pool's nodes are those that it has now."
    if draft.hardware.is_bag and not current.hardware.is_bag:
        yield "The draft's cores are not split among nodes, which by itself shortens waits. To compare, give nodes."
    if _queue_count(current) != _queue_count(draft):
        yield "Room is held for the first waiting job of each queue, so more or fewer queues alone moves waits."
    if current.policy.overflow_pool or draft.policy.overflow_pool:
        yield "No job moves to the overflow pool."
    if draft.hardware.is_bag:
        yield "Cores are pooled, so memory, groups, whole-node queues and a queue's choice of nodes have no effect."
    yield "Every node is up throughout: failures, maintenance and bookings are not replayed."
    yield "Jobs' own requirements, priorities and licences are not kept in the history, so they have no effect."
    yield "Jobs arrive when they did and run as long as they did, up to their limit. Real users adapt to a policy."


def _queue_count(setup: Setup) -> int:
    return max(1, len(setup.policy.queues))


def _versions_since(pool_id: int, since: float) -> int:
    return PolicyVersion.objects.filter(pool=pool_id, created_at__gt=datetime.fromtimestamp(since, UTC)).count()
