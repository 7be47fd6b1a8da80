"""How this agent was started, and what it keeps in its state folder."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from gridagent.platforms import host
from gridagent.runner.rsh import program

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


def remembered(path: Path, fresh_value: str) -> str:
    """What the file holds, writing `fresh_value` to it first if there is none."""
    if not path.exists():
        write_durably(path, fresh_value)
    return path.read_text("utf-8")


def write_durably(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".new")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


class Spool:
    """The folders that hold claims: journals where only the agent can look, scratch where jobs can."""

    def __init__(self, config: Config) -> None:
        self.claims = config.state_dir / "claims"
        self.claims.mkdir(exist_ok=True)
        self.id = remembered(self.claims / "id", secrets.token_hex(8))
        self.scratch = config.scratch_dir / f"gridagent-{self.id}"
        self.cache = (config.cache_dir or config.scratch_dir) / f"gridcache-{self.id}"
        self.images = (config.cache_dir or config.scratch_dir) / f"gridimages-{self.id}"

    def claim_ids(self) -> list[int]:
        return [int(entry.name) for entry in self.claims.iterdir() if entry.name.isdigit()]

    def prepare_scratch(self) -> None:
        """Done before each claim, since temporary folders get cleaned and anyone may create names in them."""
        host.make_common_folder(self.scratch)

    def remove_scratch(self) -> None:
        """Unless a claim is still using it."""
        if not self.scratch.is_symlink() and os.listdir(self.scratch) == [program.NAME]:
            (self.scratch / program.NAME).unlink()
        self.scratch.rmdir()
