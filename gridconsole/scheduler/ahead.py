"""How many tasks a claim is handed at once, so that short tasks do not each wait for a round trip."""

from gridconsole.scheduler.model import Job

RUN_S = 0.25
MAX_RUN = 512
STALL_S = 1.0  # A task that lasts this long was not short after all, and those behind it are recalled.
_MOST_HELD_S = 8 * RUN_S
_SMOOTHING = 0.2


def typical_duration(previous_s: float | None, latest_s: float) -> float:
    return latest_s if previous_s is None else previous_s + _SMOOTHING * (latest_s - previous_s)


def is_short(typical_s: float | None) -> bool:
    return typical_s is not None and typical_s <= RUN_S / 2


def is_too_much(typical_s: float | None, on_claim: int) -> bool:
    """Whether tasks have slowed since they were sent, so that a claim holds work which others could be doing."""
    return on_claim > 1 and on_claim * (typical_s or 0) > _MOST_HELD_S


def top_up(job: Job, typical_s: float, on_claim: int, rerunnable: bool) -> int:
    """How many more tasks to send to a claim of a short job that has `on_claim` left."""
    run = min(MAX_RUN, int(RUN_S / max(typical_s, 1e-4))) if rerunnable else 1
    if on_claim > run // 2:
        return 0
    fair_part = -(-job.tasks.count // job.claims)
    return min(run - on_claim, fair_part)
