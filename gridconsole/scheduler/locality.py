"""Which nodes have which files in their caches."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from gridconsole.scheduler.model import Node

_MOST_TRIED = 64  # Where more nodes than this have a file, a miss costs the pool little.


class Locality:
    def __init__(self) -> None:
        self._holders: dict[str, dict[Node, None]] = {}
        self._keys: dict[Node, frozenset[str]] = {}

    def node_holds(self, node: Node, reported: frozenset[str]) -> None:
        """It counts as having what its tasks are fetching."""
        keys = reported.union(*(claim.job.cache_keys for claim in node.claims))
        before = self._keys.pop(node, frozenset())
        for key in before - keys:
            del self._holders[key][node]
            if not self._holders[key]:
                del self._holders[key]
        for key in keys - before:
            self._holders.setdefault(key, {})[node] = None
        if keys:
            self._keys[node] = keys

    def will_hold(self, node: Node, keys: Sequence[str]) -> None:
        self._keys[node] = self._keys.get(node, frozenset()).union(keys)
        for key in keys:
            holders = self._holders.setdefault(key, {})
            holders.pop(node, None)
            holders[node] = None  # Last, so that successive tasks go round those that have it.

    def best_for(self, keys: Sequence[str]) -> list[Node]:
        """The keys are of the largest files first, and each outweighs all that follow it."""
        worth = Counter[Node]()
        for position, key in enumerate(keys):
            for node in islice(self._holders.get(key, ()), _MOST_TRIED):
                worth[node] += 1 << (len(keys) - position)
        return [node for node, _ in worth.most_common(_MOST_TRIED)]
