"""An archive that a runner has finished and left in its claim's outbox. Its file name says all there is to say."""

import re
from typing import NamedTuple, Self, cast

from gridconsole.protocol import BundleKind

_NAME = re.compile(r"([0-9]{1,19})\.(outputs|checkpoint)\.([0-9]{1,19})\.([0-9a-f]{64})")


class Bundle(NamedTuple):
    attempt: int
    kind: BundleKind
    serial: int  # Of two of a kind, the higher is the later.
    digest: str

    @property
    def name(self) -> str:
        return ".".join(map(str, self))

    @classmethod
    def named(cls, name: str) -> Self | None:
        found = _NAME.fullmatch(name)
        return cls(int(found[1]), cast(BundleKind, found[2]), int(found[3]), found[4]) if found else None
