"""How many calls a worker is handed at once: enough to cover a round trip, and no more than it will soon have done."""

import math
from dataclasses import dataclass

from gridconsole.stream_protocol import Answers

MOST_BYTES = 4 * 1024**2  # On their way to one worker, and likewise back.
_HELD_S = 0.04
_MOST_HELD = 4096
_QUICKEST_S = 1e-5
_SMOOTHING = 0.3
_FIRST_STEP = 8


@dataclass(slots=True)
class Pace:
    typical_s: float | None = None
    answer_bytes: float = 0.0
    round_trip_s: float = 0.0
    answered: int = 0

    def learn(self, news: Answers) -> None:
        count = len(news.answers)
        took_s, size = max(_QUICKEST_S, news.busy_s / count), sum(len(each.data) for each in news.answers) / count
        self.typical_s = took_s if self.typical_s is None else self.typical_s + _SMOOTHING * (took_s - self.typical_s)
        self.answer_bytes = max(size, (1 - _SMOOTHING) * self.answer_bytes)
        self.answered += count

    @property
    def calls_per_s(self) -> float:
        return 1 / self.typical_s if self.typical_s else 0.0

    @property
    def window(self) -> int:
        by_time = 1 + int((_HELD_S + 2 * self.round_trip_s) * self.calls_per_s)
        by_size = 1 + int(MOST_BYTES / (1 + self.answer_bytes))
        return min(by_time, by_size, 1 + _FIRST_STEP * self.answered, _MOST_HELD)

    @property
    def slowness(self) -> float:
        """Coarse, so that noise does not spread light work over workers that could be leaving."""
        return math.inf if self.typical_s is None else round(math.log(max(self.typical_s, 1e-3), 4))
