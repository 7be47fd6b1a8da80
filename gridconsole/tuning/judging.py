"""What it takes for a change to hold."""

from collections.abc import Iterator

import numpy as np

from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted
from gridconsole.ledger.table import Labels, Numbers
from gridconsole.tuning.findings import Effect, Loser, Pair
from gridconsole.tuning.reactions import Reaction
from gridconsole.whatif.measures import bounded_slowdown
from gridconsole.whatif.simulation import Simulation

PERIODS = 5
LEAST_AIMED_JOBS = 30
LEAST_GAIN = 0.10
LEAST_GAIN_S = 5.0
LEAST_BETTER_PERIODS = 3
MOST_CUT_SHORT = 0.01
_NOTICEABLE = 0.02
_NOTICEABLE_S = 60.0
_LOSERS_NAMED = 5


def effect_of(reaction: Reaction, current: Simulation, changed: Simulation) -> Effect:
    before, after = current.wait_s, changed.wait_s
    jobs, ran = reaction.jobs, ~np.isnan(before) & ~np.isnan(after)
    period = np.arange(len(jobs)) * PERIODS // len(jobs)
    aimed, run_s = ran & reaction.aimed, jobs.run_s

    def pair(rows: Numbers, quantile: float | None = None, sides: tuple[Numbers, Numbers] = (before, after)) -> Pair:
        if not rows.any():
            return Pair(before=0, after=0)
        old, new = (each[rows].mean() if quantile is None else np.quantile(each[rows], quantile) for each in sides)
        return Pair(before=old, after=new)

    losers = _losers(jobs.user.take(ran), before[ran], after[ran])
    return Effect(
        jobs=int(ran.sum()),
        aimed_at=reaction.aimed_at,
        aimed_jobs=int(aimed.sum()),
        aimed_mean_wait_s=pair(aimed),
        periods=[pair(aimed & (period == each)) for each in range(PERIODS)],
        mean_wait_s=pair(ran),
        p99_wait_s=pair(ran, 0.99),
        max_wait_s=pair(ran, 1.0),
        large_mean_wait_s=pair(ran & _widest(jobs.cpus)),
        gpu_mean_wait_s=pair(ran & (jobs.gpus > 0)),
        mean_bounded_slowdown=pair(ran, sides=(bounded_slowdown(before, run_s), bounded_slowdown(after, run_s))),
        jobs_sooner=int((after <= before - 1).sum()),
        jobs_later=int((after >= before + 1).sum()),
        users=len(np.unique(jobs.user.codes[ran])),
        users_losing=len(losers),
        losers=losers[:_LOSERS_NAMED],
        lost=int((~np.isnan(before) & ~(changed.run_s >= current.run_s)).sum()) + changed.earlier_dropped(current),
        moved=reaction.moved,
        cut_short=reaction.cut_short,
    )


def _losers(users: Labels, before: Numbers, after: Numbers) -> list[Loser]:
    """Those who lose the most time in all come first."""
    counts, old, new = (np.bincount(users.codes, each) for each in (None, before, after))
    codes = np.flatnonzero(new - old > np.maximum(_NOTICEABLE * old, LEAST_GAIN_S * counts))
    return [
        Loser(
            user=users.names[at],
            jobs=counts[at],
            mean_wait_s=Pair(before=old[at] / counts[at], after=new[at] / counts[at]),
        )
        for at in codes[np.argsort((old - new)[codes], kind="stable")].tolist()
    ]


def _widest(cpus: Numbers) -> Numbers:
    """About a tenth. Where nine in ten are of the least width, it is the others, lest they be lost in that crowd."""
    wide = cpus >= np.nanquantile(cpus, 0.9, method="higher")
    wider_than_least = cpus > np.nanmin(cpus)
    return wide & wider_than_least if wider_than_least.any() else wide


def objections(effect: Effect) -> list[str]:
    """It holds if there are none."""
    return [*_to_the_gain(effect), *_to_the_price(effect)]


def _to_the_gain(effect: Effect) -> Iterator[str]:
    wait = effect.aimed_mean_wait_s
    if effect.aimed_jobs < LEAST_AIMED_JOBS:
        yield f"There are too few {effect.aimed_at} to tell: {effect.aimed_jobs}."
    elif wait.before < LEAST_GAIN_S:
        yield f"As it is, {effect.aimed_at} hardly wait in the replay: {format_duration_s(wait.before)} on average."
    elif wait.gain < LEAST_GAIN or wait.before - wait.after < LEAST_GAIN_S:
        yield f"The mean wait of {effect.aimed_at} {_moves(wait)}, which is no clear gain."
    elif (better := better_periods(effect)) < LEAST_BETTER_PERIODS:
        yield f"The gain could be luck: it shows in only {better} of {PERIODS} periods."
    elif _without_best(effect.periods).gain < LEAST_GAIN / 2:
        yield "The gain could be luck: it is gone once the best period is left out."


def _to_the_price(effect: Effect) -> Iterator[str]:
    if effect.lost:
        yield f"{counted(effect.lost, 'job')} would be refused or killed, or would never start."
    if effect.cut_short > MOST_CUT_SHORT * effect.jobs:
        yield f"{counted(effect.cut_short, 'job')} that took the default time would be killed at the new one."
    if effect.mean_wait_s.gain < 0 and effect.aimed_jobs < effect.jobs:
        yield f"The mean wait of all jobs {_moves(effect.mean_wait_s)}."
    for figure, pair, tolerance in (
        ("mean wait of the largest jobs", effect.large_mean_wait_s, 0.25),
        ("mean wait of GPU jobs", effect.gpu_mean_wait_s, 0.25),
        ("99th percentile of waits", effect.p99_wait_s, 0.25),
        ("longest wait", effect.max_wait_s, 0.5),
    ):
        if pair.gain < -tolerance and pair.after - pair.before > _NOTICEABLE_S:
            yield f"The {figure} {_moves(pair)}."


def better_periods(effect: Effect) -> int:
    return sum(each.gain >= _NOTICEABLE for each in effect.periods)


def _without_best(periods: list[Pair]) -> Pair:
    rest = sorted(periods, key=lambda each: each.before - each.after)[:-1]
    return Pair(before=sum(each.before for each in rest), after=sum(each.after for each in rest))


def _moves(pair: Pair) -> str:
    before, after = format_duration_s(pair.before), format_duration_s(pair.after)
    if before == after:
        return f"stays at {before}"
    return f"{'falls' if pair.after < pair.before else 'rises'} from {before} to {after} ({pair.change})"


def gain_in_words(effect: Effect) -> str:
    sentence = f"The mean wait of {effect.aimed_at} {_moves(effect.aimed_mean_wait_s)}"
    return sentence + (
        f", and that of all jobs {_moves(effect.mean_wait_s)}." if effect.aimed_jobs < effect.jobs else "."
    )
