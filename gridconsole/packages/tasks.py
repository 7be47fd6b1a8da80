from celery import shared_task

from gridconsole.packages import polling


@shared_task
def check_repositories() -> None:
    polling.check_those_due()
