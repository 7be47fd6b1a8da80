"""What a replay finds. It is stored as its chore's result, and REST serves the same fields."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from gridconsole.client.accounting import Cell

Verdict = Literal["better", "worse", "mixed", "same", "refuses"]
Trust = Literal["close", "rough", "far", "unknown"]
Rows = list[dict[str, Cell]]


class ReplayWaitsOut(BaseModel):
    """Null where there is no job to tell from."""

    jobs: int = 0
    mean_wait_s: float | None = None
    median_wait_s: float | None = None
    p90_wait_s: float | None = None
    max_wait_s: float | None = None
    mean_bounded_slowdown: float | None = None


class ReplayRunOut(ReplayWaitsOut):
    """Of all the jobs that ran."""

    refused: int = 0
    cut_short: int = Field(0, description="By a default time that is less than they needed.")
    utilisation: float | None = Field(None, description="Of cores, from 0 to 1.")
    gpu_utilisation: float | None = None


class ReplayComparisonOut(BaseModel):
    """Of only the jobs that ran both ways."""

    current: ReplayWaitsOut
    draft: ReplayWaitsOut
    same_work: ReplayWaitsOut | None = Field(
        description="The current setup, without the work that the draft turns away."
    )
    newly_refused: int
    sooner: int = Field(description="Jobs that start at least a minute sooner.")
    later: int


class ReplayHeadlineOut(BaseModel):
    """As much as a list of replays shows."""

    verdict: Verdict
    summary: str
    trust: Trust
    drafted: str = Field(description="How the draft differs, in brief.")
    since: datetime
    until: datetime
    current_mean_wait_s: float | None = Field(description="Of the jobs that ran both ways.")
    draft_mean_wait_s: float | None


class ReplayResultOut(BaseModel):
    headline: ReplayHeadlineOut
    trust_summary: str
    caveats: list[str]
    left_out: dict[str, int] = Field(description="How many jobs could not be replayed, by reason.")
    real: ReplayRunOut
    current: ReplayRunOut
    draft: ReplayRunOut
    compared: ReplayComparisonOut
    current_hardware: str
    draft_hardware: str
    current_policy: dict[str, Any]
    draft_policy: dict[str, Any]
    tables: dict[str, Rows]
