"""The best queue for a job that names none."""

from gridconsole.jobs import snapshot
from gridconsole.jobs.budget import within
from gridconsole.jobs.models import Job
from gridconsole.jobs.queue_ranking import ranked
from gridconsole.jobs.standby import within_reach
from gridconsole.policy.document import Queue

_MATCHING_S = 0.5


def best_first(job: Job, queues: list[Queue]) -> list[Queue]:
    """Of queues whose limits it is within."""
    if len(queues) < 2:
        return queues
    survey, asking, has_time = snapshot.survey_of(job.pool_id), snapshot.for_scheduler(job), within(_MATCHING_S)
    standby = within_reach(job.pool_id, survey)
    return ranked(asking, queues, lambda each: survey.suiting(survey.shapes.of(each), has_time), standby)
