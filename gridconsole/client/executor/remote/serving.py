"""The worker's life: set up, then answer calls until standard input ends."""

import os
import pickle
import sys
import traceback
from typing import IO, Any

from .dumping import dumps
from .loading import Loader

SETUP_FILE = "grid-worker.setup"
HEAD_BYTES = 4
_ADVICE = (
    "The worker's Python cannot import it. Install it there, send it with packages=, or have it travel with each "
    "call by cloudpickle.register_pickle_by_value(module)."
)


def _send(replies: IO[bytes], word: bytes, data: bytes) -> None:
    replies.write(b"%s %d\n" % (word, len(data)))
    replies.write(data)
    replies.flush()


def _take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Whatever a function or its libraries print then goes to the task's standard error."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return calls, replies


def _set_up(loader: Loader) -> int:
    """Returns the most bytes that an answer may have."""
    with open(os.path.join(os.environ["GRID_SCRATCH"], SETUP_FILE), "rb") as file:
        first_paths, last_paths, most_bytes, initial = pickle.load(file)
    sys.path[:] = dict.fromkeys([*first_paths, *sys.path, *last_paths])
    initializer, arguments = loader.load(initial)
    if initializer is not None:
        initializer(*arguments)
    return int(most_bytes)


def _pickled(results: list[Any], most_bytes: int) -> bytes:
    data = dumps(results)
    if len(data) > most_bytes:
        raise ValueError(f"The result has {len(data):,} bytes, and the most is {most_bytes:,}. Write it to a file.")
    return data


def _failure(results: list[Any], error: BaseException, most_bytes: int) -> bytes:
    assert error.__traceback__
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__.tb_next or error.__traceback__))
    try:
        return _pickled([results, dumps(error), text], most_bytes)
    except Exception as worse:
        stand_in = pickle.PicklingError(f"Cannot send back {type(error).__name__}: {worse}")
        return pickle.dumps([[], pickle.dumps(stand_in), text[-100_000:]])


def _answer(loader: Loader, call: bytes, most_bytes: int) -> tuple[bytes, bytes]:
    results: list[Any] = []
    try:
        split = HEAD_BYTES + int.from_bytes(call[:HEAD_BYTES], "big")
        try:
            function, (argument_lists, keywords) = loader.function(call[HEAD_BYTES:split]), loader.load(call[split:])
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"{error}. {_ADVICE}", name=error.name) from None
        for arguments in argument_lists:
            results.append(function(*arguments, **keywords))
        done, results = results, []
        return b"ok", _pickled(done, most_bytes)
    except BaseException as error:
        return b"error", _failure(results, error, most_bytes)


def main() -> None:
    calls, replies = _take_standard_streams()
    loader = Loader(os.environ["GRID_SHARED"])
    try:
        most_bytes = _set_up(loader)
    except BaseException as error:
        traceback.print_exc()
        _send(replies, b"error", f"Its initializer raised {type(error).__name__}: {error}".encode(errors="replace"))
        sys.exit(1)
    _send(replies, b"ready", b"")
    own_pid = os.getpid()
    while header := calls.readline():
        answer = _answer(loader, calls.read(int(header.split()[1])), most_bytes)
        if os.getpid() != own_pid:  # The function forked, and its child returned.
            os._exit(0)
        _send(replies, *answer)
