"""Whether a draft is better, in a word and in a few sentences."""

import numpy as np

from gridconsole.client.accounting import format_cell
from gridconsole.formats.text import counted
from gridconsole.whatif.comparison import Comparison
from gridconsole.whatif.measures import share, span
from gridconsole.whatif.result import ReplayComparisonOut, ReplayWaitsOut, Verdict

NOISE = 0.05  # The order of events within a second moves a mean by about half of this.
_LONGEST_WAIT_NOISE = 0.25
_LEAST_S = 1.0


def trend(before: float | None, after: float | None, least: float = 0.0, noise: float = NOISE) -> int:
    """1 if it rises, -1 if it falls, and 0 if it does neither by enough to tell."""
    if before is None or after is None or abs(after - before) <= max(least, noise * before):
        return 0
    return 1 if after > before else -1


def judge(comparison: Comparison, compared: ReplayComparisonOut) -> tuple[Verdict, str]:
    """A draft that does less of the work is never called better."""
    before, after = compared.current, compared.draft
    let_in = int((np.isnan(comparison.current.wait_s) & ~np.isnan(comparison.draft.wait_s)).sum())
    also = f" It also runs {counted(let_in, 'job')} that the current setup would refuse." if let_in else ""
    if comparison.drops_work:
        return "refuses", _dropped(comparison) + _for_the_rest(compared) + also
    if not after.jobs:
        return "mixed" if let_in else "same", "No job runs both ways, so no waits can be compared." + also
    trends = _trends(before, after)
    verdict: Verdict = "mixed" if len(trends) == 2 else "better" if -1 in trends else "worse" if trends else "same"
    if verdict == "better" and trend(before.max_wait_s, after.max_wait_s, _LEAST_S, _LONGEST_WAIT_NOISE) > 0:
        verdict = "mixed"
    if not comparison.saved_s.any():
        return verdict, "Every job would start when it does under the current setup." + also
    return verdict, f"The {_movements(before, after)}.{also}"


def _trends(before: ReplayWaitsOut, after: ReplayWaitsOut) -> set[int]:
    of_wait = trend(before.mean_wait_s, after.mean_wait_s, _LEAST_S)
    return {of_wait, trend(before.mean_bounded_slowdown, after.mean_bounded_slowdown)} - {0}


def _dropped(comparison: Comparison) -> str:
    counts = {"refuses": int(comparison.newly_refused.sum()), "cuts short": int(comparison.newly_cut.sum())}
    deeds = " and ".join(f"{verb} {counted(count, 'job')}" for verb, count in counts.items() if count)
    undone = deeds and f"The draft {deeds}, which leaves {share(comparison.dropped_share)} of the core-hours undone."
    if not (earlier := comparison.draft.earlier_dropped(comparison.current)):
        return undone
    subject = f"{undone} It also" if undone else "The draft"
    return f"{subject} refuses or cuts short {counted(earlier, 'job')} from before the period began."


def _for_the_rest(compared: ReplayComparisonOut) -> str:
    if not compared.same_work or not compared.draft.jobs:
        return ""
    alone, drafted = compared.same_work.mean_wait_s, compared.draft.mean_wait_s
    meaning = {
        -1: "so the draft does better than that alone",
        0: "so the draft gains nothing beyond that",
        1: "so the draft does worse than that alone",
    }[trend(alone, drafted, _LEAST_S)]
    return (
        f" For the jobs that still run, the {_movements(compared.current, compared.draft)}."
        f" With the same work turned away, the current setup's mean wait would be {span(alone)}, {meaning}."
    )


def _movements(before: ReplayWaitsOut, after: ReplayWaitsOut) -> str:
    def moves(key: str) -> str:
        old, new = (getattr(side, key) for side in (before, after))
        was, becomes = (format_cell(each, "seconds" if key.endswith("_s") else "number") for each in (old, new))
        return f"stays at {was}" if was == becomes else f"{'falls' if new < old else 'rises'} from {was} to {becomes}"

    wait, slowdown, longest = map(moves, ("mean_wait_s", "mean_bounded_slowdown", "max_wait_s"))
    return f"mean wait {wait}, the mean slowdown {slowdown}, and the longest wait {longest}"
