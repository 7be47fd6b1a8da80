"""A source's history as a file, made while it is sent."""

import math
from collections.abc import AsyncIterator, Iterator
from itertools import islice

from asgiref.sync import sync_to_async
from django.db import connection
from django.http import HttpResponseBase, StreamingHttpResponse

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed_somewhere
from gridconsole.formats.accounting.records import Record
from gridconsole.formats.accounting.writing import csv_lines, swf_lines
from gridconsole.jobs.download import TEXT, as_attachment
from gridconsole.ledger import sources, walking
from gridconsole.ledger.models import Source
from gridconsole.ledger.requests import Export
from gridconsole.ledger.table import Table
from gridconsole.pools.services import managed_pool
from gridconsole.ui.refusals import Forbidden, Refusal

_LINES_AT_ONCE = 1000


def download(actor: User, wanted: Export) -> HttpResponseBase:
    source = sources.dataset(actor, wanted.dataset) if wanted.dataset else _of_pool(actor, wanted.pool)
    zone = source.time_zone
    since, until = (
        at.replace(tzinfo=at.tzinfo or zone).timestamp() if at else None for at in (wanted.since, wanted.until)
    )
    if since is not None and until is not None and until <= since:
        raise Refusal({"until": "must be later than since"})
    response = StreamingHttpResponse(_sent(lines(source, wanted.format, since, until)))
    content_type = "text/csv; charset=utf-8" if wanted.format == "csv" else TEXT
    return as_attachment(response, f"{source.dataset or wanted.pool}.{wanted.format}", content_type)


def _of_pool(actor: User, name: str) -> Source:
    if not allowed_somewhere(actor, Action.INSPECT_JOB):
        raise Forbidden("Only an operator may export a pool's history, since it tells of everyone's tasks.")
    return sources.of_pool(managed_pool(actor, name, Action.INSPECT_JOB))


def lines(source: Source, format: str, since: float | None, until: float | None) -> Iterator[str]:
    """CSV has a row for each attempt, and SWF a line for each job."""
    walk = walking.attempts if format == "csv" else walking.jobs
    records = _submitted_in(walk(source, since, until, details=True), since, until)
    if format == "csv":
        return csv_lines(records)
    return swf_lines(records, zone=source.zone or None, cpus=source.cpus, nodes=source.nodes)


def _submitted_in(tables: Iterator[Table], since: float | None, until: float | None) -> Iterator[Record]:
    first, stop = -math.inf if since is None else since, math.inf if until is None else until
    for table in tables:
        yield from table.take((table.filed >= first) & (table.filed < stop)).records()


async def _sent(lines: Iterator[str]) -> AsyncIterator[bytes]:
    """Django would read a synchronous iterator whole before sending any of it."""
    while piece := await sync_to_async(_next_piece)(lines):
        yield piece


def _next_piece(lines: Iterator[str]) -> bytes:
    piece = "".join(islice(lines, _LINES_AT_ONCE)).encode()
    if not connection.in_atomic_block:
        connection.close()  # Or a few slow readers would empty the pool.
    return piece
