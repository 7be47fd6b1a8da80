"""What an attempt's start, end or loss means for its task and its job."""

from gridconsole.control.batch import Ending
from gridconsole.control.model import LiveAttempt, LiveClaim, LiveJob
from gridconsole.control.parking import Span, Standing
from gridconsole.control.state import PoolState
from gridconsole.formats.text import one_line
from gridconsole.jobs.models import Attempt
from gridconsole.jobs.output import live_end
from gridconsole.protocol import STREAMS, Outcome, Result, Started
from gridconsole.scheduler.ahead import typical_duration
from gridconsole.scheduler.ranges import History

MOST_LOSSES = 10  # A task that brings down whatever runs it must not go round the pool for ever.
MOST_BREAKDOWNS = 3  # Nor one that breaks each GPU that it is given.


def start(state: PoolState, attempt: LiveAttempt, news: Started | Result, at: float) -> None:
    if attempt.started_at is not None:
        return
    job = attempt.claim.job
    attempt.started_at = max(at, attempt.sent_at)
    attempt.account, attempt.note = one_line(news.account), one_line(news.note)
    attempt.claim.progress_at = state.now
    state.batch.jobs.add(job)
    if attempt.claim.is_member:
        state.to_review[attempt.claim] = None
        return
    if job.parking.at(attempt.index):
        state.to_review[attempt.claim] = None
    job.running += 1
    job.started_at = job.started_at or attempt.started_at
    state.batch.started[attempt.id] = attempt


def hear_result(state: PoolState, attempt: LiveAttempt, result: Result) -> None:
    claim = attempt.claim
    if claim.gang is None:
        end(state, attempt, result)
    elif claim not in claim.gang.results:
        claim.gang.results[claim] = result
        state.to_review[claim] = None
        state.batch.jobs.add(claim.job)


def end(state: PoolState, attempt: LiveAttempt, result: Result) -> None:
    claim, job = attempt.claim, attempt.claim.job
    del claim.attempts[attempt.id]
    claim.progress_at = state.now
    claim.output_bytes += result.stdout_size + result.stderr_size
    job.running -= attempt.started_at is not None
    state.batch.started.pop(attempt.id, None)
    state.to_review[claim] = None

    parked = next(iter(job.parking.take(range(attempt.index, attempt.index + 1))), None) if job.parking else None
    if result.outcome is Outcome.RETURNED and attempt.started_at is None:
        _put_back(job, attempt.index, attempt.history, parked)
        state.batch.returned.append(attempt.id)
    else:
        result.ended_at = max(result.ended_at or state.now, attempt.started_at or attempt.sent_at)
        result.reason = one_line(result.reason)
        attempt.note = one_line(result.note) or attempt.note  # It may have grown since the start.
        cause = parked or (attempt.released_from if result.outcome is Outcome.CANCELLED else None)
        verdict, next_history = _judge_parked(job, attempt, result, cause) if cause else _judge(job, attempt, result)
        if next_history is not None:
            _put_back(job, attempt.index, next_history, parked)
        else:
            job.completed += verdict is Attempt.State.COMPLETED
            job.failed += verdict is Attempt.State.FAILED
        if result.outcome in (Outcome.COMPLETED, Outcome.FAILED):
            run_s = max(0.0, result.ended_at - (attempt.started_at or result.ended_at) - result.suspended_s)
            job.typical_s = typical_duration(job.typical_s, run_s)
            state.scheduler.task_ran(job.owner, job.id, run_s)
        state.batch.ended.append(Ending(attempt, verdict, next_history is None, result))
    state.job_changed(job)


def _put_back(job: LiveJob, index: int, history: History, parked: Span | None) -> None:
    if parked:
        job.parking.put(parked._replace(history=history))
    else:
        job.tasks.put_back(index, history)


def _judge_parked(
    job: LiveJob, attempt: LiveAttempt, result: Result, parked: Span
) -> tuple[Attempt.State, History | None]:
    """One that ended by itself before the order reached it keeps its result."""
    if result.outcome in (Outcome.COMPLETED, Outcome.FAILED) or job.is_cancelled:
        return _judge(job, attempt, result)
    result.reason = parked.reason
    if parked.standing == Standing.HELD and not job.request.rerunnable:
        result.reason += " The task is not rerunnable."
        return Attempt.State.FAILED, None
    verdict = Attempt.State.EVICTED if parked.standing == Standing.HELD else Attempt.State.CANCELLED
    return verdict, attempt.history._replace(attempts=attempt.number)


