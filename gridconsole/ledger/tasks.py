from celery import shared_task

from gridconsole.ledger import chores


@shared_task
def run_chores() -> None:
    chores.run_waiting()


@shared_task
def remove_old_chores() -> None:
    chores.prune()
