"""A `concurrent.futures.Executor` whose workers are the tasks of a job."""

import concurrent.futures.thread  # noqa: F401  Its exit hook must be older than ours, so that it runs later.
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, Unpack

from gridconsole.client.api import Client
from gridconsole.client.environment import carried
from gridconsole.client.errors import GridError
from gridconsole.client.executor import program
from gridconsole.client.executor.crew import Crew
from gridconsole.client.executor.errors import BrokenGrid
from gridconsole.client.executor.futures import Futures
from gridconsole.client.executor.mapping import USUAL_AHEAD, Mapping
from gridconsole.client.executor.packing import pack
from gridconsole.client.records import JobOptions
from gridconsole.stream_protocol import MAX_WORKERS

P = ParamSpec("P")
T = TypeVar("T")
_OURS_TO_SET = ("script", "task_count", "max_running", "workers", "terminal", "tethered")


class _Run:
    """All that outlives a `GridExecutor` which is dropped with calls under way."""

    def __init__(self, crew: Crew) -> None:
        self.crew, self.futures = crew, Futures(crew)
        self.mappings = weakref.WeakKeyDictionary[Mapping, bool]()  # With whether its inputs have a known end.
        self.lock = threading.RLock()
        self.is_shut = False
        self._pid = os.getpid()
        self._has_ended = threading.Event()

    def admit(self) -> None:
        if self.crew.broken:
            raise BrokenGrid(self.crew.broken)
        if self.is_shut:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if os.getpid() != self._pid:
            raise RuntimeError("A GridExecutor cannot be used after a fork. Make one in this process.")

    def shut(self, *, wait: bool, cancel: bool = False) -> None:
        if os.getpid() != self._pid:
            return
        with self.lock:
            was_shut, self.is_shut, mappings = self.is_shut, True, dict(self.mappings)
        if cancel:
            self.futures.cancel_all()
            for mapping in mappings:
                mapping.cancel()
        wait = wait and not self.futures.is_own_thread
        try:
            if not was_shut:
                if wait:
                    self._feed(mappings)
                threading.Thread(target=self._end, args=[mappings], name="GridExecutor shutdown", daemon=True).start()
            if wait:
                self._has_ended.wait()
        except BaseException:  # Ctrl-C, most likely.
            self.interrupt()
            raise

    def interrupt(self) -> None:
        """Ctrl-C reaches a local pool's workers by itself. Ours have to be told."""
        if os.getpid() == self._pid:
            self.is_shut = True
            self._forget()
            self.crew.interrupt()

    def _feed(self, mappings: dict[Mapping, bool]) -> None:
        """A stream that someone has begun to read and then left may well be endless."""
        for mapping, has_end in mappings.items():
            mapping.run_to_end(with_rest=has_end or not mapping.is_being_read)

    def _forget(self) -> None:
        _RUNS.discard(self)
        self._has_ended.set()

    def _end(self, mappings: dict[Mapping, bool]) -> None:
        try:
            self._feed(mappings)
            self.crew.finish()
            self.futures.close()
        finally:
            self._forget()


_RUNS: set[_Run] = set()


def _finish_all() -> None:
    for run in list(_RUNS):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            run.interrupt()
        else:
            run.shut(wait=True)


# As the standard library's executors do. By the time of `atexit`, no thread can be started.
threading._register_atexit(_finish_all)  # type: ignore[attr-defined]


class GridExecutor(Executor):
    """Runs Python functions on warm workers, which are the tasks of an ordinary job. See docs/workers.md.

    There are as many as the backlog needs, up to `max_workers`, and each leaves after `idle_s` without a call.
    `options` are those of `Client.submit`, for each worker: `cpus`, `gpus`, `memory_mb`, `pool` and so on. As with
    `grid submit`, workers get this process's folder and environment, unless given `cwd` or `env`.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        python: str | os.PathLike[str] | None = None,
        idle_s: int | str = 60,
        reruns: int = 3,
        duplicate_stragglers: bool = False,
        client: Client | None = None,
        **options: Unpack[JobOptions],
    ) -> None:
        most = (os.cpu_count() or 1) if max_workers is None else max_workers
        if not 0 < most <= MAX_WORKERS:
            raise ValueError(f"max_workers must be greater than 0, and at most {MAX_WORKERS}")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        if reruns < 0:
            raise ValueError("reruns must not be negative")
        if unknown := [name for name in options if name in _OURS_TO_SET or name not in JobOptions.__annotations__]:
            raise TypeError(f"GridExecutor() got an unexpected keyword argument {unknown[0]!r}")
        usual = {
            "name": "workers",
            "env": carried(os.environ, ()),
            "cwd": os.getcwd(),
            "cwd_fallback": "cwd" not in options,
        }
        asked = {**usual, **options, "workers": {"idle_s": idle_s}, "max_running": most, "tethered": True}
        describe = functools.partial(
            _describe, os.fspath(python or sys.executable), initializer, tuple(initargs), asked
        )
        self._max_workers = most  # Dask and others read it.
        self._run = _Run(Crew(client, describe, reruns, duplicate_stragglers))
        _RUNS.add(self._run)
        weakref.finalize(self, self._run.shut, wait=False).atexit = False

    @property
    def job_id(self) -> int | None:
        """None until the first call, which submits the job."""
        return self._run.crew.job_id

    def share(self, value: T) -> T:
        """Uploads a value once, and returns a stand-in to pass to calls, anywhere among their arguments.

        Each node fetches it once, and each worker unpickles it once, so calls should not change it.
        """
        self._run.admit()
        return self._run.crew.packer.share(value)  # type: ignore[return-value]

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """It waits for room while the calls that have no answer yet come to 256 MiB."""
        run, crew = self._run, self._run.crew
        run.admit()
        crew.start()
        run.futures.wait_for_room()
        try:
            call = crew.make_call(run.futures, crew.packer.head(fn), crew.packer.rest([args], kwargs))
        except (GridError, BrokenGrid):
            raise
        except Exception as error:
            (failed := Future[T]()).set_exception(error)
            return failed
        with run.lock:
            run.admit()
            return run.futures.add(call)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """It reads the iterables no more than `buffersize` chunks ahead of the results that have been taken."""
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be >= 1.")
        give_up_at, run = None if timeout is None else time.monotonic() + timeout, self._run
        run.admit()
        head, arguments = run.crew.packer.head(fn, will_recur=True), zip(*iterables, strict=False)
        run.crew.start()
        mapping = Mapping(run.crew, head, arguments, chunksize, buffersize or USUAL_AHEAD)
        with run.lock:
            run.admit()
            run.mappings[mapping] = any(isinstance(each, Sized) for each in iterables)
        mapping.top_up()
        results = mapping.results(give_up_at)
        weakref.finalize(results, mapping.drop_results).atexit = False
        return results

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._run.shut(wait=wait, cancel=cancel_futures)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._run.interrupt()
        else:
            self.shutdown()


def _describe(python: str, initializer: Any, initargs: Any, asked: dict[str, Any], client: Client) -> dict[str, Any]:
    return program.job_fields(client, python, pack((initializer, initargs)), asked)
