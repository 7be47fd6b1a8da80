import io
from datetime import datetime

from gridconsole.formats.accounting.reading import read_log
from gridconsole.formats.accounting.records import BadRow, Record


def entries(data, zone="UTC", **options):
    return list(read_log(io.BytesIO(data.encode() if isinstance(data, str) else data), zone=zone, **options))


def records(data, **options):
    found = entries(data, **options)
    assert all(isinstance(each, Record) for each in found), found
    return found


def bad_rows(data, **options):
    return [each for each in entries(data, **options) if isinstance(each, BadRow)]


def at(text):
    return datetime.fromisoformat(text).timestamp()
