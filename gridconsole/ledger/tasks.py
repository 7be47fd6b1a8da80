from celery import shared_task

from gridconsole.ledger import chores, copying, importing, services, sources

chores.WORK[sources.IMPORT] = importing.run


@shared_task
def run_chores() -> None:
    chores.run_waiting()


@shared_task
def remove_old_chores() -> None:
    chores.prune()
    services.remove_stillborn()


@shared_task
def copy_finished_jobs() -> None:
    copying.catch_up()


@shared_task
def look_again_at_all_jobs() -> None:
    copying.rewind()
