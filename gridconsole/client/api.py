"""One method for each REST route."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Unpack

from gridconsole.client import records
from gridconsole.client.accounting import AccountingCalls
from gridconsole.client.alerts import AlertCalls
from gridconsole.client.bookings import BookingCalls, with_zone
from gridconsole.client.bridges import BridgeCalls
from gridconsole.client.dashboards import DashboardCalls
from gridconsole.client.elastic import ElasticCalls
from gridconsole.client.errors import GridError
from gridconsole.client.health import HealthCalls
from gridconsole.client.history import HistoryCalls
from gridconsole.client.identities import IdentityCalls
from gridconsole.client.job_file_calls import JobFileCalls
from gridconsole.client.joining import JoinCalls
from gridconsole.client.node_actions import NodeActionCalls
from gridconsole.client.notices import NoticeCalls
from gridconsole.client.packages import PackageCalls
from gridconsole.client.policy import PolicyCalls
from gridconsole.client.projects import ProjectCalls
from gridconsole.client.records import Job, JobAction, JobFilter, Node, Page, Task, User
from gridconsole.client.replays import ReplayCalls
from gridconsole.client.results import ResultCalls
from gridconsole.client.scavenging import ScavengingCalls
from gridconsole.client.storage import StorageCalls
from gridconsole.client.templates import TemplateCalls
from gridconsole.client.transfers import TransferCalls
from gridconsole.client.transport import segment
from gridconsole.client.tuning import TuningCalls
from gridconsole.client.upgrades import UpgradeCalls
from gridconsole.client.workers import WorkerCalls
from gridconsole.client.workflows import WorkflowCalls

if TYPE_CHECKING:
    from gridconsole.protocol import StreamName  # The agent's messages are slow to define.

_LONGEST_POLL_S = 0.5


def pauses() -> Iterator[None]:
    """Paces a polling loop: quick at first, since many jobs are."""
    pause_s = 0.01
    while True:
        yield
        time.sleep(pause_s)
        pause_s = min(_LONGEST_POLL_S, pause_s * 1.3)


def _zoned(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """A time with no zone is in this machine's."""
    return {name: with_zone(value) if isinstance(value, datetime) else value for name, value in fields.items()}


