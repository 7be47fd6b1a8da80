"""Which nodes suit each waiting shape, kept current one node at a time."""

from collections.abc import Container
from dataclasses import dataclass, field

from gridconsole.scheduler.model import Node, Shape


@dataclass(slots=True)
class Match:
    suited: set[Node] = field(default_factory=set)
    # Ordered by least recent change, so that successive starts go round the nodes.
    with_room: dict[Node, None] = field(default_factory=dict)

    def review(self, shape: Shape, node: Node) -> None:
        self.with_room.pop(node, None)
        if node.accepting and node.admits(shape) and node.is_big_enough(shape):
            self.suited.add(node)
            if node.has_room(shape):
                self.with_room[node] = None
        else:
            self.suited.discard(node)


class Matches:
    def __init__(self) -> None:
        self._nodes: dict[int, Node] = {}
        self._by_shape: dict[Shape, Match] = {}

    def __getitem__(self, shape: Shape) -> Match:
        if shape not in self._by_shape:
            match = self._by_shape[shape] = Match()
            for node in self._nodes.values():
                match.review(shape, node)
        return self._by_shape[shape]

    def review(self, node: Node) -> None:
        self._nodes[node.id] = node
        for shape, match in self._by_shape.items():
            match.review(shape, node)

    def keep_only(self, shapes: Container[Shape]) -> None:
        self._by_shape = {shape: match for shape, match in self._by_shape.items() if shape in shapes}
