"""This process's standard streams and signals, joined to a command in a task."""

import asyncio
import concurrent.futures
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

from gridconsole.client.streams.visit import READ_BYTES, Channel, Visit
from gridconsole.stream_protocol import IN, OUT, Closed, Data, OpenShell, Resize, Signal, Size

_HANG_UP = b"\r~."  # As in ssh, for when nothing answers.
_READER_LEFT = 141  # As if by SIGPIPE.
_PASSED_ON = ("INT", "QUIT", "USR1", "USR2")


def is_terminal() -> bool:
    return sys.platform != "win32" and os.isatty(IN) and os.isatty(OUT)


def _size() -> Size:
    columns, rows = os.get_terminal_size(OUT)
    return Size(rows, columns)


async def attach(visit: Visit, command: list[str]) -> Closed | None:
    """Until the command ends. None if the user hung up."""
    size = _size() if is_terminal() else None
    term = os.environ.get("TERM", "") if size else ""
    channel = visit.open(lambda call: OpenShell(call, command, size, term))
    hung_up = asyncio.Event()
    with _raw() if size else contextlib.nullcontext(), _signals_passed_on(channel):
        # Threads, since a standard stream may be a file, and is not ours to make non-blocking.
        feeding = asyncio.get_running_loop(), channel, hung_up if size else None
        threading.Thread(target=_feed, args=feeding, daemon=True).start()
        showing, leaving = asyncio.create_task(_show(channel)), asyncio.create_task(hung_up.wait())
        try:
            await asyncio.wait([showing, leaving], return_when="FIRST_COMPLETED")
            return showing.result() if showing.done() else None
        finally:
            showing.cancel()
            leaving.cancel()


@contextlib.contextmanager
def _raw() -> Iterator[None]:
    assert sys.platform != "win32"
    import termios
    import tty

    before = termios.tcgetattr(IN)
    tty.setraw(IN, termios.TCSADRAIN)  # What was typed ahead is kept.
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(IN, termios.TCSANOW, before)


@contextlib.contextmanager
def _signals_passed_on(channel: Channel) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    with contextlib.ExitStack() as undo:
        if sys.platform != "win32":
            handlers = {signal.SIGWINCH: lambda: is_terminal() and channel.send(Resize(channel.call, _size()))}
            for name in _PASSED_ON:
                message = Signal(channel.call, name)  # type: ignore[arg-type]
                handlers[signal.Signals[f"SIG{name}"]] = lambda message=message: channel.send(message)  # type: ignore[misc]
            for number, handler in handlers.items():
                loop.add_signal_handler(number, handler)
                undo.callback(loop.remove_signal_handler, number)
        yield


def _feed(loop: asyncio.AbstractEventLoop, channel: Channel, hung_up: asyncio.Event | None) -> None:
    typed = b"\r"
    with contextlib.suppress(RuntimeError, concurrent.futures.CancelledError):  # The loop has ended.
        while True:
            data = _read()
            typed = typed[-len(_HANG_UP) :] + data.replace(b"\n", b"\r")
            if hung_up and (not data or typed.endswith(_HANG_UP)):
                loop.call_soon_threadsafe(hung_up.set)
                return
            written = concurrent.futures.Future[bool]()
            loop.call_soon_threadsafe(_write_soon, channel, data, written)
            if not (written.result() and data):
                return


def _read() -> bytes:
    try:
        return os.read(IN, READ_BYTES)
    except OSError:
        return b""


def _write_soon(channel: Channel, data: bytes, written: concurrent.futures.Future[bool]) -> None:
    task = asyncio.create_task(channel.write(data))
    task.add_done_callback(lambda _: written.set_result(not task.cancelled() and task.result()))


async def _show(channel: Channel) -> Closed | None:
    while not isinstance(heard := await channel.heard.get(), Closed):
        try:
            # Not in the loop's own pool, which would wait at exit for a reader that has stalled.
            written = concurrent.futures.Future[None]()
            threading.Thread(target=_write_all, args=(heard, written), daemon=True).start()
            await asyncio.wrap_future(written)
        except BrokenPipeError:
            return Closed(channel.call, _READER_LEFT)
        except OSError:
            return None
        channel.took(heard)
    return heard


def _write_all(heard: Data, written: concurrent.futures.Future[None]) -> None:
    data = memoryview(heard.data)
    if written.set_running_or_notify_cancel():
        try:
            while data:
                data = data[os.write(heard.stream, data) :]
            written.set_result(None)
        except OSError as error:
            written.set_exception(error)
