"""What a script commonly has, and cloudpickle cannot send. Each is rebuilt by the standard library alone."""

import functools
import io
import operator
from typing import Any

import cloudpickle

CACHED_FUNCTION = type(functools.cache(len))


class _Called:
    """Is unpickled as what the call returns."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> Any:
        return self._call


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is functools.cached_property:
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is CACHED_FUNCTION and (value.__module__ == "__main__" or "<" in value.__qualname__):
            settings = value.cache_parameters()
            decorator = _Called(functools.lru_cache, settings["maxsize"], settings["typed"])
            return operator.call, (decorator, value.__wrapped__)
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()
