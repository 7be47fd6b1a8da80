"""A runner on Windows. It waits on its standard input for a claim's folder and listening socket."""

import contextlib
import msvcrt
import os
import signal
import socket
import sys
from pathlib import Path

import msgspec
import win32api
import win32console

from gridagent import journal
from gridagent.journal import Ready, Setup
from gridagent.platforms.windows import access, accounts, control
from gridagent.platforms.windows.jobs import Job
from gridagent.platforms.windows.launching import WindowsLauncher
from gridagent.runner.identity import CannotStart, Identity
from gridagent.runner.loop import Runner
from gridagent.runner.staging.runner import StagedRunner

_UTF_8 = 65001
_UNIX_DIALECTS = {"slurm": "Slurm", "pbs": "PBS"}


def main() -> None:
    if not (order := sys.stdin.buffer.read()):
        return
    name, shared = msgspec.msgpack.decode(order, type=tuple[str, bytes])
    folder, listener = Path(name), socket.fromshare(shared)
    listener.set_inheritable(False)
    sys.stderr = (folder / "log").open("w", buffering=1)
    control.expect(control.Address.read(folder / journal.SOCKET_FILE).secret)
    setup = journal.SETUPS.decode((folder / journal.SETUP_FILE).read_bytes())
    log = os.open(folder / journal.JOURNAL_FILE, os.O_WRONLY | os.O_APPEND | os.O_BINARY)
    _prepare_console()
    WindowsLauncher.claim_job = Job.create(os.getpid())
    with contextlib.ExitStack() as held:
        try:
            runner = _take_on_account(setup, folder.parent.parent, log, listener, held)
        except CannotStart as refusal:
            runner = Runner(setup, refusal, log, listener)
        runner.run()


def _prepare_console() -> None:
    """Tasks share it. They are to hear what the runner sends there, and to read and write UTF-8."""
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, signal.SIG_IGN)
    win32api.SetConsoleCtrlHandler(None, False)  # type: ignore[arg-type]
    win32console.SetConsoleCP(_UTF_8)
    win32console.SetConsoleOutputCP(_UTF_8)
    for descriptor in range(3):
        os.set_handle_inheritable(msvcrt.get_osfhandle(descriptor), False)


def _take_on_account(
    setup: Setup, state_dir: Path, log: int, listener: socket.socket, held: contextlib.ExitStack
) -> Runner:
    if scheduler := _UNIX_DIALECTS.get(setup.work.staging.dialect if setup.work.staging else ""):
        raise CannotStart(f"A script for {scheduler} needs a Unix shell, and this node runs Windows.")
    try:
        account = accounts.choose(state_dir)
        identity = Identity(account.name, 0, 0)
        access.make_folder(Path(setup.scratch), access.throughout(account.sid, access.CHANGE))
        WindowsLauncher.account_variables = held.enter_context(account.profile())
        os.write(log, journal.frame(Ready(os.getpid(), identity.uid, identity.name)))
        held.enter_context(account.impersonated())
        held.callback(WindowsLauncher.drives.close)
        launcher = WindowsLauncher(setup, identity)
        if setup.work.staging:
            return StagedRunner.prepare(setup, identity, log, listener)(launcher)
        return Runner(setup, launcher, log, listener)
    except OSError as error:
        raise CannotStart(f"Cannot prepare {setup.scratch}: {error.strerror or error}.") from None


if __name__ == "__main__":
    main()
