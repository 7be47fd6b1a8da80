"""The stored form of a table: a MessagePack map of columns by name, each deflated on its own.

Numbers are little-endian. A column that a later release adds is read as unknown from what was stored before it.
"""

import zlib
from typing import Any

import msgspec
import numpy as np

from gridconsole.ledger.table import DETAILS, LABELS, NUMBERS, Labels, Numbers, Table


class _Column(msgspec.Struct, array_like=True):
    dtype: str
    values: bytes
    names: bytes = b""


class _Packed(msgspec.Struct):
    format: int
    count: int
    columns: dict[str, _Column]


def pack(table: Table) -> bytes:
    columns = {name: _deflated(getattr(table, name)) for name in NUMBERS}
    for name in LABELS:
        codes, names = getattr(table, name).pruned()
        columns[name] = _deflated(codes, zlib.compress(msgspec.msgpack.encode(names), 1))
    return msgspec.msgpack.encode(_Packed(1, len(table), columns))


def _deflated(values: Numbers, names: bytes = b"") -> _Column:
    values = values.astype(values.dtype.newbyteorder("<"), copy=False)
    return _Column(values.dtype.str, zlib.compress(values.tobytes(), 1), names)


def unpack(data: bytes | memoryview, *, details: bool) -> Table:
    packed = msgspec.msgpack.decode(data, type=_Packed)
    columns: dict[str, Any] = {}
    for name, kind in NUMBERS.items():
        column = packed.columns.get(name)
        columns[name] = _inflated(column) if column else np.full(packed.count, np.nan, kind)
    for name in LABELS:
        if (column := packed.columns.get(name)) and (details or name not in DETAILS):
            columns[name] = Labels(_inflated(column), msgspec.msgpack.decode(zlib.decompress(column.names)))
        else:
            columns[name] = Labels(np.zeros(packed.count, np.int32), [""])
    return Table(**columns)


def _inflated(column: _Column) -> Numbers:
    return np.frombuffer(zlib.decompress(column.values), column.dtype)
