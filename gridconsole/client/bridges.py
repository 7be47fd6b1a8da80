"""Pools that HTCondor or Slurm runs: their records, and a method for each of their routes."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment


class SetupCheck(Struct):
    name: str
    passed: bool
    text: str


class BridgeSource(Struct):
    name: str
    title: str
    as_of: datetime | None
    took_s: float
    trouble: str
    history_since: datetime | None
    history_problem: str


class Bridge(Struct):
    pool: str
    kind: str
    name: str | None
    connected: bool
    heard_at: datetime | None
    runs_as: str
    agent_version: str
    allows_control: bool
    control: bool
    as_of: datetime | None
    troubles: list[str]
    cannot: dict[str, str]
    checks: list[SetupCheck]
    sources: list[BridgeSource]


class BridgeOrder(Struct):
    id: int
    summary: str
    actor: str
    job_id: int | None
    state: Literal["waiting", "sent", "done", "refused", "uncertain"]
    answer: str
    created_at: datetime
    ended_at: datetime | None


class Mismatch(Struct):
    subject: str
    setting: str
    now: str
    wanted: str


class Comparison(Struct):
    version: int
    digest: str
    has_drifted: bool
    differences: list[Mismatch]
    unsupported: list[str]
    remarks: list[str]
    file_name: str
    configuration: str
    advice: str


class BridgeCalls(Transport):
    def bridge(self, pool: str) -> Bridge:
        return self._call(Bridge, "GET", f"/pools/{segment(pool)}/bridge")

    def set_control(self, pool: str, control: bool) -> Bridge:
        return self._call(Bridge, "PATCH", f"/pools/{segment(pool)}/bridge", {"control": control})

    def disconnect_bridge(self, pool: str) -> Bridge:
        return self._call(Bridge, "DELETE", f"/pools/{segment(pool)}/bridge")

    def forget_source(self, pool: str, source: str) -> None:
        self._send("DELETE", f"/pools/{segment(pool)}/bridge/sources/{segment(source)}")

    def bridge_orders(self, pool: str, *, limit: int = 100, offset: int = 0) -> Page[BridgeOrder]:
        return self._call(Page[BridgeOrder], "GET", f"/pools/{segment(pool)}/bridge/orders", limit=limit, offset=offset)

    def compare_policy(self, pool: str) -> Comparison:
        return self._call(Comparison, "GET", f"/pools/{segment(pool)}/bridge/policy")

    def apply_policy(self, pool: str, digest: str) -> Comparison:
        """`digest` is that of the comparison which was looked at."""
        return self._call(Comparison, "POST", f"/pools/{segment(pool)}/bridge/policy/apply", {"digest": digest})

    def adopt_queues(self, pool: str) -> Comparison:
        return self._call(Comparison, "POST", f"/pools/{segment(pool)}/bridge/policy/adopt")
