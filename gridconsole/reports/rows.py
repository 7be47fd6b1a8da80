"""Reading thousands of rows in one step."""

from typing import Any

import msgspec
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import QuerySet

_GATHER = {"sqlite": "json_group_array(json_array({}))", "postgresql": "json_agg(json_build_array({}))"}


def at_once(rows: QuerySet[Any, tuple[Any, ...]]) -> list[list[Any]]:
    """The rows of a `values_list` of numbers and text, in no order. SQLite gives 0 and 1 for false and true.

    Python's SQLite driver gives up the GIL for each row, and beside a busy controller can wait 5 ms to get it back.
    """
    query = (rows if rows.query.is_sliced else rows.order_by()).query
    try:
        sql, parameters = query.sql_with_params()
    except EmptyResultSet:  # As for someone who sees no pool.
        return []
    columns = ", ".join(f"c{number}" for number in range(len(query.selected or ())))
    gathered = _GATHER[connection.vendor].format(columns)
    with connection.cursor() as cursor:
        cursor.execute(f"WITH found({columns}) AS ({sql}) SELECT CAST({gathered} AS TEXT) FROM found", parameters)
        found: list[list[Any]] = msgspec.json.decode(cursor.fetchone()[0] or "[]")
    return found
