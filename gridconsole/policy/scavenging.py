"""A scavenging rule as admins write it: a form, any of whose five expressions may be written out instead."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt

from gridconsole.classad import parse
from gridconsole.formats import scavenging as form
from gridconsole.scheduler import policy as scheduling
from gridconsole.ui.inputs import DurationS, ExpressionText, Line, Name, Request

MAX_SERVERS = 10_000
MAX_OWNER_CPUS = 65_536
Day = Literal["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_DAY_NAMES = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")


def _long_enough(seconds: int) -> int:
    if seconds < form.LEAST_IDLE_S:
        raise ValueError(f"must be at least {form.LEAST_IDLE_S} s, since someone typing can seem idle for 8 s")
    return seconds


def _cores(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.1 <= value <= MAX_OWNER_CPUS:
        raise ValueError("must be a number of cores, from 0.1")
    return value


def _day(value: object) -> object:
    name = value.strip().lower() if isinstance(value, str) else ""
    return name[:3] if len(name) >= 3 and any(each.startswith(name) for each in _DAY_NAMES) else value


def _unless_off(value: object) -> object:
    """TOML has no null, so a file says 0."""
    return None if value in (0, "0") and not isinstance(value, bool) else value


Idle = Annotated[DurationS, AfterValidator(_long_enough)]
Hours = Annotated[Line, AfterValidator(lambda text: text and form.format_hours(form.parse_hours(text)))]
Days = Annotated[
    list[Annotated[Day, BeforeValidator(_day)]],
    Field(max_length=len(form.DAYS)),
    AfterValidator(lambda days: [day for day in form.WEEK if day in days]),
]
_OFF = BeforeValidator(_unless_off), AfterValidator(lambda value: value or 0)


class ScavengingRule(Request):
    """These machines are someone else's. Jobs run there at the lowest priority, and only while the owner is away."""

    name: Annotated[Line, Field(min_length=1)]
    nodes: Annotated[ExpressionText, AfterValidator(lambda text: text or "true")] = "true"
    servers: Annotated[list[Name], Field(max_length=MAX_SERVERS)] = Field(
        [], description="If given, only these nodes. A monitor-only node is used only by a rule that names it here."
    )
    idle_s: Annotated[Idle | None, *_OFF] = Field(900, description="Without input, before jobs start. 0 ignores input.")
    continue_after_s: Idle = Field(300, description="Without input, before they continue. At most `idle_s` counts.")
    owner_cpus: Annotated[Annotated[float, BeforeValidator(_cores)] | None, *_OFF] = Field(
        0.5, description="The owner's own load that counts as being back. 0 ignores load."
    )
    owner_percent: Annotated[StrictInt, Field(ge=0, le=100)] = Field(0, description="Or this share, if it is more.")
    office_hours: Hours = Field("", description="Such as 08:00-18:00, by the node's clock. No job runs then.")
    office_days: Days = ["mon", "tue", "wed", "thu", "fri"]
    evict_after_s: Annotated[DurationS | None, *_OFF] = Field(600, description="Of being suspended. 0 never evicts.")
    kill_after_s: DurationS = Field(300, description="The longest that an evicted task may take to checkpoint.")
    start: ExpressionText = Field("", description="These five replace what the fields above would give.")
    suspend: ExpressionText = ""
    resume: ExpressionText = Field("", description="HTCondor's CONTINUE.")
    preempt: ExpressionText = ""
    kill: ExpressionText = ""

    @property
    def preset(self) -> form.Preset:
        return form.preset_of(self)

    @property
    def expressions(self) -> form.Expressions:
        return form.expressions_of(self)

    @property
    def titled_expressions(self) -> dict[str, str]:
        return dict(zip(form.TITLES, self.expressions, strict=True))

    def compiled(self) -> scheduling.Scavenging:
        servers = frozenset(map(str.lower, self.servers))
        return scheduling.Scavenging(self.name, parse(self.nodes), servers, *map(parse, self.expressions))


# Someone who has logged in to a server is seldom in the way, and its own work always is.
FOR_SERVERS = ScavengingRule(name="Idle servers", idle_s=0, owner_cpus=1, owner_percent=25)
