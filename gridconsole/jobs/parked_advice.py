"""Why tasks that are not in line wait."""

from django.utils import timezone

from gridconsole.formats.indices import count_of, merged
from gridconsole.formats.quantities import format_duration_s
from gridconsole.formats.text import counted
from gridconsole.jobs import waits
from gridconsole.jobs.models import Job, TaskRange
from gridconsole.scheduler.findings import Explanation, Places, Reason

_MOST_NAMED = 3
_MOST_REASONS = 50


def explain_parked(job: Job) -> Explanation | None:
    """None if the controller has just let them go."""
    held = job.ranges.filter(standing=TaskRange.Standing.HELD).values_list("reason", flat=True).first()
    if held is not None:
        advice = "Release the job to run it again" if job.task_count == 1 else "Release the job to run them again"
        public = "It is held by its periodic_hold." if job.task_count == 1 else "Its periodic_hold has held tasks."
        reasons = [Reason("limit", held, Places(), True)]
        return Explanation(f"{held} {advice}.", not job.periodic_release, public, f"{advice}.", reasons=reasons)
    spans = job.ranges.filter(standing=TaskRange.Standing.BLOCKED).values_list("first", "stop")
    if not (blocked := merged(range(*span) for span in spans)):
        return None
    verdict = waits.judge(blocked, waits.of_jobs([job.id])[job.id], any_will_do=job.after_any)
    reasons = [
        Reason("limit", f"It waits for {w.wish}, but {w.why_never}.", Places(), True) for w in verdict.unmeetable
    ]
    reasons += [Reason("limit", f"It waits for {each.wish}.", Places(), False) for each in verdict.pending]
    if verdict.hopeless:
        who = "It" if count_of(verdict.hopeless) == job.task_count else counted(count_of(verdict.hopeless), "task")
        cause, advice = f"{who} can never start: {verdict.cause}.", _advice(verdict.unmeetable[0])
        return Explanation(f"{cause} {advice}", True, cause, advice, reasons=reasons[:_MOST_REASONS])
    if job.start_after and (wait_s := (job.start_after - timezone.now()).total_seconds()) > 0:
        sentence = f"It is not to start for another {format_duration_s(wait_s)}."
        reasons.insert(0, Reason("limit", sentence, Places(), False))
    elif verdict.free != blocked:
        sentence = f"It waits for {_listed(verdict.pending, 'or' if job.after_any else 'and')}."
    else:
        sentence = "What it waited for has happened, and it is about to get in line."
    return Explanation(sentence, False, sentence, reasons=reasons[:_MOST_REASONS])


def _advice(wait: waits.Wait) -> str:
    upstream = wait.upstream
    if upstream.failed and upstream.state != Job.State.CANCELLED and wait.when == waits.When.SUCCEEDED:
        return f"Retry job {upstream.id}, or cancel this one."
    if upstream.is_stranded:
        return f"See why job {upstream.id} waits, or cancel this one."
    return "Cancel it."


def _listed(pending: list[waits.Wait], conjunction: str) -> str:
    more = len(pending) - _MOST_NAMED
    wishes = [each.wish for each in pending[:_MOST_NAMED]] + ([f"{more:,} more"] if more > 0 else [])
    return f", {conjunction} for ".join(wishes)
