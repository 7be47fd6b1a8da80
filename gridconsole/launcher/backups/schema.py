"""Which migrations a database has had, and what its tables were then. The code's own models may be later ones."""

from collections.abc import Collection

from django.apps.registry import Apps
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

Migration = tuple[str, str]  # Its app and its name.


def applied() -> list[Migration]:
    return sorted(MigrationRecorder(connection).applied_migrations())


def known() -> set[Migration]:
    return set(MigrationLoader(None).graph.nodes)


def first_unknown(migrations: Collection[Migration]) -> str:
    """The name of one that only a newer gridconsole has, if there is any."""
    return ".".join(min(set(migrations) - known(), default=()))


def as_of(migrations: Collection[Migration]) -> Apps:
    return MigrationLoader(None).project_state(list(migrations)).apps


def tables_of(apps: Apps) -> list[type[Model]]:
    models = apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.managed and not model._meta.proxy]


def migrate_to(migrations: Collection[Migration]) -> None:
    """Forwards only, and inside the caller's transaction."""

    def after_each(step: str, *_: object) -> None:
        if step == "apply_success" and connection.vendor == "postgresql":
            connection.check_constraints()  # It will not alter a table that has checks still deferred.

    executor = MigrationExecutor(connection, after_each)
    latest = executor.loader.graph.leaf_nodes()
    plan = [step for step in executor.migration_plan(latest) if (step[0].app_label, step[0].name) in migrations]
    executor.migrate(latest, plan)
