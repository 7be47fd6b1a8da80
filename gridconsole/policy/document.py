"""A policy as admins write it and as it is stored, with the limits on it."""

from collections.abc import Hashable
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gridconsole.classad import Expression, parse
from gridconsole.formats.limits import capped
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.policy.scavenging import ScavengingRule
from gridconsole.protocol import MAX_GPUS
from gridconsole.scheduler import policy as scheduling
from gridconsole.ui.inputs import DurationS, ExpressionText, Line, Name, NodeAttributes, Request, SizeMb

MAX_ENTRIES = 100
MAX_SLOTS = 1024
MAX_RATE = 1_000_000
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
    owner: Line = Field("", description="A project that has first claim. Others' jobs run only until it wants them.")

    def compiled(self) -> scheduling.Group:
        plans = [
            scheduling.SlotPlan(each.cpus, each.memory_mb, each.gpus, each.attributes)
            for each in self.slots
            for _ in range(each.count)
        ]
        overrides = _parsed(self.start), _parsed(self.rank), tuple(plans), self.owner
        return scheduling.Group(self.name, parse(self.nodes), *overrides)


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


def _rate(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= MAX_RATE:
        raise ValueError(f"must be a number from 0 to {MAX_RATE:,}, such as 1.5")
    return value


Count = Annotated[StrictInt, Field(ge=1, le=100_000_000)]
Rate = Annotated[float, Field(ge=0, le=MAX_RATE), BeforeValidator(_rate)]
Names = Annotated[list[Name], Field(max_length=1000)]


class Queue(Request):
    """Limits that are left out do not apply. Those on cores count `nodes` times `cpus`."""

    name: Name
    nodes: Annotated[ExpressionText, _or("true")] = "true"
    users: Names = Field([], description="With `projects`, who may use it. If both are empty, everyone may.")
    projects: Names = []
    max_time_s: DurationS | None = None
    default_time_s: DurationS | None = Field(None, description="By default, the longest.")
    min_cpus: Count | None = None
    max_cpus: Count | None = None
    max_running_per_user: Count | None = Field(None, description="Tasks.")
    max_queued_per_user: Count | None = Field(None, description="Tasks that are waiting or held.")
    exclusive: StrictBool = Field(False, description="Each task takes its nodes whole.")
    priority: Annotated[StrictInt, Field(ge=-1000, le=1000)] = Field(0, description="Higher goes first.")
    open: StrictBool = Field(True, description="A closed queue takes no new jobs, and runs those that it has.")
    units_per_core_hour: Rate = scheduling.NO_QUEUE.units_per_core_hour
    units_per_gpu_hour: Rate = scheduling.NO_QUEUE.units_per_gpu_hour

    @field_validator("default_time_s")
    @classmethod
    def _within_longest(cls, seconds: int | None, info: ValidationInfo) -> int | None:
        if seconds and (longest := info.data.get("max_time_s")) and seconds > longest:
            raise ValueError(f"must be at most the longest time, {exact_duration_s(longest)}")
        return seconds

    @field_validator("max_cpus")
    @classmethod
    def _from_least(cls, most: int | None, info: ValidationInfo) -> int | None:
        if most and (least := info.data.get("min_cpus")) and most < least:
            raise ValueError(f"must be at least the least cores, {least:,}")
        return most

    def compiled(self) -> scheduling.Queue:
        running = self.exclusive, self.priority, self.max_running_per_user
        return scheduling.Queue(
            self.name, parse(self.nodes), *running, self.units_per_core_hour, self.units_per_gpu_hour
        )


class Cap(Request):
    """The most that each user, or each project, may have in use at once."""

    per: Literal["user", "project"] = "user"
    name: Line = Field("", description="One user or project, for whom it replaces the cap that has no name.")
    cpus: Annotated[StrictInt, Field(ge=0, le=100_000_000)] | None = None
    memory_mb: SizeMb | None = None
    gpus: Annotated[StrictInt, Field(ge=0, le=100_000_000)] | None = None
    evictable_beyond: StrictBool = Field(False, description="More may run on idle nodes, until others want them.")

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if self.cpus is None and self.memory_mb is None and self.gpus is None:
            raise ValueError("must limit cores, memory or GPUs")
        return self

    def compiled(self) -> scheduling.Cap:
        return scheduling.Cap(self.per, self.name, self.cpus, self.memory_mb, self.gpus, self.evictable_beyond)


class Resource(Request):
    """Something that the pool has only so many of, such as a licence."""

    name: Name
    count: Annotated[StrictInt, Field(ge=0, le=100_000_000)]


class Share(Request):
    """A project's weight in fair share. One that is not listed has 1, as does a user working outside any."""

    name: EntryName
    share: Annotated[StrictInt, Field(ge=1, le=1_000_000)]


Entry = TypeVar("Entry", bound=Group | Reservation | ScavengingRule | Queue | Cap | Resource | Share)


def identity(entry: Entry) -> Hashable:
    """What tells it from the others in its list. Names that jobs give, or that are people's, do not mind case."""
    if isinstance(entry, Group | Reservation | ScavengingRule):
        return entry.name
    return (entry.per, entry.name.lower()) if isinstance(entry, Cap) else entry.name.lower()


def _named_once(entries: list[Entry]) -> list[Entry]:
    seen: dict[Hashable, Entry] = {}
    for entry in entries:
        if (first := seen.get(identity(entry))) is None:
            seen[identity(entry)] = entry
        elif isinstance(entry, Cap):
            raise ValueError(f"two are on {capped(entry.per, entry.name)}; put the limits in one")
        else:
            aside = "" if first.name == entry.name else ", and letter case does not tell names apart"
            raise ValueError(f"two are named {entry.name!r}{aside}")
    return entries


class PolicyDocument(Request):
    start: Annotated[ExpressionText, _or("true")] = Field("true", description="Which jobs a slot accepts.")
    rank: Annotated[ExpressionText, _or("0")] = Field("0", description="Which jobs a slot prefers; higher is first.")
    groups: Annotated[list[Group], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    reservations: Annotated[list[Reservation], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    scavenging: Annotated[list[ScavengingRule], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    queues: Annotated[list[Queue], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    caps: Annotated[list[Cap], Field(max_length=1000), AfterValidator(_named_once)] = []
    resources: Annotated[list[Resource], Field(max_length=MAX_ENTRIES), AfterValidator(_named_once)] = []
    shares: Annotated[list[Share], Field(max_length=1000), AfterValidator(_named_once)] = []
    order: scheduling.Order = "fair"
    patience_s: DurationS = Field(scheduling.PATIENCE_S, description="Under `fair`, a job this old goes first.")
    half_life_s: DurationS = Field(scheduling.HALF_LIFE_S, description="Of the usage that fair share goes by.")
    overflow_pool: Line = Field("", description="Where waiting jobs go when this pool is full or down.")

    def compiled(self, bookings: tuple[scheduling.Booking, ...] = ()) -> scheduling.Policy:
        groups = tuple(each.compiled() for each in self.groups)
        rules = tuple(each.compiled() for each in self.reservations)
        return scheduling.Policy(
            parse(self.start),
            parse(self.rank),
            groups,
            rules,
            bookings,
            queues=tuple(each.compiled() for each in self.queues),
            caps=tuple(each.compiled() for each in self.caps),
            resources={each.name.lower(): each.count for each in self.resources},
            shares={each.name.lower(): each.share for each in self.shares},
            order=self.order,
            patience_s=self.patience_s,
            half_life_s=self.half_life_s,
            scavenging=tuple(each.compiled() for each in self.scavenging),
        )
