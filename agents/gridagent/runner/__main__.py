"""The fork server: a small process, free of the agent's secrets, that turns into a runner in about a millisecond.

On its standard input it is sent a claim's id, whether that has files to stage, and its listening socket. It ends when
the agent does.
"""

import contextlib
import gc
import os
import pwd
import socket
import sys
import traceback

from gridagent.runner.brood import Runners
from gridagent.runner.entry import load_staging, run_claim


def serve(requests: socket.socket, claims_folder: str) -> None:
    runners = Runners()
    # Paid for once here rather than by every runner: loading the system's account lookup, and collecting garbage.
    with contextlib.suppress(KeyError):
        pwd.getpwuid(2**31 - 1)
    gc.freeze()
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 9, 1)
        if not request:
            return
        claim_id, is_staged = request[:8], request[8]
        if is_staged:
            load_staging()
        with socket.socket(fileno=descriptors[0]) as listener:
            listener.set_inheritable(False)
            if runners.fork() == 0:
                _become_runner(os.path.join(claims_folder, str(int.from_bytes(claim_id))), listener)


def _become_runner(folder: str, listener: socket.socket) -> None:
    try:
        os.setsid()
        # A runner may outlive the agent, and must not hold its terminal or pipes open.
        nothing = os.open(os.devnull, os.O_RDWR)
        log = os.open(os.path.join(folder, "log"), os.O_WRONLY | os.O_CREAT, 0o600)
        for target, source in enumerate((nothing, nothing, log)):
            os.dup2(source, target)
        run_claim(folder, listener)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


serve(socket.socket(fileno=sys.stdin.fileno()), sys.argv[1])
