"""A policy as admins write it and as it is stored, with the limits on it."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt

from gridconsole.classad import Expression, parse
from gridconsole.protocol import MAX_GPUS
from gridconsole.scheduler import policy as scheduling
from gridconsole.ui.inputs import ExpressionText, Line, NodeAttributes, Request, SizeMb

MAX_ENTRIES = 100
MAX_SLOTS = 1024
NODES_WITH_GPUS = "GPUs > 0"
JOBS_WITH_GPUS = "RequestGPUs > 0"


def _or(default: str) -> AfterValidator:
    return AfterValidator(lambda text: text or default)


def _parsed(text: str) -> Expression | None:
    return parse(text) if text else None


EntryName = Annotated[Line, Field(min_length=1)]
Cores = Annotated[StrictInt, Field(ge=0, le=65_536)]


class Slots(Request):
    """Fixed slots that are alike. They are numbered in order, and take the node's GPUs in order."""

    count: Annotated[StrictInt, Field(ge=1, le=MAX_SLOTS)] = 1
    cpus: Annotated[Cores, Field(ge=1)] = 1
    memory_mb: SizeMb | None = Field(None, description="By default, the same share of the node as `cpus` is.")
    gpus: Annotated[StrictInt, Field(ge=0, le=MAX_GPUS)] = 0
    attributes: NodeAttributes = Field(default_factory=dict)


def _not_too_many(slots: list[Slots]) -> list[Slots]:
    if sum(each.count for each in slots) > MAX_SLOTS:
        raise ValueError(f"must be at most {MAX_SLOTS:,} slots for a node")
    return slots


class Group(Request):
    """Overrides for some nodes. A node takes each of `start`, `rank` and `slots` from the first group that gives it."""

    name: EntryName
    nodes: Annotated[ExpressionText, _or("true")] = "true"
    start: ExpressionText = ""
    rank: ExpressionText = ""
    slots: Annotated[list[Slots], Field(max_length=MAX_ENTRIES), AfterValidator(_not_too_many)] = []

    def compiled(self) -> scheduling.Group:
        plans = [
            scheduling.SlotPlan(each.cpus, each.memory_mb, each.gpus, each.attributes)
            for each in self.slots
            for _ in range(each.count)
        ]
        return scheduling.Group(self.name, parse(self.nodes), _parsed(self.start), _parsed(self.rank), tuple(plans))


class Reservation(Request):
    """On `nodes`, keep these cores and memory for each free GPU, for `jobs`."""

    name: EntryName
    nodes: Annotated[ExpressionText, _or(NODES_WITH_GPUS)] = NODES_WITH_GPUS
    jobs: Annotated[ExpressionText, _or(JOBS_WITH_GPUS)] = JOBS_WITH_GPUS
    cpus_per_gpu: Cores
    memory_mb_per_gpu: Annotated[
        SizeMb | None,
        BeforeValidator(lambda size: None if size in (0, "0") else size),
        AfterValidator(lambda size: size or 0),
    ] = 0
    lend: StrictBool = Field(False, description="Other work may use it while it is idle, and is evicted when needed.")

    def compiled(self) -> scheduling.Rule:
        amounts = self.cpus_per_gpu, self.memory_mb_per_gpu or 0
        return scheduling.Rule(self.name, parse(self.nodes), parse(self.jobs), *amounts, self.lend)


Entry = TypeVar("Entry", Group, Reservation)


def _named_once(entries: list[Entry]) -> list[Entry]:
    names = [each.name for each in entries]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two are named {repeated!r}")
    return entries


class PolicyDocument(Request):
    start: Annotated[ExpressionText, _or("true")] = Field("true", description="Which jobs a slot accepts.")
    rank: Annotated[ExpressionText, _or("0")] = Field("0", description="Which jobs a slot prefers; higher is first.")
    groups: Annotated[list[Group], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    reservations: Annotated[list[Reservation], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []

    def compiled(self, bookings: tuple[scheduling.Booking, ...] = ()) -> scheduling.Policy:
        groups = tuple(each.compiled() for each in self.groups)
        rules = tuple(each.compiled() for each in self.reservations)
        return scheduling.Policy(parse(self.start), parse(self.rank), groups, rules, bookings)
