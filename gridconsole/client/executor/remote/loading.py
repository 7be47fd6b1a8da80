"""Unpickling in a worker, so that a script's functions share their globals as they would in a process pool.

cloudpickle gives each function a copy of the globals that it reads, which would hide what an initializer or an earlier
call has set. Here they share a namespace for each module, and a global is replaced only if the caller's has changed.
"""

import functools
import hashlib
import io
import os
import pickle
import types
from collections.abc import Callable
from typing import Any

from .dumping import CACHED_FUNCTION

_FUNCTIONS = (types.FunctionType, CACHED_FUNCTION)
_CODE = (*_FUNCTIONS, type, types.ModuleType)
_FUNCTIONS_KEPT = 64
_SHARED_KEPT_BYTES = 1024**3
_Binding = tuple[dict[str, Any], str, Any, bytes]  # A namespace, a name, the caller's value and its fingerprint.


def shared_value(digest: str, is_copy: bool) -> Any:
    """What a shared input is pickled as. A worker's `Loader` puts its own in this one's place."""
    raise pickle.UnpicklingError("A shared input can be opened only by a worker of its executor.")


class _Fingerprinter(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, _CODE) and value is not str
        return (str, (getattr(value, "__qualname__", value.__name__),)) if is_code else NotImplemented


def _fingerprint(value: Any) -> bytes:
    """Empty for what is always replaced."""
    if isinstance(value, _CODE):
        return b""
    digest = hashlib.sha256()
    try:
        _Fingerprinter(types.SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return b""
    return digest.digest()


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, loader: "Loader") -> None:
        super().__init__(io.BytesIO(data))
        self._loader = loader
        self.given: list[tuple[dict[str, Any], str, Any]] = []

    def find_class(self, module: str, name: str) -> Any:
        if name == shared_value.__name__ and module.endswith(".remote.loading"):
            return self._loader.shared
        found = super().find_class(module, name)
        own: dict[str, Callable[..., Any]] = {
            "_make_function": self._make_function,
            "_function_setstate": self._fill_function,
        }
        return functools.partial(own[name], found) if name in own and module.startswith("cloudpickle") else found

    def _make_function(self, make: Callable[..., Any], code: Any, base: dict[str, Any], *rest: Any) -> Any:
        module = base.get("__name__")
        return make(code, self._loader.namespaces.setdefault(module, base) if module else base, *rest)

    def _fill_function(self, fill: Callable[..., Any], function: Any, state: tuple[Any, dict[str, Any]]) -> None:
        given, state[1]["__globals__"] = state[1]["__globals__"], {}
        fill(function, state)
        for name, value in given.items():
            function.__globals__.setdefault(name, value)  # The rest of the pickle may call it.
            self.given.append((function.__globals__, name, value))


class Loader:
    def __init__(self, shared_folder: str) -> None:
        self._shared_folder = shared_folder
        self.namespaces: dict[str, dict[str, Any]] = {}
        self._fingerprints: dict[tuple[int, str], bytes] = {}
        self._functions: dict[bytes, tuple[Any, list[_Binding]]] = {}
        self._kept: dict[str, tuple[Any, int]] = {}  # With their sizes, the latest used last.

    def _unpickle(self, data: bytes) -> tuple[Any, list[_Binding]]:
        if b"cloudpickle" not in data and b"shared_value" not in data:
            return pickle.loads(data), []
        value = (unpickler := _Unpickler(data, self)).load()
        given = {(id(namespace), name): (namespace, name, each) for namespace, name, each in unpickler.given}
        return value, [(namespace, name, each, _fingerprint(each)) for namespace, name, each in given.values()]

    def _bind(self, bindings: list[_Binding]) -> None:
        for namespace, name, value, fingerprint in bindings:
            if not fingerprint or self._fingerprints.get((id(namespace), name), fingerprint) != fingerprint:
                namespace[name] = value
            self._fingerprints[id(namespace), name] = fingerprint

    def load(self, data: bytes) -> Any:
        value, bindings = self._unpickle(data)
        self._bind(bindings)
        return value

    def function(self, data: bytes) -> Any:
        """Any other callable is unpickled for each call, since it may have state."""
        function, bindings = self._functions.pop(data) if data in self._functions else self._unpickle(data)
        if isinstance(function, _FUNCTIONS):
            self._functions[data] = function, bindings
            if len(self._functions) > _FUNCTIONS_KEPT:
                del self._functions[next(iter(self._functions))]
        self._bind(bindings)
        return function

    def shared(self, digest: str, is_copy: bool) -> Any:
        return self._fresh_value(digest) if is_copy else self._kept_value(digest)

    def _kept_value(self, digest: str) -> Any:
        if (kept := self._kept.pop(digest, None)) is None:
            size = os.path.getsize(os.path.join(self._shared_folder, digest))
            while self._kept and size + sum(each for _, each in self._kept.values()) > _SHARED_KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
            kept = self._fresh_value(digest), size
        self._kept[digest] = kept
        return kept[0]

    def _fresh_value(self, digest: str) -> Any:
        with open(os.path.join(self._shared_folder, digest), "rb") as file:
            return self.load(file.read())
