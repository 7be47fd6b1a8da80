from celery import shared_task

from gridconsole.packages import watching


@shared_task
def check_repositories() -> None:
    watching.check_those_due()
