"""`GridExecutor` on real agents. Its functions are defined inside the tests, so that they are sent by value."""

import concurrent.futures
import contextlib
import functools
import itertools
import operator
import os
import re
import signal
import sys
import textwrap
import threading
import time
from collections import Counter
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import pytest

from gridconsole.client import BrokenGrid, Client, GridError, GridExecutor, WorkerLost
from gridconsole.client.executor import crew, futures, mapping
from tests.relay import Relay
from tests.rig import PATIENCE_S, STALL_S, Console, is_alive, until

MIB = 1024**2


@pytest.fixture(scope="module")
def shared_console():
    with Console("--no-agent") as console:
        console.node("four", "--cpus=4")
        yield console


@pytest.fixture
def executor(console, worker_python, workspace, monkeypatch):
    """Its executors are shut down before the workspace is removed, which their calls may be watching."""
    monkeypatch.setattr(crew, "_LEAVE_WITHIN_S", PATIENCE_S)  # Or a job whose workers are slow to go is cancelled.
    with contextlib.ExitStack() as made:

        def make(*arguments, **options):
            grid = GridExecutor(*arguments, **{"python": worker_python, "client": console.admin, **options})
            made.callback(grid.shutdown, cancel_futures=True)
            return grid

        yield make


@pytest.fixture
def gate(workspace):
    """A call of it notes that it has begun, and returns its worker's task once `gate.open()` has been called."""

    def gate(name="call"):
        (workspace / f"{name}-{os.environ['GRID_TASK_INDEX']}.begun").write_text(str(os.getpid()))
        while not (workspace / "open").exists():
            time.sleep(0.01)
        return int(os.environ["GRID_TASK_INDEX"])

    gate.open = (workspace / "open").touch
    gate.pids = lambda: [int(text) for path in workspace.glob("*.begun") if (text := path.read_text())]
    yield gate
    gate.open()


@pytest.fixture
def script(console, workspace, worker_python):
    def start(text):
        path = workspace / "script.py"
        heading = f"from gridconsole.client import GridExecutor\nPYTHON = {worker_python!r}\n"
        path.write_text(heading + textwrap.dedent(text))
        return console.spawn([sys.executable, path])

    return start


def output_of(program):
    assert program.process.wait(PATIENCE_S) == 0, program.output
    return program.output


@pytest.mark.parametrize("kind", ["grid", "standard"])
def test_it_behaves_as_the_standard_librarys_pool(executor, kind, workspace):
    with executor(2) if kind == "grid" else ProcessPoolExecutor(2) as pool:
        assert pool.submit(int, "ff", base=16).result() == 255
        assert list(pool.map(pow, range(500), itertools.repeat(2))) == [each**2 for each in range(500)]
        assert list(pool.map(abs, range(-50, 0), chunksize=7)) == list(range(50, 0, -1))
        assert list(pool.map(abs, [])) == []
        results = pool.map(operator.truediv, [1, 1, 1], [1, 0, 1])
        assert next(results) == 1
        with pytest.raises(ZeroDivisionError):
            next(results)
        assert isinstance(pool.submit(sys.exit, 3).exception(), SystemExit)
        assert isinstance(pool.submit(abs, threading.Lock()).exception(), TypeError)
        assert isinstance(pool.submit(threading.Lock).exception(), TypeError)
        with pytest.raises(TimeoutError):
            list(pool.map(os.system, [f"until [ -e {workspace}/go ]; do sleep 0.05; done"], timeout=0.01))
        (workspace / "go").touch()
        unread = pool.map(abs, range(-3, 0))
        done, _ = concurrent.futures.wait([pool.submit(abs, -1), pool.submit(abs, -2)])
        assert {each.result() for each in done} == {1, 2}
    assert list(unread) == [3, 2, 1]
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_an_exception_has_the_workers_traceback_and_prints_go_to_the_jobs_stderr(console, executor):
    def inner(option):
        print("pricing", option)
        raise KeyError(option)

    with executor(1) as pool:
        error = pool.submit(lambda: inner("put")).exception()
    assert repr(error) == "KeyError('put')" and "in inner" in str(error.__cause__)
    assert console.admin.output(pool.job_id, 0, "stderr") == b"pricing put\n"


