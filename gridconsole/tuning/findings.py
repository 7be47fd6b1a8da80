"""What a search finds, as it is stored and as REST gives it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from gridconsole.client.accounting import format_cell
from gridconsole.tuning.adjustments import KINDS, Adjustment, Kind
from gridconsole.whatif.result import Trust


class Pair(BaseModel):
    before: float = Field(description="Replayed under the current policy.")
    after: float = Field(description="Replayed with the change.")

    @property
    def gain(self) -> float:
        """The fraction by which it fell."""
        return 1 - self.after / self.before if self.before else -float(self.after > 0)

    @property
    def change(self) -> str:
        if not self.before:
            return "up from 0" if self.after else "0%"
        return format_cell(-self.gain, "change")


class Loser(BaseModel):
    user: str
    jobs: int
    mean_wait_s: Pair


class Effect(BaseModel):
    """Both sides of each figure are over the same jobs."""

    jobs: int
    aimed_at: str = Field(description="The jobs that it is meant to help.")
    aimed_jobs: int
    aimed_mean_wait_s: Pair
    periods: list[Pair] = Field(description="The mean wait of those jobs in each fifth of the part, in order.")
    mean_wait_s: Pair
    p99_wait_s: Pair
    max_wait_s: Pair
    large_mean_wait_s: Pair = Field(description="Of the tenth of jobs with the most cores.")
    gpu_mean_wait_s: Pair = Field(description="Of jobs with GPUs. Zero if there are none.")
    mean_bounded_slowdown: Pair
    jobs_sooner: int
    jobs_later: int
    users: int
    users_losing: int = Field(description="Whose mean wait is noticeably longer.")
    losers: list[Loser] = Field(description="The five of those that lose the most time in all.")
    lost: int = Field(description="Jobs that ran before, and would now be refused, be killed or never start.")
    moved: int = Field(description="Jobs that were replayed in another queue.")
    cut_short: int = Field(description="Jobs that would have to ask for their time. They were replayed as if they had.")


class Candidate(BaseModel):
    title: str
    effect: Effect | None = Field(description="On the earlier part. Null if the replay was too slow.")
    objections: list[str]


class Finding(BaseModel):
    kind: Kind
    verdict: Literal["recommended", "did_not_hold", "no_gain", "no_evidence"]
    title: str
    evidence: list[str] = Field(description="From the earlier part alone.")
    tried: list[Candidate] = []
    adjustment: Adjustment | None = Field(None, description="The best of those on the earlier part.")
    effect: Effect | None = Field(None, description="Of that one, on the later part.")
    summary: str = Field("", description="The gain, or why it is not recommended.")
    cautions: list[str] = Field([], description="What the replay took for granted.")

    @property
    def kind_in_words(self) -> str:
        return KINDS[self.kind]


class Part(BaseModel):
    since: datetime
    until: datetime
    jobs: int


class Findings(BaseModel):
    search: int = Field(description="The id of its chore.")
    source: str
    searched_at: datetime
    summary: str
    policy_version: int | None = Field(None, description="That was replayed. Null for a dataset.")
    hardware: str = ""
    earlier: Part | None = Field(None, description="Null if there is too little history.")
    later: Part | None = None
    trust: Trust = Field("unknown", description="How near the later part's replay is to what really happened.")
    trust_summary: str = ""
    recommendations: list[Finding] = Field([], description="Those that hold on the later part, the best first.")
    rejected: list[Finding] = Field([], description="Every other kind, and why.")
