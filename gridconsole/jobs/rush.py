"""When submissions come thick and fast, advice about them must not crowd out taking them."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator

JOBS, WITHIN_S = 50, 5.0
_SHARE_OF_A_CORE = 0.1
_MOST_SAVED_S = 1.0


class Rush:
    """As one process sees it. Its threads may race, which only makes it a little less exact."""

    def __init__(self) -> None:
        self._submitted_at = deque[float](maxlen=JOBS)
        self._saved_s = _MOST_SAVED_S

    def note_submission(self) -> bool:
        """Whether it is part of a rush."""
        now = time.monotonic()
        if self._submitted_at:
            self._saved_s = min(_MOST_SAVED_S, self._saved_s + _SHARE_OF_A_CORE * (now - self._submitted_at[-1]))
        self._submitted_at.append(now)
        return len(self._submitted_at) == JOBS and now - self._submitted_at[0] < WITHIN_S

    @property
    def has_time(self) -> bool:
        return self._saved_s > 0

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._saved_s -= time.thread_time() - began
