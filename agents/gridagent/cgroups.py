"""cgroup v2, where the agent has been given a part of it: each claim gets a group that no task can leave."""

import contextlib
import logging
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Self

import psutil

from gridagent.journal import GRACE_S, Setup
from gridconsole.formats.limits import OUT_OF_MEMORY
from gridconsole.formats.quantities import exact_size_mb

_CONTROLLERS = ("cpu", "memory", "pids")
_OWN_LEAF = "agent"
_RUNNER_MB = 32  # The runner is in the group too.
_PIDS_PER_CORE = 4096
_MOST_PIDS = 2**22  # The kernel refuses more.
_PERIOD_US = 100_000
_USUAL_WEIGHT = 100
_SCAVENGING_WEIGHT = 5  # Not the least, since the agent shares it and has to notice the owner.
_SYSTEMCTL_PATIENCE_S = 5
log = logging.getLogger(__name__)


class Cgroups:
    def __init__(self, folder: Path, spool_id: str, unit: str = "") -> None:
        self._folder = folder
        self._unit = unit
        self._prefix = f"claim-{spool_id}-"
        offered = (folder / "cgroup.controllers").read_text().split()
        if _own_group() == folder:  # A group that has processes of its own cannot divide its resources.
            (folder / _OWN_LEAF).mkdir(exist_ok=True)
            join(str(folder / _OWN_LEAF))
        if offered and _has_own_processes(folder):
            # The kernel would still let it have cpu and pids, and then let no process into any group within it.
            log.warning("The kernel will limit nothing in %s, because other processes are in that cgroup.", folder)
            offered = []
        self._controllers = [each for each in _CONTROLLERS if each in offered and self._enable(each)]

    @classmethod
    def given(cls, named: Path | None, spool_id: str) -> Self | None:
        if named and not (named / "cgroup.controllers").exists():
            raise OSError(f"--cgroup: {named} is not a folder of cgroup v2.")
        if named:
            return cls(named, spool_id)
        if (folder := _delegated_group()) is None:
            return None
        is_top_level_service = folder.suffix == ".service" and _is_root(folder.parent)
        return cls(folder, spool_id, folder.name if is_top_level_service else "")

    def _enable(self, controller: str) -> bool:
        try:
            (self._folder / "cgroup.subtree_control").write_text(f"+{controller}")
        except OSError as error:
            log.warning("The kernel will not limit %s in %s (%s).", controller, self._folder, error.strerror)
            return False
        return True

    @property
    def description(self) -> str:
        return f"cgroup v2 ({', '.join(self._controllers) or 'no controllers'})"

    def make(self, claim_id: int, setup: Setup) -> str:
        group = self._folder / f"{self._prefix}{claim_id}"
        group.mkdir(exist_ok=True)
        group.chmod(0o755)  # Programs such as the JVM size themselves by what they read there.
        self._limit(group, setup)
        self._weigh_unit(setup.is_scavenged)
        return str(group)

    def _weigh_unit(self, is_yielding: bool) -> None:
        """Niceness and weight count only among siblings, so to yield to the owner the whole service has to.

        That weight is systemd's to write: at each reload it puts back the one that it knows.
        """
        if not self._unit or "cpu" not in self._controllers:
            return
        was_yielding = int((self._folder / "cpu.weight").read_text()) == _SCAVENGING_WEIGHT
        if is_yielding == was_yielding:  # So a weight that an administrator chose stays, where nothing is scavenged.
            return
        weight = _SCAVENGING_WEIGHT if is_yielding else _USUAL_WEIGHT
        command = ["systemctl", "set-property", "--runtime", "--no-ask-password", self._unit, f"CPUWeight={weight}"]
        try:
            subprocess.run(command, check=True, timeout=_SYSTEMCTL_PATIENCE_S)
        except (OSError, subprocess.SubprocessError) as error:
            log.warning("Cannot set the CPU weight of %s: %s", self._unit, error)

    def _limit(self, group: Path, setup: Setup) -> None:
        work = setup.work
        settings = {
            "cpu.max": f"{work.cpus * _PERIOD_US} {_PERIOD_US}",
            "cpu.weight": 1 if setup.is_scavenged else _USUAL_WEIGHT,
            "memory.max": (work.memory_mb + _RUNNER_MB) * 1024**2,
            "pids.max": min(work.cpus * _PIDS_PER_CORE, _MOST_PIDS),
        }
        for name, value in settings.items():
            if name.partition(".")[0] in self._controllers and (group / name).exists():
                (group / name).write_text(str(value))

    def take_over(self, adopted: list[Setup]) -> None:
        """From an earlier agent. Its service lifts the limits when it stops, or systemd could not start the next."""
        setups = {setup.cgroup: setup for setup in adopted}
        for group in self._folder.glob(f"{self._prefix}*"):
            if setup := setups.get(str(group)):
                self._limit(group, setup)
            else:
                remove(str(group))


def _is_root(group: Path) -> bool:
    return not (group / "cgroup.type").exists()


def _has_own_processes(group: Path) -> bool:
    """The root may have them and still be divided."""
    return not _is_root(group) and bool((group / "cgroup.procs").read_text())


def _own_group() -> Path | None:
    with contextlib.suppress(OSError, StopIteration):
        mount = next(each.mountpoint for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2")
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        return Path(mount, next(line.removeprefix("0::/") for line in lines if line.startswith("0::/")))
    return None


def _delegated_group() -> Path | None:
    """systemd marks the group of a unit that has Delegate=yes. After an upgrade the agent is in its leaf already."""
    if (group := _own_group()) is None:
        return None
    group = group.parent if group.name == _OWN_LEAF else group
    for mark in ("user.delegate", "trusted.delegate"):
        with contextlib.suppress(OSError):
            if os.getxattr(group, mark) == b"1" and os.access(group, os.W_OK):
                return group
    return None


def join(group: str) -> None:
    Path(group, "cgroup.procs").write_text("0")


def oom_kills(group: str) -> int:
    """Of those that its own limit caused, rather than the whole machine running short."""
    try:
        with open(f"{group}/memory.events") as events:
            counts = dict(line.split() for line in events)
    except OSError:
        return 0
    return int(counts["oom_kill"]) if counts["oom"] != "0" else 0


def oom_reason(limit_mb: int) -> str:
    return f"{OUT_OF_MEMORY} of {exact_size_mb(limit_mb)}; the kernel let it have no more."


def kill(group: str) -> None:
    give_up_at = time.monotonic() + GRACE_S
    with contextlib.suppress(OSError):
        Path(group, "cgroup.kill").write_text("1")  # Since Linux 5.14. Nothing can outrun it by forking.
    with contextlib.suppress(OSError):  # The group may be gone, or go meanwhile.
        while "populated 1" in Path(group, "cgroup.events").read_text() and time.monotonic() < give_up_at:
            for pid in _members(group):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.005)


def _members(group: str) -> list[int]:
    """With those of the groups within it. A process of another pid namespace is listed as 0."""
    pids: list[int] = []
    for folder, _, _ in os.walk(group):
        with contextlib.suppress(OSError):
            pids += filter(None, map(int, Path(folder, "cgroup.procs").read_text().split()))
    return pids


def remove(group: str) -> None:
    kill(group)
    for folder, _, _ in os.walk(group, topdown=False):  # A container's runtime may have made groups within.
        with contextlib.suppress(OSError):
            os.rmdir(folder)
