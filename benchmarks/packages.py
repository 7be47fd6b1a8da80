"""Counts what a package costs the network, on a real console and agents: `.venv/bin/python -m benchmarks.packages`.

Each agent reaches the console through a relay of its own, which counts every byte that it is sent, orders included.
It exits 1 if a node is sent much more than one copy of each version.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.findings import Finding, report
from gridconsole.client import Client
from tests.relay import Relay
from tests.rig import Console, until

NODES = 4
SLOTS = 4
TASKS = 1000
PACKAGE_MB = 50
ONE_COPY_MB = 1.02 * PACKAGE_MB
NO_COPY_MB = 1
# It fails unless the whole of the right version is there.
PROGRAM = '#!/bin/sh\n[ "$1" = {version} ] && [ "$(wc -c < "$GRID_PACKAGE_SOLVER/data")" -eq {size} ]\n'


class Trial:
    def __init__(self, client: Client, folder: Path, relays: dict[str, Relay]) -> None:
        self._client, self._folder, self._relays = client, folder, relays
        self._counted = dict.fromkeys(relays, 0)

    def findings(self) -> Iterator[Finding]:
        yield Finding(f"Publishing {PACKAGE_MB} MB", self._publish("1"), "s")
        yield Finding(f"{TASKS:,} tasks on {NODES} empty nodes of {SLOTS} slots", self._run("1"), "s")
        for name, size in self._sent_mb().items():
            yield Finding(f"  sent to {name}", size, "MB", at_most=ONE_COPY_MB)
        yield Finding("The same again", self._run("1"), "s")
        yield Finding("  the most sent to a node", max(self._sent_mb().values()), "MB", at_most=NO_COPY_MB)
        self._publish("2")
        yield Finding("A new version, until every node reports having it", self._spread(), "s")
        yield Finding("  the most sent to a node", max(self._sent_mb().values()), "MB", at_most=ONE_COPY_MB)
        yield Finding(f"{TASKS:,} tasks with the new version", self._run("2"), "s")
        yield Finding("  the most sent to a node", max(self._sent_mb().values()), "MB", at_most=NO_COPY_MB)

    def _publish(self, version: str) -> float:
        (self._folder / "data").write_bytes(os.urandom(size := PACKAGE_MB * 10**6))
        (self._folder / "solve").write_text(PROGRAM.format(version=version, size=size))
        (self._folder / "solve").chmod(0o755)
        began = time.monotonic()
        self._client.publish("solver", self._folder, version)
        return time.monotonic() - began

    def _run(self, version: str) -> float:
        began = time.time()
        job = self._client.wait(self._client.submit(["solve", version], task_count=TASKS, packages=["solver"]).id)
        assert job.counts["completed"] == TASKS and job.finished_at, job.counts
        return job.finished_at.timestamp() - began

    def _spread(self) -> float:
        began = time.monotonic()
        until(lambda: (newest := self._client.package("solver").newest) and newest.nodes == NODES)
        return time.monotonic() - began

    def _sent_mb(self) -> dict[str, float]:
        """Since this was last asked."""
        before, self._counted = self._counted, {name: relay.carried["down"] for name, relay in self._relays.items()}
        return {name: (size - before[name]) / 1e6 for name, size in self._counted.items()}


def main() -> int:
    with ExitStack() as stack:
        console = stack.enter_context(Console("--no-agent"))
        relays = {f"node{number}": stack.enter_context(Relay(console.port)) for number in range(1, NODES + 1)}
        for name, relay in relays.items():
            console.node(name, f"--cpus={SLOTS}", f"--url={relay.url}")
        (folder := console.folder / "solver").mkdir()
        return report(Trial(console.admin, folder, relays).findings())


if __name__ == "__main__":
    sys.exit(main())
