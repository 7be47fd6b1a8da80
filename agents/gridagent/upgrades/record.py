"""What the state folder remembers of upgrades. Builds before and after this one read it too, so only add to it."""

import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from gridagent.durable import write_durably


class Trial(Struct):
    """A build that has been started, and has yet to show that it stays up."""

    request: int
    build: str
    previous_python: str


class Record(Struct):
    installed: str = ""  # The build that the join line installed, over which the others are laid.
    upgraded: str = ""  # The build to run in its place.
    trial: Trial | None = None
    failed_request: int = 0
    failure: str = ""


class Builds:
    """Each is a virtual environment, named by its digest, that is never changed once it has run."""

    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / "builds"
        self._file = state_dir / "upgrades.json"

    def python_of(self, build: str) -> Path:
        return self.folder / build / "bin/python"

    @property
    def holds_this_agent(self) -> bool:
        return Path(sys.prefix).parent == self.folder

    def read(self) -> Record:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Record)
        except (OSError, msgspec.DecodeError):
            return Record()

    def write(self, record: Record) -> None:
        write_durably(self._file, msgspec.json.encode(record).decode())
