"""Functions and arguments into calls, and answers into results. What is large goes through the nodes' caches."""

import hashlib
import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gridconsole.client.executor.errors import RemoteTraceback, WorkerLost
from gridconsole.client.executor.remote.dumping import Pickler
from gridconsole.client.executor.remote.loading import shared_value
from gridconsole.client.executor.remote.serving import HEAD_BYTES
from gridconsole.formats.quantities import format_bytes
from gridconsole.stream_protocol import MAX_CALL_BYTES, Answer

LARGE_BYTES = 256 * 1024
_ALWAYS_SHARED_BYTES = MAX_CALL_BYTES // 4
_MOST_SHARED_IN_VAIN = 4
_MOST_REMEMBERED = 10_000
_ADVICE = (
    "A function of the main script travels with the globals that it uses. "
    "Move it to a module that the workers can import, or make such values in an initializer."
)


@dataclass(frozen=True)
class Shared:
    """Stands for a value that has been uploaded. A worker finds the value itself wherever this was."""

    digest: str
    needs: tuple[str, ...]  # Its own, and those of any that it holds.
    is_copy: bool = False  # Each call unpickles it afresh.


class Packed(NamedTuple):
    data: bytes
    shared: tuple[str, ...]


class _Pickler(Pickler):
    shared: tuple[str, ...] = ()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Shared:
            self.shared += value.needs
            return shared_value, (value.digest, value.is_copy)
        return super().reducer_override(value)


def pack(value: Any) -> Packed:
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(value)
    return Packed(file.getvalue(), pickler.shared)


class Packer:
    def __init__(self, upload: Callable[[bytes], object]) -> None:
        self._upload = upload
        self._lock = threading.Lock()
        self._uploaded: set[str] = set()
        self._seen_once: dict[str, None] = {}

    def share(self, value: Any) -> Shared:
        packed = pack(value)
        return self._share(packed, hashlib.sha256(packed.data).hexdigest(), is_copy=False)

    def _share(self, packed: Packed, digest: str, *, is_copy: bool) -> Shared:
        with self._lock:
            if digest not in self._uploaded:
                self._upload(packed.data)
                self._uploaded.add(digest)
        return Shared(digest, (digest, *packed.shared), is_copy)

    def _stand_in(self, value: Any, *, will_recur: bool = False) -> Any:
        """A large value is shared in the hope that it comes again, until that has too often been in vain."""
        if len((packed := pack(value)).data) < LARGE_BYTES:
            return value
        digest = hashlib.sha256(packed.data).hexdigest()
        with self._lock:
            if digest in self._uploaded or digest in self._seen_once or will_recur:
                self._seen_once.pop(digest, None)
            else:
                self._seen_once[digest] = None
                if len(self._seen_once) > _MOST_REMEMBERED:
                    del self._seen_once[next(iter(self._seen_once))]
                if len(self._seen_once) > _MOST_SHARED_IN_VAIN and len(packed.data) < _ALWAYS_SHARED_BYTES:
                    return value
        return self._share(packed, digest, is_copy=True)

    def head(self, function: Callable[..., Any], *, will_recur: bool = False) -> Packed:
        try:
            packed = pack(function)
        except (TypeError, pickle.PicklingError) as error:
            error.add_note(_ADVICE)
            raise
        if len(packed.data) >= LARGE_BYTES:
            packed = pack(self._stand_in(function, will_recur=will_recur))
        return Packed(len(packed.data).to_bytes(HEAD_BYTES, "big") + packed.data, packed.shared)

    def rest(self, argument_lists: Iterable[Iterable[Any]], keywords: dict[str, Any]) -> Packed:
        if len((packed := pack((argument_lists, keywords))).data) >= LARGE_BYTES:
            argument_lists = [[self._stand_in(each) for each in arguments] for arguments in argument_lists]
            packed = pack((argument_lists, {name: self._stand_in(each) for name, each in keywords.items()}))
        if len(packed.data) > MAX_CALL_BYTES:
            raise ValueError(f"A call may have {format_bytes(MAX_CALL_BYTES)}. Use share(), or a smaller chunksize.")
        return packed


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_class_setstate" or not module.startswith("cloudpickle"):
            return found

        def unless_ours(kind: type, state: Any) -> Any:
            """cloudpickle would give the script's own class the copies of its methods that the worker had."""
            is_ours = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
            return kind if is_ours else found(kind, state)

        return unless_ours


def _unpickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load() if b"cloudpickle" in data else pickle.loads(data)


def unpack(answer: Answer) -> tuple[list[Any], BaseException | None]:
    """The results, and what stopped there being more."""
    if answer.kind not in ("ok", "error"):
        return [], WorkerLost(answer.data.decode(errors="replace"))
    text = ""
    try:
        if answer.kind == "ok":
            return _unpickle(answer.data), None
        results, pickled, text = _unpickle(answer.data)
        error = _unpickle(pickled)
    except Exception as failure:
        results, error = [], failure
    if text:
        error.__cause__ = RemoteTraceback(text)
    return results, error