def test_an_exception_that_cannot_be_rebuilt_fails_only_its_call(executor):
    class Awkward(Exception):
        def __init__(self, first, second):
            super().__init__(first)

    def fail():
        raise Awkward(1, 2)

    pool = executor(1)
    assert "Awkward: 1" in str(pool.submit(fail).exception().__cause__)
    assert pool.submit(abs, -1).result() == 1


def test_a_scripts_globals_and_classes_work_as_in_a_process_pool(script, workspace):
    (workspace / "beside.py").write_text("def double(x): return 2 * x")
    program = script("""
        import beside
        MODEL, CACHE, RATE = None, {}, 1

        class Quote:
            def __init__(self, price): self.price = price
            def rate(self): return RATE

        class Refused(Exception): pass

        def load(name):
            global MODEL
            MODEL, CACHE["loads"] = name, CACHE.get("loads", 0) + 1

        def price(x): return Quote((MODEL, CACHE["loads"], beside.double(x) * RATE))
        def refuse(): raise Refused

        with GridExecutor(1, initializer=load, initargs=["bs"], python=PYTHON) as pool:
            for RATE in (1, 10, 1):
                quote = pool.submit(price, 2).result()
                print(quote.price, type(quote) is Quote)
            RATE = 7
            print(quote.rate(), type(pool.submit(refuse).exception()) is Refused)
    """)
    assert output_of(program) == "('bs', 1, 4) True\n('bs', 1, 40) True\n('bs', 1, 4) True\n7 True\n"


def test_a_scripts_caches_travel_and_are_kept_and_what_cannot_travel_is_explained(script):
    program = script("""
        import functools, threading
        LOCK = threading.Lock()

        @functools.cache
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

        class Curve:
            @functools.cached_property
            def rate(self): return fib(10)

        def price(): return Curve().rate, fib.cache_info().hits, type(Curve())
        def locked():
            with LOCK: pass

        with GridExecutor(1, python=PYTHON) as pool:
            print(pool.submit(fib, 80).result(), [pool.submit(price).result()[:2] for _ in "ab"], Curve().rate)
            print("initializer" in pool.submit(locked).exception().__notes__[0])
    """)
    assert output_of(program) == "23416728348467685 [(55, 8), (55, 9)] 55\nTrue\n"


def test_a_worker_keeps_many_shared_values(executor):
    pool = executor(1)
    shared = [pool.share([number]) for number in range(30)] * 2
    lengths = list(pool.map(lambda each: each.append(0) or len(each), shared))
    # A call that waits for its value may be overtaken.
    assert [sorted(lengths[number::30]) for number in range(30)] == [[2, 3]] * 30


def test_a_caller_that_was_taken_for_dead_goes_on_in_a_new_job(console, executor, gate):
    with Relay(console.port) as relay:
        pool = executor(1, client=Client(relay.url, console.admin.login.token))
        call, first = pool.submit(lambda table: (gate(), table)[1], pool.share("rates")), pool.job_id
        until(gate.pids)
        with relay.severed(silently=False):
            assert console.admin.wait(first, PATIENCE_S).state == "cancelled"
        gate.open()
        assert call.result(PATIENCE_S) == "rates" and pool.job_id != first
        pool.shutdown()


def test_waiting_calls_can_be_cancelled_and_running_ones_finish(executor, gate):
    pool = executor(1)
    running, cancelled, dropped = (pool.submit(gate, name) for name in ("first", "second", "third"))
    until(gate.pids)
    assert running.running() and not running.cancel() and cancelled.cancel()
    assert concurrent.futures.wait([cancelled], PATIENCE_S).done == {cancelled}
    mapped = pool.map(gate, ["fourth"])
    pool.shutdown(wait=False, cancel_futures=True)
    gate.open()
    pool.shutdown()
    assert running.result(0) == 0 and dropped.cancelled() and len(gate.pids()) == 1
    with pytest.raises(CancelledError):
        next(mapped)


