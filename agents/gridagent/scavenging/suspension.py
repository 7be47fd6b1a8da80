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
    attempt: int = 0
    past_s: dict[int, float] = {}  # By attempt.

    @classmethod
    def read(cls, folder: Path) -> Self:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((folder / SUSPENSION_FILE).read_bytes(), type=cls)
        return cls(str(folder))

    def seconds_of(self, attempt: int) -> float:
        present_s = max(0.0, time.time() - self.since) if self.reason and attempt == self.attempt else 0.0
        return self.past_s.get(attempt, 0.0) + present_s

    def begin(self, attempt: int, reason: str) -> None:
        self.attempt, self.reason = attempt, reason
        self._save()

    def end(self, eviction: str = "") -> None:
        if self.reason:
            self.past_s[self.attempt] = self.seconds_of(self.attempt)
        self.reason, self.eviction = "", eviction or self.eviction
        self._save()

    def _save(self) -> None:
        self.since = time.time()
        draft = Path(self.folder, f"{SUSPENSION_FILE}.new")
        with contextlib.suppress(OSError):  # A full disk is no reason to keep the owner waiting.
            draft.write_bytes(msgspec.json.encode(self))
            draft.replace(draft.with_name(SUSPENSION_FILE))
