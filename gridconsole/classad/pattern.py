"""Regular expressions whose compiling and matching are paid for in steps."""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from gridconsole.classad.limits import STEPS_PER_SECOND, LimitExceeded
from gridconsole.classad.pcre import Translation, translate
from gridconsole.classad.scope import Evaluation
from gridconsole.classad.values import encoded

Found = TypeVar("Found")

# Nothing here may read a clock, so a match is charged the whole of its timeout, and retried with the next if that was
# too short. The timeouts count processor time, and the retries absorb a stray interrupt or another thread's work.
_TIMEOUTS_S = (20e-6, 200e-6, 1.5e-3, 6e-3)
_STEPS_PER_PATTERN = 150
_STEPS_PER_PATTERN_BYTE = 20
_STEPS_PER_MATCH = 8


class InvalidPattern(Exception):
    pass


class Pattern:
    def __init__(self, evaluation: Evaluation, text: str, options: str = "") -> None:
        self._evaluation = evaluation
        key = (text, "".join([flag for flag in "imsx" if flag in options.lower()]) if options else "")
        # Charged even when cached, or the answer would depend on what was evaluated before.
        is_new = key not in evaluation.patterns_paid_for
        if is_new:
            evaluation.patterns_paid_for.add(key)
            evaluation.spend(_STEPS_PER_PATTERN + _STEPS_PER_PATTERN_BYTE * len(encoded(text)))
        translation = _translated(*key)
        if translation is None:
            raise InvalidPattern
        if is_new:
            evaluation.spend(2 * translation.unrolled_size)
        self._translation = translation
        self._compiled = _compiled(translation.source, key[1])
        if self._compiled is None:
            raise InvalidPattern

    def occurs_in(self, text: str) -> bool:
        subject, search = encoded(text), self._compiled.search
        return self._in_time(subject, lambda timeout: search(subject, concurrent=False, timeout=timeout)) is not None

    def matches(self, subject: bytes, only_first: bool) -> list[Any]:
        def find(timeout: float) -> list[Any]:
            found = self._compiled.finditer(subject, concurrent=False, timeout=timeout)
            return list(islice(found, 1 if only_first else self._evaluation.steps_left // _STEPS_PER_MATCH + 1))

        matches = self._in_time(subject, find)
        self._evaluation.spend(len(matches) * _STEPS_PER_MATCH)
        return matches

    def _in_time(self, subject: bytes, attempt: Callable[[float], Found]) -> Found:
        # `regex` checks its timeout every 256 operations, and one repeat can cross the whole subject.
        crossing = len(subject) * (2 + self._translation.widest_set)
        overrun = crossing if self._translation.repeats else crossing // 32
        for timeout in _TIMEOUTS_S:
            self._evaluation.spend(int(timeout * STEPS_PER_SECOND) + overrun)
            try:
                return attempt(timeout)
            except TimeoutError:
                continue
        raise LimitExceeded


@lru_cache(maxsize=256)
def _translated(text: str, flags: str) -> Translation | None:
    try:
        return translate(encoded(text), extended="x" in flags)
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _compiled(source: bytes, flags: str) -> Any:
    import regex  # Most agents never match a pattern, and need not hold the package in memory.

    bits = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": 0}
    try:
        return regex.compile(source, regex.VERSION0 | sum(bits[flag] for flag in flags))
    except (regex.error, ValueError, OverflowError):
        return None