def test_workers_grow_with_the_backlog_leave_when_idle_and_come_back_in_the_same_job(console, executor, gate):
    pool = executor(3, idle_s=STALL_S)
    assert pool.job_id is None
    calls = [pool.submit(gate) for _ in range(10)]
    until(lambda: len(gate.pids()) == 3)
    now = until(lambda: (now := console.admin.workers(pool.job_id)).backlog == 7 and now)
    assert (now.running, now.queued, now.in_progress, [each.node for each in now.workers]) == (3, 0, 3, ["four"] * 3)
    gate.open()
    assert {each.result() for each in calls} == {0, 1, 2}
    assert console.admin.wait(pool.job_id, PATIENCE_S).state == "completed"
    assert console.admin.task(pool.job_id).reason == f"Left after {STALL_S}s without a call."
    assert pool.submit(gate).result() == 3
    pool.shutdown()
    job = console.admin.job(pool.job_id)
    assert job.is_finished and job.counts["completed"] == job.task_count == 4
    attempts = [task.attempts[0] for task in console.admin.tasks(job.id)]
    assert sum(int(re.search(r"Answered (\d+) call", each.note)[1]) for each in attempts) == 11 and all(
        each.cpu_s for each in attempts
    )


def test_workers_that_never_got_room_leave_no_trace(console, executor, gate):
    with executor(9, cpus=2) as pool:
        calls = [pool.submit(gate) for _ in range(9)]
        until(lambda: (counts := console.admin.job(pool.job_id).counts)["running"] == 2 and counts["queued"] == 7)
        gate.open()
        concurrent.futures.wait(calls)
        until(lambda: console.admin.job(pool.job_id).task_count == 2)
    assert console.admin.job(pool.job_id).state == "completed"


def test_a_lost_workers_call_is_rerun_and_one_that_kills_every_worker_is_given_up(executor, gate, workspace):
    def poison():
        with open(workspace / "runs", "a") as runs:
            runs.write("x")
        os.kill(os.getpid(), signal.SIGSEGV)

    pool = executor(1, reruns=2)
    call = pool.submit(gate)
    os.kill(until(gate.pids)[0], signal.SIGKILL)
    until(lambda: len(gate.pids()) == 2)
    gate.open()
    assert call.result() == 1
    list(pool.map(abs, range(2000)))  # So that the next ones are all handed over together.
    before, bad, after = pool.submit(abs, -1), pool.submit(poison), [pool.submit(abs, -2) for _ in range(100)]
    with pytest.raises(WorkerLost, match=r"lost its worker 3 times.* on node four: Ended by signal SIGSEGV"):
        bad.result()
    assert (workspace / "runs").read_text() == "xxx" and before.result() == 1
    assert {each.result() for each in after} == {2}


def test_a_slow_call_holds_up_no_other(executor, gate):
    pool = executor(2)
    list(pool.map(abs, range(5000)))
    slow, quick = pool.submit(gate), [pool.submit(abs, -1) for _ in range(2000)]
    assert not concurrent.futures.wait(quick, PATIENCE_S).not_done and not slow.done()
    gate.open()


def test_a_gpu_worker_beside_stuck_cpu_workers_does_all_the_rest_and_their_stragglers(
    console, executor, own_pool, gate
):
    def price(number):
        if not os.environ["CUDA_VISIBLE_DEVICES"]:
            gate()
        while len(gate.pids()) < 2:
            time.sleep(0.01)
        return number, bool(os.environ["CUDA_VISIBLE_DEVICES"])

    console.node("mixed", "--cpus=3", "--simulate-gpus=1", pool=own_pool)
    with executor(3, pool=own_pool, gpus_optional=True, duplicate_stragglers=True) as pool:
        assert list(pool.map(price, range(500))) == [(number, True) for number in range(500)]
    assert not any(map(is_alive, gate.pids())) and console.admin.job(pool.job_id).state == "completed"


def test_a_large_input_reaches_each_node_once(console, executor, own_pool, unique, workspace):
    def seen(table, *_):
        (workspace / os.environ["GRID_TASK_INDEX"]).touch()
        while len(list(workspace.iterdir())) < 3:
            time.sleep(0.01)
        return len(table)

    table = os.urandom(6 * MIB)
    with Relay(console.port) as relay:
        console.agent(name := unique("far"), "--cpus=3", "--url", relay.url, pool=own_pool)
        until(lambda: any(each.name == name and each.online for each in console.admin.nodes()))
        with executor(3, pool=own_pool, initializer=len, initargs=[b"ready"]) as pool:
            shared = pool.share(table)
            calls = [pool.submit(seen, each) for each in (table, shared) * 10]
            calls += [pool.submit(lambda nested: seen(nested["table"]), {"table": shared})]
            assert {each.result() for each in calls} == {len(table)}
            assert len(table) < relay.carried["down"] < 1.2 * len(table)
            assert set(pool.map(functools.partial(seen, table), range(50))) == {len(table)}
        assert relay.carried["down"] < 2.2 * len(table)  # With the function that holds it.


