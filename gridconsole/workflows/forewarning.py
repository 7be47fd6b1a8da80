"""What is worth knowing of a new workflow now, rather than when a late step's turn comes and no node suits it."""

from collections import defaultdict

from django.db.models import Count, Min

from gridconsole.jobs.advice import submission_warnings
from gridconsole.jobs.budget import within
from gridconsole.jobs.models import Job
from gridconsole.jobs.snapshot import ALIKE
from gridconsole.workflows.models import Workflow

_MOST_KINDS = 50
_BUDGET_S = 2.0


def workflow_warnings(workflow: Workflow) -> list[str]:
    """The first of the steps that ask for the same stands for them all."""
    jobs, has_time = Job.objects.filter(step__workflow=workflow), within(_BUDGET_S)
    kinds = jobs.values("pool_id", *ALIKE).annotate(first=Min("id"), size=Count("id")).order_by("first")
    sizes = dict(kinds.values_list("first", "size")[:_MOST_KINDS])
    concerned = defaultdict[str, list[Job]](list)
    for job in jobs.for_matching().select_related("step").filter(id__in=sizes).order_by("id"):
        for warning in submission_warnings(job) if has_time() else ():
            concerned[warning].append(job)
    return [
        f"Step {samples[0].step.name}{_and_more(sum(sizes[each.id] for each in samples) - 1)}: {warning}"
        for warning, samples in concerned.items()
    ]


def _and_more(count: int) -> str:
    return f" and {count:,} more" if count else ""