def _judge(job: LiveJob, attempt: LiveAttempt, result: Result) -> tuple[Attempt.State, History | None]:
    """The attempt's state and, if the task is to run again, its history by then."""
    _, failures, losses = attempt.history
    if result.outcome is Outcome.COMPLETED:
        return Attempt.State.COMPLETED, None
    if (breakdown := _breakdown(attempt.claim)) and not job.is_cancelled:
        return _judge_after_breakdown(job, attempt, result, breakdown)
    if (eviction := attempt.claim.booking.eviction) and not job.is_cancelled and result.outcome is not Outcome.FAILED:
        result.reason = eviction
        return Attempt.State.EVICTED, History(attempt.number, failures, losses)
    if result.is_evicted and not job.is_cancelled:
        if job.request.rerunnable:
            return Attempt.State.EVICTED, History(attempt.number, failures, losses)
        result.reason += " The task is not rerunnable."
        return Attempt.State.FAILED, None
    if result.outcome is Outcome.FAILED:
        again = failures < job.retries and not job.is_cancelled
        return Attempt.State.FAILED, History(attempt.number, failures + 1, losses) if again else None
    return (Attempt.State.CANCELLED, None) if job.is_cancelled else _judge_loss(job, attempt, result)


def _judge_loss(job: LiveJob, attempt: LiveAttempt, result: Result) -> tuple[Attempt.State, History | None]:
    _, failures, losses = attempt.history
    if result.outcome is not Outcome.LOST:
        result.reason = "Its node no longer had it."
    if not job.request.rerunnable:
        result.reason = f"Failed with its outcome unknown, since it is not rerunnable. {result.reason}"
        return Attempt.State.FAILED, None
    if losses + 1 >= MOST_LOSSES:
        result.reason = f"Given up after being lost {MOST_LOSSES} times. {result.reason}"
        return Attempt.State.FAILED, None
    return Attempt.State.LOST, History(attempt.number, failures, losses + 1)


def _breakdown(claim: LiveClaim) -> str:
    """What went wrong with one of its task's GPUs, if anything did."""
    for each in claim.gang.claims if claim.gang else (claim,):
        for status in each.node.gpu_statuses if each.booking.gpus else ():
            if status.gpu.uuid in each.booking.gpus and status.breakdown:
                return f"Its GPU on node {each.node.name} fell sick. {status.breakdown}"
    return ""


def _judge_after_breakdown(
    job: LiveJob, attempt: LiveAttempt, result: Result, breakdown: str
) -> tuple[Attempt.State, History | None]:
    _, failures, losses = attempt.history
    if not job.request.rerunnable:
        result.reason = f"{breakdown} The task is not rerunnable."
        return Attempt.State.FAILED, None
    if losses + 1 >= MOST_BREAKDOWNS:
        result.reason = f"Given up after being interrupted {losses + 1} times. {breakdown}"
        return Attempt.State.FAILED, None
    result.reason = breakdown
    return Attempt.State.EVICTED, History(attempt.number, failures, losses + 1)


def failed_by_itself(attempt: LiveAttempt, result: Result) -> bool:
    """Rather than by losing its node or its GPU."""
    return result.outcome is Outcome.FAILED and not _breakdown(attempt.claim)


def still_failed(state: PoolState, ended: list[LiveAttempt]) -> list[LiveAttempt]:
    """Those that are their tasks' final results, as this step stands."""
    stored = Attempt.objects.filter(current=True, state=Attempt.State.FAILED).only("id")
    final = {*stored.in_bulk([each.id for each in ended])}.difference(state.batch.retried)
    final.update(each.attempt.id for each in state.batch.ended if each.is_final)
    return [each for each in ended if each.id in final]


def forgive(state: PoolState, failed: list[LiveAttempt]) -> None:
    """Puts their tasks first in line, with all their retries. They must be `still_failed`."""
    unwritten = {each.attempt.id: position for position, each in enumerate(state.batch.ended)}
    for attempt in sorted(failed, key=lambda each: -each.index):
        job = attempt.claim.job
        if (position := unwritten.get(attempt.id)) is None:
            state.batch.retried.append(attempt.id)
        else:
            state.batch.ended[position] = state.batch.ended[position]._replace(is_final=False)
        job.failed -= 1
        job.tasks.put_back(attempt.index, History(attempt.number, 0, attempt.history.losses))
        state.job_changed(job)


def abandon(state: PoolState, claim: LiveClaim, reason: str, still_held: set[int] | None = None) -> None:
    """Settles attempts that their node will never report on. Those only sent ahead cost their tasks nothing."""
    claim.retired = True
    state.to_review[claim] = None
    for position, attempt in reversed(list(enumerate(claim.attempts.values()))):
        if still_held and attempt.id in still_held:
            continue
        may_have_run = position == 0 or attempt.started_at is not None
        result = Result(claim.id, attempt.id, Outcome.LOST if may_have_run else Outcome.RETURNED, reason=reason)
        for stream in STREAMS if may_have_run else ():
            offset, data = live_end(claim.node.id, attempt.id, stream)
            setattr(result, stream, data)
            setattr(result, f"{stream}_size", min(offset + len(data), 2**31 - 1))
        if claim.gang and not claim.gang.is_setting_up and claim not in claim.gang.results:
            # The loss is not stored until the others answer. A new controller must not take it as never having run.
            start(state, attempt, result, attempt.sent_at)
        hear_result(state, attempt, result)
