"""Recommendations and self-tuning: their records, and a method for each of their routes."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment


class Findings(Struct):
    search: int
    source: str
    searched_at: datetime
    summary: str
    policy_version: int | None
    hardware: str
    earlier: dict[str, Any] | None
    later: dict[str, Any] | None
    trust: Literal["close", "rough", "far", "unknown"]
    trust_summary: str
    recommendations: list[dict[str, Any]]
    rejected: list[dict[str, Any]]


class PolicySearch(Struct):
    id: int
    state: Literal["queued", "running", "completed", "failed", "cancelled"]
    dataset: str | None
    pool: str | None
    owner: str | None
    problem: str
    created_at: datetime
    ended_at: datetime | None
    progress: float
    result: Findings | None


class RecommendedPolicy(Struct):
    pool: str
    version: int
    file: str


class SelfTuning(Struct):
    pool: str
    enabled: bool
    bounds: dict[str, Any]
    searched_at: datetime | None
    outcome: str


class TuningTrial(Struct):
    id: int
    state: Literal["watching", "kept", "rolled_back", "superseded", "stopped"]
    title: str
    expected: str
    version: int
    undone_in: int | None
    started_at: datetime
    due_at: datetime
    ended_at: datetime | None
    before: dict[str, float]
    after: dict[str, float] | None
    remark: str


class TuningCalls(Transport):
    def start_search(self, **wanted: Any) -> PolicySearch:
        """Of the latest `jobs` of a `dataset` or a `pool`. Follow or cancel it as the chore with its id."""
        return self._call(PolicySearch, "POST", "/searches", wanted)

    def search(self, search_id: int) -> PolicySearch:
        return self._call(PolicySearch, "GET", f"/searches/{search_id}")

    def recommendations(self, *, dataset: str | None = None, pool: str | None = None) -> PolicySearch:
        """The latest search that completed."""
        return self._call(PolicySearch, "GET", "/recommendations", dataset=dataset, pool=pool)

    def recommended_policy(self, search_id: int, kind: str, *, pool: str | None = None) -> RecommendedPolicy:
        return self._call(RecommendedPolicy, "GET", f"/searches/{search_id}/drafts/{segment(kind)}", pool=pool)

    def self_tuning(self, pool: str) -> SelfTuning:
        return self._call(SelfTuning, "GET", f"/pools/{segment(pool)}/self-tuning")

    def change_self_tuning(self, pool: str, **changes: Any) -> SelfTuning:
        """Takes `enabled`, and any of the bounds."""
        return self._call(SelfTuning, "PATCH", f"/pools/{segment(pool)}/self-tuning", changes)

    def tuning_trials(self, pool: str, *, limit: int = 100, offset: int = 0) -> Page[TuningTrial]:

        return self._call(
            Page[TuningTrial], "GET", f"/pools/{segment(pool)}/self-tuning/trials", limit=limit, offset=offset
        )
