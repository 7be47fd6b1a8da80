"""What a claim has been through for the machine's owner. It is kept on disk, for whichever agent comes next."""

import contextlib
import time
from pathlib import Path
from typing import Self

import msgspec

from gridagent.journal import SUSPENSION_FILE


class Suspension(msgspec.Struct):
    folder: str
    reason: str = ""  # Why it is suspended, while it is.
    eviction: str = ""  # Why it is being evicted, once it is.
    since: float = 0.0  # When it was last suspended, continued or evicted.
    spells: list[tuple[float, float]] = []  # Those that are over. Which task each caught is known only afterwards.

    @classmethod
    def read(cls, folder: Path) -> Self:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((folder / SUSPENSION_FILE).read_bytes(), type=cls)
        return cls(str(folder))

    def seconds_between(self, first: float | None, last: float) -> float:
        spells = [*self.spells, (self.since, last)] if self.reason else self.spells
        return sum(max(0.0, min(end, last) - max(begin, first or last)) for begin, end in spells)

    def begin(self, reason: str) -> None:
        self.reason = reason
        self._save()

    def end(self, eviction: str = "") -> None:
        if self.reason:
            self.spells.append((self.since, time.time()))
        self.reason, self.eviction = "", eviction or self.eviction
        self._save()

    def _save(self) -> None:
        self.since = time.time()
        draft = Path(self.folder, f"{SUSPENSION_FILE}.new")
        with contextlib.suppress(OSError):  # A full disk is no reason to keep the owner waiting.
            draft.write_bytes(msgspec.json.encode(self))
            draft.replace(draft.with_name(SUSPENSION_FILE))
