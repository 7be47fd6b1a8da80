"""Getting a process, and on first use the database, ready."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

import django
from click import ClickException
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock
from redis import RedisError

from gridconsole import bus
from gridconsole.datadir import DataDir

FIRST_ADMIN = "admin"
FIRST_POOL = "default"


def open_data_dir() -> DataDir:
    try:
        return DataDir()
    except OSError as error:
        raise ClickException(f"Cannot use {error.filename} for the console's data: {error.strerror}.") from None


def load_django() -> None:
    open_data_dir()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "gridconsole.settings")
    try:
        django.setup()
    except (ImproperlyConfigured, ValueError) as error:
        raise ClickException(f"A GRIDCONSOLE_ setting is wrong: {error}") from None


@contextlib.contextmanager
def explaining_database_errors() -> Iterator[None]:
    try:
        if connection.vendor == "postgresql":
            # The connection pool would keep trying for half a minute, and then not say why it failed.
            connection.Database.connect(**{"connect_timeout": 10, **connection.get_connection_params()}).close()  # type: ignore[attr-defined]
        yield
    except (DatabaseError, ImproperlyConfigured, connection.Database.Error) as error:  # type: ignore[attr-defined]
        raise ClickException(f"Cannot use the database: {str(error).splitlines()[0]}") from None
    connection.close()


def is_database_empty() -> bool:
    return not connection.introspection.table_names()


def has_migrations_to_run(executor: MigrationExecutor) -> bool:
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def has_later_migrations(executor: MigrationExecutor) -> bool:
    """Those that only a newer version knows."""
    return bool(executor.loader.applied_migrations.keys() - executor.loader.disk_migrations.keys())


def prepare_database(check_first: Callable[[], None] = lambda: None) -> None:
    """Migrates, and the first time adds a pool and an admin."""
    data = DataDir()
    with explaining_database_errors(), FileLock(data.migration_lock):
        _refuse_half_restored(data)
        check_first()
        executor = MigrationExecutor(connection)
        if has_later_migrations(executor):
            raise ClickException(
                "A newer gridconsole has used this database. Upgrade this one, or restore a backup from before that."
            )
        if has_migrations_to_run(executor):
            call_command("migrate", verbosity=0, skip_checks=True)
        _add_first_pool_and_admin()


def _refuse_half_restored(data: DataDir) -> None:
    """A restore fills the database last and all at once, so one that has tables was killed only after finishing."""
    if data.restore_journal.exists():
        if is_database_empty():
            raise ClickException(f"A restore into {data.path} was interrupted. Run `gridconsole restore` again.")
        data.restore_journal.unlink()


def _add_first_pool_and_admin() -> None:
    from gridconsole.accounts.models import Role, User
    from gridconsole.accounts.requests import NewUser
    from gridconsole.accounts.services import COMMAND_LINE, add_user
    from gridconsole.pools.models import Pool
    from gridconsole.pools.requests import NewPool
    from gridconsole.pools.services import add_pool

    if Pool.objects.exists():
        return
    with transaction.atomic():
        add_pool(COMMAND_LINE, NewPool(name=FIRST_POOL))
        if not User.objects.filter(username__iexact=FIRST_ADMIN).exists():
            add_user(COMMAND_LINE, NewUser(name=FIRST_ADMIN, role=Role.ADMIN))


def await_redis(patience_s: float) -> None:
    give_up_at = time.monotonic() + patience_s
    while True:
        try:
            bus.client().ping()
            return
        except (RedisError, ValueError) as error:
            if time.monotonic() < give_up_at:
                time.sleep(0.02)
            elif settings.PRIVATE_REDIS:
                raise ClickException(f"The private Redis did not start. See {DataDir().redis_log}.") from None
            else:
                raise ClickException(f"Cannot use GRIDCONSOLE_REDIS_URL: {error}") from None
