"""Writing many rows quickly. The ORM would hold SQLite's one lock several times as long."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from django.db import connections
from django.db.models import Field, Model

Row = dict[str, Any]  # By column.
_Fields = dict[str, "Field[Any, Any]"]
_AS_THEY_ARE = (int, str, float, bool, type(None))


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _prepared(fields: _Fields, row: Row) -> list[Any]:
    database = connections["default"]
    return [
        value if type(value) in _AS_THEY_ARE else fields[column].get_db_prep_save(value, database)
        for column, value in row.items()
    ]


def _fields(model: type[Model]) -> _Fields:
    return {field.attname: field for field in model._meta.concrete_fields}


def insert(model: type[Model], rows: Sequence[Row]) -> list[int]:
    """They all have the same columns, and the others get their defaults. Returns their ids."""
    if not rows:
        return []
    fields = _fields(model)
    left_out = [field for name, field in fields.items() if name not in rows[0] and not field.primary_key]
    defaults = {field.attname: field.get_default() for field in left_out if not field.has_db_default()}
    columns, rest = ", ".join(f'"{name}"' for name in (*rows[0], *defaults)), _prepared(fields, defaults)
    marks = ", ".join(["%s"] * (len(rows[0]) + len(rest)))
    sql, ids = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({marks}) RETURNING {model._meta.pk.attname}", []
    with connections["default"].cursor() as cursor:
        for row in rows:
            cursor.execute(sql, [*_prepared(fields, row), *rest])
            ids.append(cursor.fetchall()[0][0])
    return ids


def update(model: type[Model], changes: Iterable[tuple[int, Row]]) -> None:
    fields, alike = _fields(model), defaultdict(list)
    for key, row in changes:
        if row:
            alike[tuple(row)].append([*_prepared(fields, row), key])
    with connections["default"].cursor() as cursor:
        for columns, values in alike.items():
            assignments = ", ".join(f'"{name}" = %s' for name in columns)
            cursor.executemany(
                f"UPDATE {model._meta.db_table} SET {assignments} WHERE {model._meta.pk.attname} = %s", values
            )