def test_a_shared_value_can_go_to_the_initializer_and_large_calls_and_results_pass(executor):
    pool = executor(1)
    blocks = [os.urandom(3 * MIB) for _ in range(7)]  # After a few, they are no longer shared in vain.
    assert list(pool.map(lambda block: block[::-1], blocks)) == [block[::-1] for block in blocks]
    assert "the most is 67,108,864" in str(pool.submit(bytes, 65 * MIB).exception())
    other = executor(1, initializer=lambda table: os.environ.update(SIZE=str(len(table))), initargs=[blocks[0]])
    assert other.submit(os.getenv, "SIZE").result() == str(3 * MIB)


def test_map_reads_its_input_and_runs_its_calls_only_so_far_ahead(executor, workspace, monkeypatch):
    def large(number):
        (workspace / str(number)).touch()
        return bytes(MIB)

    monkeypatch.setattr(mapping, "MOST_UNREAD_BYTES", 4 * MIB)
    numbers = itertools.count()
    with executor(1) as pool:
        endless = pool.map(abs, numbers, buffersize=100)
        assert list(itertools.islice(endless, 250)) == list(range(250)) and next(numbers) <= 351
        results = pool.map(large, range(60))
        until(lambda: len(list(workspace.iterdir())) >= 4)
        assert pool.submit(abs, -1).result() == 1  # It was behind them all.
        assert len(list(workspace.iterdir())) < 15
        assert len(next(results)) == MIB
    assert len(list(workspace.iterdir())) == 60 and sum(map(len, results)) == 59 * MIB
    with pytest.raises(RuntimeError, match="after shutdown"):
        list(endless)


def test_submit_waits_while_too_much_is_unanswered(executor, gate, monkeypatch):
    monkeypatch.setattr(futures, "MOST_HELD_BYTES", 250_000)
    pool, calls = executor(1), []
    pool.submit(gate)
    submitting = threading.Thread(target=lambda: calls.extend(pool.submit(len, bytes(100_000)) for _ in range(9)))
    submitting.start()
    until(lambda: gate.pids() and len(calls) >= 3)
    assert len(calls) == 3
    gate.open()
    submitting.join()
    assert [each.result() for each in calls] == [100_000] * 9


def test_a_map_that_nobody_reads_still_runs_and_one_that_is_left_is_cancelled(executor, workspace):
    def note(name):
        with open(workspace / "notes", "a") as notes:
            notes.write(name)

    with executor(1) as pool:
        pool.map(note, (each for each in "a" * 500), buffersize=10)
        next(pool.map(note, "b" * 500, buffersize=10))
    counts = Counter((workspace / "notes").read_text())
    assert counts["a"] == 500 and 1 <= counts["b"] <= 11


def test_a_script_that_just_ends_finishes_its_calls_and_its_job(console, script, workspace):
    done = str(workspace / "done")
    program = script(
        f"pool = GridExecutor(python=PYTHON)\npool.submit(lambda: open({done!r}, 'w').close())\nprint(pool.job_id)"
    )
    assert console.admin.job(int(output_of(program))).state == "completed" and os.path.exists(done)


def test_if_the_caller_dies_its_workers_end(console, script, workspace):
    program = script(f"""
        import os, pathlib, time
        def stay(number): pathlib.Path({str(workspace)!r}, f"{{os.getpid()}}.pid").touch(); time.sleep(600)
        list(GridExecutor(9, cpus=2, python=PYTHON, name="orphan").map(stay, range(9)))
    """)
    pids = until(lambda: len(pids := [int(each.stem) for each in workspace.glob("*.pid")]) == 2 and pids)
    program.stop(signal.SIGKILL)
    job = console.admin.wait(console.admin.jobs(q="orphan").items[0].id, PATIENCE_S)
    assert job.state == "cancelled" and not any(map(is_alive, pids))
    assert any(each.text.endswith("its caller had gone") for each in console.admin.timeline(job.id))


