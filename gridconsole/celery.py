"""The Celery application. Every periodic task is safe to repeat, so each control worker runs its own beat."""

import os
from datetime import UTC, datetime

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridconsole.settings")

CONTROL_QUEUE = "control"
BACKGROUND_QUEUE = "background"
SAMPLE_EVERY_S = 5
CANARY_EVERY_S = 30
_DUE_AT_ONCE = {"last_run_at": datetime(2000, 1, 1, tzinfo=UTC)}


def _every(seconds: int, task: str, queue: str) -> dict[str, object]:
    return {"task": task, "schedule": seconds, "options": {"queue": queue, "expires": seconds}}


app = Celery("gridconsole")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
app.autodiscover_tasks(["gridconsole.control"], related_name="rollouts")
app.autodiscover_tasks(["gridconsole.control"], related_name="refreshing")
app.autodiscover_tasks(["gridconsole.control"], related_name="tethers")
app.conf.beat_schedule = {
    # Not in control, where a tenth of a second at the GIL would hold up every controller.
    "sample pools": _every(SAMPLE_EVERY_S, "gridconsole.reports.tasks.sample_pools", BACKGROUND_QUEUE),
    "move jobs between pools": _every(2, "gridconsole.control.tasks.move_jobs", CONTROL_QUEUE),
    "cancel abandoned jobs": _every(2, "gridconsole.control.tethers.cancel_abandoned_jobs", CONTROL_QUEUE),
    "advance rollouts": _every(2, "gridconsole.control.rollouts.advance_rollouts", CONTROL_QUEUE),
    "refresh packages on nodes": _every(2, "gridconsole.control.refreshing.refresh_nodes", CONTROL_QUEUE),
    "add up finished tasks": _every(60, "gridconsole.reports.task_totals.add_up_tasks", CONTROL_QUEUE),
    "abandon broken workflows": _every(60, "gridconsole.workflows.tasks.abandon_broken_submissions", BACKGROUND_QUEUE),
    "tell owners of ends": _every(2, "gridconsole.notices.tasks.tell_owners", BACKGROUND_QUEUE),
    "remove old notices": _every(600, "gridconsole.notices.tasks.remove_old_notices", BACKGROUND_QUEUE),
    "remove old alerts": _every(600, "gridconsole.alerts.tasks.remove_old_alerts", BACKGROUND_QUEUE),
    **{
        f"{queue} canary": _every(CANARY_EVERY_S, "gridconsole.alerts.tasks.sing", queue)
        | {"args": [queue]}
        | _DUE_AT_ONCE
        for queue in (CONTROL_QUEUE, BACKGROUND_QUEUE)
    },
    "scale elastic groups": _every(2, "gridconsole.elastic.tasks.scale_pools", CONTROL_QUEUE),
    "remove old starts and stops": _every(600, "gridconsole.elastic.tasks.remove_old_runs", BACKGROUND_QUEUE),
    "settle finished jobs' files": _every(10, "gridconsole.results.tasks.settle_files", BACKGROUND_QUEUE),
    "check watched repositories": _every(2, "gridconsole.packages.tasks.check_repositories", BACKGROUND_QUEUE),
    "delete unused files": _every(60, "gridconsole.results.tasks.sweep_files", BACKGROUND_QUEUE),
    "expire stored files": _every(600, "gridconsole.results.tasks.expire_files", BACKGROUND_QUEUE),
    "run imports and studies": _every(2, "gridconsole.ledger.tasks.run_chores", BACKGROUND_QUEUE),
    "copy finished jobs": _every(3, "gridconsole.ledger.tasks.copy_finished_jobs", BACKGROUND_QUEUE),
    "look for jobs never copied": _every(3600, "gridconsole.ledger.tasks.look_again_at_all_jobs", BACKGROUND_QUEUE),
    "remove old imports and studies": _every(600, "gridconsole.ledger.tasks.remove_old_chores", BACKGROUND_QUEUE),
    "remove old bridged jobs": _every(600, "gridconsole.bridges.tasks.remove_old_mirrors", BACKGROUND_QUEUE),
    "let pools tune themselves": _every(30, "gridconsole.tuning.tasks.tune_pools", BACKGROUND_QUEUE),
    "remove what has expired": _every(600, "gridconsole.control.tasks.remove_expired", BACKGROUND_QUEUE),
}
