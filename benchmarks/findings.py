"""A measurement beside its target."""

from collections.abc import Iterable
from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_missed(self) -> bool:
        return (self.at_most is not None and self.value > self.at_most) or self.value < (self.at_least or 0)

    def __str__(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        verdict = target and f"{'MISSED' if self.is_missed else 'met'}: {target}"
        return f"{self.what:52} {self.value:9,.2f} {self.unit:8} {verdict}"


def report(findings: Iterable[Finding]) -> int:
    """Prints each as it comes, and gives the exit status: 1 if a target was missed."""
    missed = False
    for finding in findings:
        print(finding, flush=True)
        missed |= finding.is_missed
    return int(missed)
