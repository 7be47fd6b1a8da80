"""A runner's first steps: open what the agent shares with it, and take on the job's account."""

import os
import socket
from collections.abc import Callable

from gridagent import cgroups, journal
from gridagent.journal import Ready, Setup
from gridagent.platforms import platform
from gridagent.runner import containers
from gridagent.runner.identity import CannotStart, Identity, identity_for
from gridagent.runner.launch import Launcher
from gridagent.runner.loop import Runner


def load_staging() -> Callable[[Setup, Identity, int, socket.socket], Callable[[Launcher], Runner]]:
    """A node whose jobs have no files never pays for tarfile and hashlib."""
    from gridagent.runner.callers.runner import ServingRunner
    from gridagent.runner.staging.runner import StagedRunner

    def prepare(setup: Setup, identity: Identity, log: int, listener: socket.socket) -> Callable[[Launcher], Runner]:
        staging = setup.work.staging
        serves = staging and (staging.workers or staging.terminal) and not setup.work.is_for_member
        return (ServingRunner if serves else StagedRunner).prepare(setup, identity, log, listener)

    return prepare


def run_claim(folder: str, listener: socket.socket) -> None:
    with open(os.path.join(folder, journal.SETUP_FILE), "rb") as file:
        setup = journal.SETUPS.decode(file.read())
    log = os.open(os.path.join(folder, journal.JOURNAL_FILE), os.O_WRONLY | os.O_APPEND)
    os.chdir("/")
    os.umask(0o022 if setup.work.umask is None else setup.work.umask)
    platform.adopt_orphans()
    if setup.is_scavenged:
        platform.give_way(os.getpid())
    platform.confine(os.getpid(), set(setup.cores))
    try:
        runner = _take_on_account(setup, log, listener)
    except CannotStart as refusal:
        runner = Runner(setup, refusal, log, listener)
    runner.run()


def _join(cgroup: str) -> None:
    try:
        cgroups.join(cgroup)
    except OSError as error:
        raise CannotStart(f"Cannot enter the cgroup {cgroup}: {error.strerror}.") from None


def _take_on_account(setup: Setup, log: int, listener: socket.socket) -> Runner:
    identity = identity_for(setup.work.account, setup.uid_range)
    if setup.cgroup:
        _join(setup.cgroup)
    try:
        if setup.container:
            containers.prepare_store(setup.container, identity)
        staged_runner = load_staging()(setup, identity, log, listener) if setup.work.staging else None
        os.mkdir(setup.scratch, 0o700)
        os.chown(setup.scratch, identity.uid, identity.gid)
        identity.assume()
        os.write(log, journal.frame(Ready(os.getpid(), identity.uid, identity.name)))
        launcher = Launcher(setup, identity)
        return staged_runner(launcher) if staged_runner else Runner(setup, launcher, log, listener)
    except OSError as error:
        raise CannotStart(f"Cannot prepare {setup.scratch} for uid {identity.uid}: {error.strerror}.") from None
