"""Sets up the bank at one size, and puts it through its trials."""

import contextlib
import itertools
import multiprocessing
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import django

from benchmarks.findings import Finding, report
from benchmarks.scale import million, servers
from benchmarks.scale.stand_ins import Host
from gridconsole.client import Client
from tests.rig import ON_SQLITE, Console, until

FINISHED, STUCK, PER_S, DASHBOARDS = 1_000_000, 100_000, 50, 20


def _keep(database: Path, copy: Path) -> None:
    with contextlib.closing(sqlite3.connect(database)) as source:
        source.execute("VACUUM INTO ?", [str(copy)])


def findings(share: float, history: Path | None) -> Iterator[Finding]:
    console = Console("--no-agent", env=ON_SQLITE)
    if has_history := bool(history and history.exists()):
        console.data.mkdir(mode=0o700)
        shutil.copy(str(history), console.data / "db.sqlite3")
    with console, Host(ctx=multiprocessing.get_context("spawn")) as host:
        os.environ |= {**ON_SQLITE, "GRIDCONSOLE_DATA_DIR": str(console.data)}
        os.environ["DJANGO_SETTINGS_MODULE"] = "gridconsole.settings"
        django.setup()
        from benchmarks.scale import bank, traffic, trials

        size, admin, tokens = bank.Size(share), console.admin, bank.tokens_of_users()
        users = [Client(console.url, token) for token in tokens]
        bank.add_pools(admin)
        crowd = host.Crowd(console.url)
        if not has_history:
            yield from million.in_a_row(console, users[0], size.of(FINISHED))
        for pool, count in size.pools.items():
            crowd.add(pool, count, None if has_history else admin.create_join_token(pool).token)
        if not has_history:
            bank.add_stuck_jobs(users, size.of(STUCK))
            console.child(" control").kill()
            if history:
                _keep(console.data / "db.sqlite3", history)

        bank.add_samples(size)
        servers.lower_the_workers_priority(console)
        crowd.dial()
        long_jobs = [users[1].submit(["sleep", "86400"], pool=pool, task_count=n) for pool, n in size.pools.items()]
        until(lambda: crowd.tally().running == size.nodes, 300)

        sign_ins = [bank.admins_cookies() for _ in range(size.of(DASHBOARDS))]
        with traffic.Traffic(console.url, tokens, bank.pool_by_size(300), sign_ins) as load:
            at_work = trials.Trials(console, size, crowd, load)
            yield from at_work.all(size.of(PER_S), long_jobs[0].id)
        assert "Traceback" not in console.logs, console.logs


def printed(share: float, history: Path | None) -> list[Finding]:
    print(f"At {share:.0%} of the size:", flush=True)
    to_print, to_keep = itertools.tee(findings(share, history))
    report(to_print)
    return list(to_keep)
