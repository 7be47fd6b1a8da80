"""Ways round the ORM, for where its cost would show: reading thousands of rows, and writing a submission's."""

import functools
import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import BooleanField, DateTimeField, Field, FloatField, JSONField, Model, QuerySet, TextField
from django.db.models.base import ModelState
from django.db.models.functions import Cast

M = TypeVar("M", bound=Model)
_GATHER = {"sqlite": "json_group_array(json_array({}))", "postgresql": "json_agg(json_build_array({}))"}


def at_once(rows: QuerySet[Any, tuple[Any, ...]]) -> list[list[Any]]:
    """The rows of a `values_list` of numbers and text, in no order. SQLite gives 0 and 1 for false and true.

    Python's SQLite driver gives up the GIL for each row, and beside a busy thread has to wait to get it back.
    """
    query = (rows if rows.query.is_sliced else rows.order_by()).query
    try:
        sql, parameters = query.sql_with_params()
    except EmptyResultSet:  # As for someone who sees no pool.
        return []
    return sql_at_once(sql, parameters, len(query.selected or ()))


def sql_at_once(sql: str, parameters: Sequence[Any], width: int) -> list[list[Any]]:
    columns = ", ".join([f"c{number}" for number in range(width)])
    gathered = _GATHER[connection.vendor].format(columns)
    with connection.cursor() as cursor:
        cursor.execute(f"WITH found({columns}) AS ({sql}) SELECT CAST({gathered} AS TEXT) FROM found", parameters)
        found: list[list[Any]] = msgspec.json.decode(cursor.fetchone()[0] or "[]")
    return found


def parsed_time(text: str) -> datetime:
    """Of a column that was read in that way."""
    at = datetime.fromisoformat(text)
    return at if at.tzinfo else at.replace(tzinfo=UTC)


def only(rows: QuerySet[M], *names: str) -> list[M]:
    """As `rows.only(*names)` in order of id, in a quarter of the time. Change none: rows share JSON that is equal."""
    model, parsed_json = rows.model, functools.cache(json.loads)
    fields = [model._meta.get_field(name) for name in ("id", *names)]
    as_text: dict[type, Callable[[Any], Any]] = {JSONField: parsed_json, DateTimeField: parsed_time}
    columns = [Cast(each.name, TextField()) if type(each) in as_text else each.name for each in fields]
    parsers = {**as_text, BooleanField: bool, FloatField: float}  # PostgreSQL writes 1.0 as 1.
    to_parse = [(place, parse) for place, each in enumerate(fields) if (parse := parsers.get(type(each)))]
    attributes, found = [each.attname for each in fields], []  # type: ignore[union-attr]
    for values in sorted(at_once(rows.values_list(*columns))):
        for place, parse in to_parse:
            if values[place] is not None:
                values[place] = parse(values[place])
        found.append(row := model.__new__(model))
        row.__dict__.update(zip(attributes, values, strict=True), _state=ModelState())
        row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return found


@functools.cache
def _insertion(model: type[Model]) -> tuple[str, list["Field[Any, Any]"]]:
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns, marks = ", ".join(f'"{field.column}"' for field in fields), ", ".join(["%s"] * len(fields))
    return f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({marks}) RETURNING id", fields


def insert(row: Model) -> None:
    """As `save` would a new row that has a value for every field, in a fifth of the time. No signal is sent."""
    database, (sql, fields) = connections[DEFAULT_DB_ALIAS], _insertion(type(row))
    with database.cursor() as cursor:
        cursor.execute(sql, [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields])
        (row.pk,) = cursor.fetchone()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
