from celery import shared_task

from gridconsole.ledger import chores, copying


@shared_task
def run_chores() -> None:
    chores.run_waiting()


@shared_task
def remove_old_chores() -> None:
    chores.prune()


@shared_task
def copy_finished_jobs() -> None:
    copying.catch_up()


@shared_task
def look_again_at_all_jobs() -> None:
    copying.rewind()
