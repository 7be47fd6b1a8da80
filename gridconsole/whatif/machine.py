"""What a replay runs on, and how a job is laid over it."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, StrictInt

from gridconsole.formats.quantities import format_size_mb
from gridconsole.formats.text import counted
from gridconsole.policy.document import PolicyDocument
from gridconsole.protocol import MAX_GPUS, Gpu
from gridconsole.scheduler.model import Load, Node
from gridconsole.ui.inputs import NodeAttributes, Request, SizeMb
from gridconsole.ui.refusals import Refusal

MAX_NODES = 20_000
MAX_CPUS = 10_000_000
MAX_GPUS_IN_A_BAG = 4096
_AMPLE_MB = 2**40  # Stands for memory that is not known, and so is never short.
_SIZES_NAMED = 4

Origin = Literal["pool", "stated", "inferred", "given"]


class NodeGroup(Request):
    """Nodes that are alike."""

    count: Annotated[StrictInt, Field(ge=1, le=MAX_NODES)]
    cpus: Annotated[StrictInt, Field(ge=1, le=65_536)]
    memory_mb: SizeMb | None = Field(None, description="By default, memory is never short.")
    gpus: Annotated[StrictInt, Field(ge=0, le=MAX_GPUS)] = 0
    attributes: NodeAttributes = Field(default_factory=dict)


class Size(NamedTuple):
    """Of one node, or of a job's part of one."""

    cpus: int
    memory_mb: int
    gpus: int

    def split(self, parts: int) -> "Size":
        return Size(*(-(-amount // parts) for amount in self))

    def holds(self, other: "Size") -> bool:
        return self.cpus >= other.cpus and self.memory_mb >= other.memory_mb and self.gpus >= other.gpus


@dataclass(frozen=True, eq=False)
class Hardware:
    """Nodes, or a bag: cores and GPUs that any job may take in any number, which the scheduler sees as one node."""

    nodes: tuple[Node, ...]
    origin: Origin = "given"
    is_bag: bool = False

    def __post_init__(self) -> None:
        _check_count(len(self.nodes))

    @classmethod
    def bag(cls, cpus: int, gpus: int = 0, origin: Origin = "given") -> Self:
        if gpus > MAX_GPUS_IN_A_BAG:
            raise Refusal(f"Without nodes, a replay takes at most {MAX_GPUS_IN_A_BAG:,} GPUs. Give groups of nodes.")
        return cls((_node(1, cpus, None, gpus, {}),), origin, is_bag=True)

    @classmethod
    def of_groups(cls, groups: Sequence[NodeGroup], origin: Origin = "given") -> Self:
        _check_count(sum(group.count for group in groups))
        each_node = enumerate((group for group in groups for _ in range(group.count)), start=1)
        return cls(tuple(_node(at, it.cpus, it.memory_mb, it.gpus, it.attributes) for at, it in each_node), origin)

    @functools.cached_property
    def sizes(self) -> Counter[Size]:
        return Counter(Size(node.cpus, node.memory_mb, len(node.gpus)) for node in self.nodes)

    @functools.cached_property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(len(node.gpus) for node in self.nodes)

    @property
    def knows_memory(self) -> bool:
        return any(size.memory_mb < _AMPLE_MB for size in self.sizes)

    def groups(self) -> list[NodeGroup]:
        """By size alone, most first."""
        return [
            NodeGroup.model_construct(count=count, cpus=cpus, memory_mb=mb if mb < _AMPLE_MB else None, gpus=gpus)
            for (cpus, mb, gpus), count in self.sizes.most_common()
        ]

    def in_words(self) -> str:
        if self.is_bag:
            return size_in_words(self.cpus, None, self.gpus)
        if len(self.sizes) > _SIZES_NAMED:
            return f"{counted(len(self.nodes), 'node')} with {size_in_words(self.cpus, None, self.gpus)} in all"
        parts = (
            f"{counted(it.count, 'node')} of {size_in_words(it.cpus, it.memory_mb, it.gpus)}" for it in self.groups()
        )
        return "; ".join(parts)

    def idle_nodes(self) -> list[Node]:
        """Copies, since the scheduler writes on them."""
        return [replace(node, slots=[], claims={}, load=Load()) for node in self.nodes]

    def applicable(self, policy: PolicyDocument) -> PolicyDocument:
        """A bag has no nodes to choose between, carve up or give whole."""
        policy = policy.model_copy(update={"scavenging": []})  # When owners were at their machines is not on record.
        if not self.is_bag:
            return policy
        queues = [queue.model_copy(update={"nodes": "true", "exclusive": False}) for queue in policy.queues]
        return policy.model_copy(update={"queues": queues, "groups": []})

    def nodes_for(self, job: Size, had_nodes: int, filled_them: bool) -> int:
        """How many it is spread over. `had_nodes` is 0 where the log does not say."""
        if self.is_bag or had_nodes == 1:  # Nothing says that a job on one node could use two.
            return 1
        if had_nodes and self._room_for(job, had_nodes) >= 1:
            has_its_size = any(size.cpus == job.split(had_nodes).cpus for size in self.sizes)
            if self.origin != "given" or has_its_size or not filled_them:
                return had_nodes
        fewest = sorted({count for size in self.sizes if (count := _fewest(job, size))})
        return max(fewest, key=lambda count: self._room_for(job, count), default=had_nodes or 1)

    def _room_for(self, job: Size, nodes: int) -> float:
        """How many times over it would find that many nodes."""
        part = job.split(nodes)
        return sum(count for size, count in self.sizes.items() if size.holds(part)) / nodes


def _fewest(job: Size, node: Size) -> int | None:
    if job.gpus and not node.gpus:
        return None
    return max(math.ceil(wanted / had) for wanted, had in zip(job, node, strict=True) if had)


def _check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise Refusal(f"That is {nodes:,} nodes, and a replay takes at most {MAX_NODES:,}. Give a number of cores.")


def _node(number: int, cpus: int, memory_mb: int | None, gpus: int, attributes: dict[str, str]) -> Node:
    devices = tuple(Gpu(f"GPU-{number}-{at}", "GPU", 0) for at in range(gpus))
    sizes = cpus, memory_mb or _AMPLE_MB, devices
    return Node(number, f"node{number}", *sizes, "Linux", "x86_64", attributes, online=True, accepting=True)


def size_in_words(cpus: int, memory_mb: int | None, gpus: int) -> str:
    parts: Iterable[object] = (
        counted(cpus, "core"),
        memory_mb and format_size_mb(memory_mb),
        gpus and counted(gpus, "GPU"),
    )
    return ", ".join(str(part) for part in parts if part)