@pytest.mark.parametrize("waiting", ["with pool: call.result()", "call.result()", "pool.shutdown()"])
def test_one_ctrl_c_ends_a_script_and_its_job(console, script, workspace, waiting, unique):
    program = script(f"""
        import pathlib, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pool = GridExecutor(1, python=PYTHON, name={(name := unique("stopped"))!r})
        call = pool.submit(lambda: (pathlib.Path({str(workspace)!r}, "begun").touch(), time.sleep(600)))
        {waiting}
    """)
    until((workspace / "begun").exists)
    program.process.send_signal(signal.SIGINT)
    assert program.process.wait(PATIENCE_S) == -signal.SIGINT
    assert console.admin.wait(console.admin.jobs(q=name).items[0].id, PATIENCE_S).state == "cancelled"


def broken_by(pool):
    calls = [pool.submit(abs, -1) for _ in range(20)]
    (text,) = {str(each.exception(PATIENCE_S)) for each in calls}
    assert isinstance(calls[0].exception(), BrokenGrid)
    with pytest.raises(BrokenProcessPool):
        pool.submit(abs, -1)
    return text


def test_an_interpreter_that_cannot_run_is_one_clear_error(executor):
    text = broken_by(executor(4, python="/no/such/python"))
    assert "on node four. Cannot start '/no/such/python': there is no such file on this node." in text
    assert "GridExecutor(python=...)" in text


def test_another_version_of_python_is_one_clear_error(executor, monkeypatch):
    monkeypatch.setattr("platform.python_implementation", lambda: "PyPy")
    version = "{}.{}".format(*sys.version_info)
    assert f"is CPython {version} there, and the caller is PyPy {version}." in broken_by(executor(4))


def test_an_initializer_that_raises_breaks_the_executor_with_its_traceback(executor):
    def load_model():
        raise OSError("no weights")

    text = broken_by(executor(2, initializer=load_model))
    assert "Its initializer raised OSError: no weights" in text and "in load_model" in text


def test_cancelling_the_job_breaks_the_executor(console, executor, gate):
    pool = executor(1)
    call, mapped = pool.submit(gate), pool.map(gate, "ab")
    until(gate.pids)
    console.admin.cancel(pool.job_id)
    for wait in (call.result, lambda: next(mapped)):
        with pytest.raises(BrokenGrid, match="was cancelled"):
            wait()


def test_mistakes_are_refused_at_once(executor):
    for wrong, kind in (({"max_workers": 0}, ValueError), ({"initializer": 1}, TypeError), ({"gpu": 1}, TypeError)):
        with pytest.raises(kind):
            executor(**wrong)
    with pytest.raises(GridError, match="pool"):
        executor(pool="nowhere").submit(abs, 1)


def test_a_drained_nodes_worker_moves_between_calls(console, executor, own_pool, unique):
    nodes = {unique("first"), unique("second")}
    for name in nodes:
        console.node(name, "--cpus=1", pool=own_pool)
    pool = executor(1, pool=own_pool)
    console.admin.drain(first := pool.submit(os.getenv, "GRID_NODE").result())
    until(lambda: pool.submit(os.getenv, "GRID_NODE").result() != first)
    assert console.admin.task(pool.job_id).state == "completed"


def test_no_call_is_lost_or_repeated_when_web_redis_or_the_agent_is_killed(workspace, worker_python):
    def note(number):
        with open(workspace / "runs", "a") as runs:
            runs.write(f"{number}\n")
        return number

    with Console() as console, GridExecutor(2, python=worker_python, client=console.admin) as pool:
        is_over = threading.Event()
        results = pool.map(note, itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()), buffersize=500)
        seen = []
        for victim in ("launcher web", "redis-server|valkey", "gridagent run", "launcher control"):
            seen += itertools.islice(results, 2000)
            console.child(victim).kill()
        is_over.set()
        seen += results
    assert seen == list(range(len(seen))) == sorted(map(int, Path(workspace / "runs").read_text().split()))
