"""Imported history and the chores that work on it: their records, and a method for each of their routes."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transfers import Tell, TransferCalls
from gridconsole.client.transport import segment
from gridconsole.formats.text import valid_unicode


class Chore(Struct):
    """An import, a replay or a search for recommendations. It is over once it has `ended_at`."""

    id: int
    kind: str
    state: Literal["queued", "running", "completed", "failed", "cancelled"]
    dataset: str | None
    pool: str | None
    owner: str | None
    progress: float
    step: str
    problem: str
    created_at: datetime
    ended_at: datetime | None
    request: dict[str, Any]
    result: dict[str, Any] | None


class Dataset(Struct):
    name: str
    jobs: int
    first_at: datetime | None
    last_at: datetime | None
    zone: str
    zone_is_fixed: bool
    cpus: int | None
    nodes: int | None
    gpus: int | None
    is_importing: bool
    created_at: datetime


class HistoryCalls(TransferCalls):
    def import_history(
        self, path: str | os.PathLike[str], dataset: str, *, tell: Tell | None = None, **options: Any
    ) -> Chore:
        """Uploads a log and starts its import. The options are zone, format, columns, cpus, nodes and gpus."""
        body = {"file": valid_unicode(os.path.basename(path)), **options}
        self._send("POST", "/history/check", {"dataset": dataset, **options})
        body["digest"] = self.upload(path, tell=tell).digest
        return self._call(Chore, "POST", f"/datasets/{segment(dataset)}/imports", body)

    def datasets(self, *, limit: int = 100, offset: int = 0) -> Page[Dataset]:
        return self._call(Page[Dataset], "GET", "/datasets", limit=limit, offset=offset)

    def dataset(self, name: str) -> Dataset:
        return self._call(Dataset, "GET", f"/datasets/{segment(name)}")

    def imports(self, dataset: str, *, limit: int = 100, offset: int = 0) -> Page[Chore]:
        return self._call(Page[Chore], "GET", f"/datasets/{segment(dataset)}/imports", limit=limit, offset=offset)

    def change_dataset(self, name: str, **changes: Any) -> Dataset:
        """Of zone, cpus, nodes and gpus. A size of None is unknown."""
        return self._call(Dataset, "PATCH", f"/datasets/{segment(name)}", changes)

    def delete_dataset(self, name: str) -> None:
        self._send("DELETE", f"/datasets/{segment(name)}")

    def export_history(self, **wanted: str | None) -> Iterator[bytes]:
        """Of a `dataset` or a `pool`, in `format` csv or swf, and optionally submitted `since` and before `until`."""
        with self._stream("GET", "/history/export", {}, **wanted) as response:
            yield from response.iter_bytes()

    def chore(self, chore_id: int) -> Chore:
        return self._call(Chore, "GET", f"/chores/{chore_id}")

    def cancel_chore(self, chore_id: int) -> Chore:
        return self._call(Chore, "POST", f"/chores/{chore_id}/cancel")
