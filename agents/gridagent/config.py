"""How this agent was started, and what stops it."""

from dataclasses import dataclass
from pathlib import Path

EXIT_REFUSED = 3  # The console will not have this node, so a supervisor should not start it again.
CREDENTIAL_FILE = "credential"


class Fatal(Exception):
    """The agent cannot go on, for a reason that an operator has to fix."""


class Refused(Fatal):
    pass


@dataclass(frozen=True)
class Config:
    url: str
    state_dir: Path
    scratch_dir: Path
    name: str
    cpus: int | None
    memory_mb: int | None
    uid_range: tuple[int, int]
    ca_file: str | None
    attributes: dict[str, str]
    simulate_gpus: int | None
    monitor_only: bool
    allow_upgrades: bool
    check_dir: Path | None
    check_every: int
    check_time_limit: int
    cache_dir: Path | None = None
    cache_mb: int | None = None
    leave_after: int | None = None
    allow_scavenging: bool = False
    cgroup: Path | None = None
    containers: str = "auto"


@dataclass(frozen=True)
class BridgeConfig:
    url: str
    state_dir: Path
    name: str
    ca_file: str | None
    allow_control: bool
    poll_every: float
    timeout: float
    history_days: int


Membership = Config | BridgeConfig  # Either can join a console.
