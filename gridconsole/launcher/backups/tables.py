"""A database's rows, in a form that SQLite and PostgreSQL both take.

Each batch is a gzipped MessagePack pair: the names of the columns, and the rows.
"""

import contextlib
import gzip
import io
from collections.abc import Iterator, Sequence
from typing import IO, Any

import msgspec
from click import ClickException
from django.core.management.color import no_style
from django.db import DataError, connection, transaction
from django.db.models import Field, JSONField, Model, TextField
from django.db.models.functions import Cast

from gridconsole.launcher.backups.archive import Part, Writer

_ROWS_PER_FETCH = 50  # A row may hold megabytes.
_BATCH_BYTES = 1024**2


def _lift_time_limits() -> None:
    """A site's limits are meant for requests. These transactions take as long as the files do."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")


@contextlib.contextmanager
def snapshot() -> Iterator[None]:
    """Every query in it sees the database as the first did, and none makes a writer wait."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            _lift_time_limits()
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")  # `atomic` would take the one writer's seat.
        try:
            yield
        finally:
            connection.connection.rollback()


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """A transaction that can hold migrations. SQLite's need foreign keys off from before it begins."""
    with connection.constraint_checks_disabled(), transaction.atomic():
        _lift_time_limits()
        yield
        connection.check_constraints()


def _fields(model: type[Model]) -> dict[str, "Field[Any, Any]"]:
    return {str(field.column): field for field in model._meta.local_concrete_fields if not field.generated}


def save(model: type[Model], writer: Writer) -> int:
    """Returns how many rows it has."""
    fields, count = _fields(model), 0
    # JSON stays text, which keeps its `null` apart from SQL's, and its numbers at any size.
    wanted = [Cast(it.attname, TextField()) if isinstance(it, JSONField) else it.attname for it in fields.values()]
    rows = model._base_manager.order_by().values_list(*wanted).iterator(_ROWS_PER_FETCH)
    for number, batch in enumerate(_batches(rows), 1):
        packed = gzip.compress(msgspec.msgpack.encode((list(fields), batch)), compresslevel=1)
        writer.add(Part.ROWS, f"{model._meta.label_lower}/{number}", io.BytesIO(packed))
        count += len(batch)
    return count


def _batches(rows: Iterator[Sequence[object]]) -> Iterator[list[msgspec.Raw]]:
    batch, size = [], 0
    for row in rows:
        batch.append(msgspec.Raw(encoded := msgspec.msgpack.encode(row)))
        if (size := size + len(encoded)) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def empty(models: Sequence[type[Model]]) -> None:
    """A migration may have added rows, and the backup has its own copy of those."""
    with connection.cursor() as cursor:
        for model in models:
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")


def load(model: type[Model], batch: IO[bytes]) -> None:
    """In SQL, since the ORM would stamp `auto_now` fields afresh."""
    columns, rows = msgspec.msgpack.decode(gzip.decompress(batch.read()))
    table, quote = model._meta.db_table, connection.ops.quote_name
    fields, places = [_fields(model)[column] for column in columns], ", ".join(["%s"] * len(columns))
    insert = f"INSERT INTO {quote(table)} ({', '.join(map(quote, columns))}) VALUES ({places})"
    try:
        with connection.cursor() as cursor:
            cursor.executemany(insert, [list(map(_for_database, fields, row)) for row in rows])
    except DataError as error:  # SQLite holds what PostgreSQL will not, such as a NUL in text.
        raise ClickException(f"The database will not take a row of {table}: {str(error).splitlines()[0]}") from None


def _for_database(field: "Field[Any, Any]", value: Any) -> Any:
    if value is None or isinstance(field, JSONField):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)


def finish_loading(models: Sequence[type[Model]]) -> None:
    """After this, migrations can alter the tables and add rows to them."""
    connection.check_constraints()
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


def set_last_id(model: type[Model], last: int) -> None:
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            names = [connection.ops.quote_name(table), model._meta.pk.column]
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [*names, last])
        else:
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, last])
