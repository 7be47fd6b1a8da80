"""Measures a peer's library in a process of its own, which may need another Python, account or network."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

from benchmarks.peers.timing import Plan, Row

_ROOT = Path(__file__).parents[2]
# Work Queue and HyperQueue listen on every interface, and run what anyone sends. With process ids of their own too,
# everything that they start ends when `unshare` does.
_UNSHARE = ("unshare", "--net", "--pid", "--mount-proc", "--kill-child")
_ISOLATED = (*_UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "-")


def measure(module: str, plan: Plan, *arguments: str, python: str, env: Mapping[str, str], is_isolated: bool) -> Row:
    command = [python, "-m", f"benchmarks.peers.{module}", json.dumps(asdict(plan)), *arguments]
    done = subprocess.run(
        [*(_ISOLATED if is_isolated else ()), *command],
        env={**env, "PYTHONPATH": str(_ROOT)},
        cwd=plan.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C then reaches only us, and we kill it. Some of these libraries would ignore it.
        check=True,
    )
    return Row(**json.loads(done.stdout))


def answer(measurement: Callable[..., Row]) -> None:
    """The other end of `measure`."""
    with open(os.dup(1), "w") as caller:
        os.dup2(2, 1)  # What a library prints is no part of the answer.
        json.dump(asdict(measurement(Plan(**json.loads(sys.argv[1])), *sys.argv[2:])), caller)


def require_loopback_only() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This needs a network with loopback only. Run it through `python -m benchmarks.peers`.")