class Client(
    BridgeCalls,
    DashboardCalls,
    HistoryCalls,
    AccountingCalls,
    ReplayCalls,
    TuningCalls,
    AlertCalls,
    NoticeCalls,
    WorkflowCalls,
    WorkerCalls,
    JobFileCalls,
    JoinCalls,
    IdentityCalls,
    UpgradeCalls,
    ProjectCalls,
    PolicyCalls,
    ScavengingCalls,
    BookingCalls,
    NodeActionCalls,
    HealthCalls,
    ElasticCalls,
    PackageCalls,
    TemplateCalls,
    TransferCalls,
    ResultCalls,
    StorageCalls,
):
    # Jobs

    def submit(
        self,
        command: Sequence[str] | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[records.JobOptions],
    ) -> records.NewJob:
        """Unlike `grid submit`, this carries no folder or environment unless given `cwd` and `env`."""
        headers = idempotency_key and {"Idempotency-Key": idempotency_key}
        return self._call(records.NewJob, "POST", "/jobs", {"command": command, **_zoned(options)}, headers)

    def jobs(self, *, limit: int = 100, offset: int = 0, **wanted: Unpack[JobFilter]) -> Page[records.JobRow]:
        return self._call(Page[records.JobRow], "GET", "/jobs", limit=limit, offset=offset, **_zoned(wanted))

    def job(self, job_id: int) -> Job:
        return self._call(Job, "GET", f"/jobs/{job_id}")

    def wait(self, job_id: int, timeout_s: float | None = None) -> Job:
        """Until the job has finished, however it went. Raises `TimeoutError`."""
        began = time.monotonic()
        for _ in pauses():
            if (job := self.job(job_id)).is_finished:
                break
            if timeout_s is not None and time.monotonic() - began > timeout_s:
                raise TimeoutError(f"Job {job_id} is still {job.state}.")
        return job

    def edit(self, job_id: int, **changes: Unpack[records.JobChanges]) -> Job:
        return self._call(Job, "PATCH", f"/jobs/{job_id}", _zoned(changes))

    def act(self, job_id: int, action: JobAction) -> Job:
        return self._call(Job, "POST", f"/jobs/{job_id}/{action}")

    def cancel(self, job_id: int) -> Job:
        return self.act(job_id, "cancel")

    def cancel_tasks(self, job_id: int, indices: str) -> Job:
        """`indices` is such as "3" or "10-20,25". The rest of the job goes on."""
        return self._call(Job, "POST", f"/jobs/{job_id}/cancel-tasks", {"indices": indices})

    def hold(self, job_id: int) -> Job:
        return self.act(job_id, "hold")

    def release(self, job_id: int) -> Job:
        return self.act(job_id, "release")

    def retry(self, job_id: int) -> Job:
        return self.act(job_id, "retry")

    def act_on_many(
        self, action: JobAction, ids: Sequence[int] | None = None, *, dry_run: bool = False, **wanted: Unpack[JobFilter]
    ) -> int:
        """Returns how many jobs it touched, or would."""
        given = {name: value for name, value in _zoned(wanted).items() if value is not None}
        body = {"action": action, "ids": ids, "filter": given or None}
        return self._call(dict[str, int], "POST", "/jobs/bulk", body, dry_run=dry_run)["count"]

    def why(self, job_id: int) -> records.Why:
        return self._call(records.Why, "GET", f"/jobs/{job_id}/why")

    def estimate(self, job_id: int) -> records.Estimate:
        return self._call(records.Estimate, "GET", f"/jobs/{job_id}/estimate")

    def suggest(
        self,
        command: Sequence[str] | None = None,
        *,
        script: str | None = None,
        name: str = "",
        nodes: int = 1,
        cpus: int = 1,
        gpus: int = 0,
    ) -> records.Suggestion:
        """A time limit and a memory size, from what your similar jobs used."""
        sketch = {"command": command, "script": script, "name": name, "nodes": nodes, "cpus": cpus, "gpus": gpus}
        return self._call(records.Suggestion, "POST", "/jobs/suggestion", sketch)

    def timeline(self, job_id: int) -> Page[records.Event]:
        return self._call(Page[records.Event], "GET", f"/jobs/{job_id}/timeline", limit=1000)

    def usage(self, job_id: int) -> records.JobUsage:
        """What its finished tasks used, and what to ask for next time."""
        return self._call(records.JobUsage, "GET", f"/jobs/{job_id}/usage")

    def tasks(self, job_id: int, *, state: str | None = None, limit: int = 100, offset: int = 0) -> Page[Task]:
        return self._call(Page[Task], "GET", f"/jobs/{job_id}/tasks", state=state, limit=limit, offset=offset)

    def task(self, job_id: int, index: int = 0) -> Task:
        return self._call(Task, "GET", f"/jobs/{job_id}/tasks/{index}")

    def output(
        self,
        job_id: int,
        index: int = 0,
        stream: "StreamName" = "stdout",
        *,
        attempt: int | None = None,
        start: int = 0,
    ) -> bytes:
        """What there is so far from byte `start` on. A negative `start` counts from the end."""
        headers = start and {"Range": f"bytes={start}-" if start > 0 else f"bytes={start}"}
        try:
            return self._send("GET", f"/jobs/{job_id}/tasks/{index}/{stream}", None, headers, attempt=attempt).content
        except GridError as error:
            if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return b""
            raise

    # Pools and nodes

    def pools(self, *, limit: int = 100, offset: int = 0) -> Page[records.Pool]:
        return self._call(Page[records.Pool], "GET", "/pools", limit=limit, offset=offset)

    def add_pool(self, name: str, *, kind: str = "native") -> records.Pool:
        return self._call(records.Pool, "POST", "/pools", {"name": name, "kind": kind})

    def remove_pool(self, name: str) -> None:
        self._send("DELETE", f"/pools/{segment(name)}")

    def visibility(self, pool: str) -> records.Visibility:
        return self._call(records.Visibility, "GET", f"/pools/{segment(pool)}/visibility")

    def set_visibility(
        self, pool: str, *, restricted: bool, users: Sequence[str] = (), projects: Sequence[str] = ()
    ) -> records.Visibility:
        """Replaces who is named. Operators and admins whose roles cover the pool see it in any case."""
        wanted = {"restricted": restricted, "users": users, "projects": projects}
        return self._call(records.Visibility, "PUT", f"/pools/{segment(pool)}/visibility", wanted)

    def overview(self, pool: str) -> records.Overview:
        return self._call(records.Overview, "GET", f"/pools/{segment(pool)}/overview")

    def samples(self, pool: str) -> Page[records.Sample]:
        return self._call(Page[records.Sample], "GET", f"/pools/{segment(pool)}/samples", limit=1000)

    def nodes(
        self,
        *,
        pool: str | None = None,
        state: str | None = None,
        q: str = "",
        where: str | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> records.NodePage:
        """`q` is part of a name or a host range, and `where` an expression on a node's attributes."""
        wanted = {"pool": pool, "state": state, "q": q, "where": where}
        return self._call(records.NodePage, "GET", "/nodes", None, None, limit=limit, offset=offset, **wanted)

    def node(self, name: str) -> Node:
        return self._call(Node, "GET", f"/nodes/{segment(name)}")

    def drain(self, name: str, reason: str = "") -> Node:
        return self._call(Node, "POST", f"/nodes/{segment(name)}/drain", {"reason": reason})

    def resume(self, name: str) -> Node:
        return self._call(Node, "POST", f"/nodes/{segment(name)}/resume")

    def revoke_node(self, name: str) -> Node:
        return self._call(Node, "POST", f"/nodes/{segment(name)}/revoke")

    def change_node(
        self, name: str, *, open_to_all: bool | None = None, labels: Mapping[str, str] | None = None
    ) -> Node:
        """Only what is given is changed. `labels` replaces them all."""
        changes = {"open_to_all": open_to_all, "labels": labels}
        given = {field: value for field, value in changes.items() if value is not None}
        return self._call(Node, "PATCH", f"/nodes/{segment(name)}", given)

    def slots(self, name: str) -> Page[records.Slot]:
        return self._call(Page[records.Slot], "GET", f"/nodes/{segment(name)}/slots", limit=1000)

    # Accounts

    def log_in(self, name: str, password: str, label: str = "") -> records.NewToken:
        return self._call(records.NewToken, "POST", "/login", {"name": name, "password": password, "label": label})

    def me(self) -> User:
        return self._call(User, "GET", "/me")

    def change_password(self, password: str, current_password: str = "") -> None:
        self._send("POST", "/me/password", {"password": password, "current_password": current_password})

    def users(self, *, limit: int = 100, offset: int = 0) -> Page[User]:
        return self._call(Page[User], "GET", "/users", limit=limit, offset=offset)

    def add_user(
        self, name: str, role: records.Role = "user", unix_account: str = "", *, pools: Sequence[str] | None = None
    ) -> records.NewUser:
        """With `pools`, the role holds only in those."""
        limit = {} if pools is None else {"pools": pools}
        wanted = {"name": name, "role": role, "unix_account": unix_account, **limit}
        return self._call(records.NewUser, "POST", "/users", wanted)

    def change_user(self, name: str, **changes: Unpack[records.UserChanges]) -> User:
        return self._call(User, "PATCH", f"/users/{segment(name)}", changes)

    def password_link(self, name: str) -> str:
        return self._call(dict[str, str], "POST", f"/users/{segment(name)}/password-link")["password_link"]

    def settings(self) -> records.Settings:
        return self._call(records.Settings, "GET", "/settings")

    def change_settings(self, *, map_by_same_name: bool) -> records.Settings:
        return self._call(records.Settings, "PATCH", "/settings", {"map_by_same_name": map_by_same_name})

    def tokens(self, *, limit: int = 100, offset: int = 0) -> Page[records.Token]:
        return self._call(Page[records.Token], "GET", "/tokens", limit=limit, offset=offset)

    def create_token(self, label: str = "") -> records.NewToken:
        return self._call(records.NewToken, "POST", "/tokens", {"label": label})

    def revoke_token(self, token_id: int) -> None:
        self._send("DELETE", f"/tokens/{token_id}")

    def audit(self, q: str = "", *, limit: int = 100, offset: int = 0) -> Page[records.Audit]:
        return self._call(Page[records.Audit], "GET", "/audit", q=q, limit=limit, offset=offset)
