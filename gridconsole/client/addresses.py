"""A console may have several addresses. `grid` and the agent keep to one until it fails."""

import re


def split_addresses(text: str) -> list[str]:
    return [each.rstrip("/") for each in re.split(r"[,\s]+", text) if each]


class Addresses:
    def __init__(self, urls: list[str]) -> None:
        self.all, self.current = urls, urls[0]

    def turn_from(self, failed: str) -> None:
        """Several callers may report the same failure, which is one turn."""
        if failed == self.current:
            self.current = self.all[(self.all.index(failed) + 1) % len(self.all)]

    def in_turn(self) -> list[str]:
        first = self.all.index(self.current)
        return self.all[first:] + self.all[:first]
