from celery import shared_task

from gridconsole.workflows.intake import abandon_silent


@shared_task
def abandon_broken_submissions() -> None:
    abandon_silent()
