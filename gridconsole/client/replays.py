"""What-if replays: their records, and a method for each of their routes."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from gridconsole.client.accounting import Cell
from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment


class ReplayWaits(Struct):
    jobs: int
    mean_wait_s: float | None
    median_wait_s: float | None
    p90_wait_s: float | None
    max_wait_s: float | None
    mean_bounded_slowdown: float | None


class ReplayRun(ReplayWaits):
    refused: int
    cut_short: int
    utilisation: float | None
    gpu_utilisation: float | None


class ReplayComparison(Struct):
    """Of only the jobs that ran both ways."""

    current: ReplayWaits
    draft: ReplayWaits
    same_work: ReplayWaits | None
    newly_refused: int
    sooner: int
    later: int


class ReplayHeadline(Struct):
    verdict: Literal["better", "worse", "mixed", "same", "refuses"]
    summary: str
    trust: Literal["close", "rough", "far", "unknown"]
    drafted: str
    since: datetime
    until: datetime
    current_mean_wait_s: float | None
    draft_mean_wait_s: float | None


class ReplayResult(Struct):
    headline: ReplayHeadline
    trust_summary: str
    caveats: list[str]
    left_out: dict[str, int]
    real: ReplayRun
    current: ReplayRun
    draft: ReplayRun
    compared: ReplayComparison
    current_hardware: str
    draft_hardware: str
    current_policy: dict[str, Any]
    draft_policy: dict[str, Any]
    tables: dict[str, list[dict[str, Cell]]]


class ReplayRow(Struct):
    id: int
    state: Literal["queued", "running", "completed", "failed", "cancelled"]
    dataset: str | None
    pool: str | None
    owner: str | None
    note: str
    problem: str
    created_at: datetime
    ended_at: datetime | None
    headline: ReplayHeadline | None


class Replay(ReplayRow):
    progress: float
    request: dict[str, Any]
    result: ReplayResult | None


class ReplayCalls(Transport):
    def start_replay(self, **wanted: Any) -> Replay:
        """Of a `dataset` or a `pool`, optionally `since` and `until`. Follow or cancel it as the chore with its id.

        The draft is the current setup but for `base`, `file`, `policy`, `reroute`, `cpus`, `gpus`, `nodes` and
        `add_nodes`.
        """
        return self._call(Replay, "POST", "/replays", wanted)

    def replays(
        self, *, dataset: str | None = None, pool: str | None = None, limit: int = 100, offset: int = 0
    ) -> Page[ReplayRow]:
        return self._call(Page[ReplayRow], "GET", "/replays", dataset=dataset, pool=pool, limit=limit, offset=offset)

    def replay(self, replay_id: int) -> Replay:
        return self._call(Replay, "GET", f"/replays/{replay_id}")

    def replay_csv(self, replay_id: int, table: str) -> str:
        return self._send("GET", f"/replays/{replay_id}/tables/{segment(table)}").text
