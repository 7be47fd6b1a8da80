from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictInt, ValidationInfo, field_validator, model_validator

from gridconsole.policy.document import Cores, Count
from gridconsole.tuning import adjustments
from gridconsole.tuning.adjustments import KINDS, ORDERS, Adjustment, Kind, Order
from gridconsole.ui.inputs import DurationS, Line, Request, at_least_s

LEAST_JOBS = 400
USUAL_JOBS = 6000
MAX_JOBS = 50_000


class Studied(Request):
    pool: Line | None = Field(None, description="By default, the oldest.")
    dataset: Line | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.pool and self.dataset:
            raise ValueError("must name a pool or a dataset, not both")
        return self


class NewSearch(Studied):
    jobs: Annotated[StrictInt, Field(ge=LEAST_JOBS, le=MAX_JOBS)] = Field(
        USUAL_JOBS, description="How many of the latest jobs to study. Half are searched, and half check what is found."
    )


Interval = Annotated[DurationS, at_least_s(60)]


class Bounds(Request):
    """What a pool that tunes itself may do."""

    kinds: Annotated[list[Kind], Field(max_length=len(KINDS))] = Field(
        ["short_queue", "order"], description="Of change that it may make."
    )
    min_time_s: DurationS = Field(1800, description="It sets no longest or default time below this.")
    min_cpus: Count = Field(1, description="It limits no queue to fewer cores than this.")
    orders: Annotated[list[Order], Field(max_length=len(ORDERS))] = Field(
        list(ORDERS), description="That it may choose."
    )
    min_cpus_per_gpu: Cores = 1
    max_cpus_per_gpu: Cores = Field(8, validate_default=True)
    may_lend: StrictBool = Field(False, description="Whether it may lend reserved cores, whose borrowers get evicted.")
    every_s: Interval = Field(7 * 86400, description="The least time between searches, and so between changes.")
    trial_s: Interval = Field(2 * 86400, description="How long it watches waits after a change, and compares before.")
    tolerance_percent: Annotated[StrictInt, Field(ge=0, le=1000)] = Field(
        10, description="A mean wait that is longer by more than this is worse."
    )

    @field_validator("max_cpus_per_gpu")
    @classmethod
    def _from_least(cls, most: int, info: ValidationInfo) -> int:
        if most < (least := info.data.get("min_cpus_per_gpu", 0)):
            raise ValueError(f"must be at least the least cores for a GPU, {least:,}")
        return most

    def allow(self, change: Adjustment) -> bool:
        return change.kind in self.kinds and self._allow_values_of(change)

    def _allow_values_of(self, change: Adjustment) -> bool:
        match change:
            case adjustments.ShortQueue() | adjustments.DevelopmentLimits():
                return change.max_time_s >= self.min_time_s and change.max_cpus >= self.min_cpus
            case adjustments.DefaultTime():
                return change.default_time_s >= self.min_time_s
            case adjustments.SharedNodes():
                return True
            case adjustments.NewOrder():
                return change.order in self.orders
            case adjustments.GpuReservation():
                is_in_range = self.min_cpus_per_gpu <= change.cpus_per_gpu <= self.max_cpus_per_gpu
                return is_in_range and (self.may_lend or not change.lend)


class TuningChange(Bounds):
    """What is left out stays as it is."""

    enabled: StrictBool = False

    @field_validator("max_cpus_per_gpu")
    @classmethod
    def _from_least(cls, most: int, info: ValidationInfo) -> int:
        return most  # It is checked once it is joined to what stays.


class SearchPlan(Request):
    """What a search's chore is asked to do."""

    jobs: int = USUAL_JOBS
    bounds: Bounds | None = None  # These two are for a pool that tunes itself.
    barred: list[str] = []  # Subjects.

    def allows(self, change: Adjustment) -> bool:
        return change.subject not in self.barred and (self.bounds is None or self.bounds.allow(change))
