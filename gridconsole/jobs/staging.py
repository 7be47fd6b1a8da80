"""Turning what a request says of files into what nodes are told, pinned to the bytes that it means today."""

from typing import Any

import msgspec

from gridconsole import protocol
from gridconsole.accounts.models import User
from gridconsole.formats.indices import count_of
from gridconsole.formats.quantities import format_bytes
from gridconsole.jobs.models import Job, JobBlob, TaskGroup
from gridconsole.jobs.requests import JobRequest
from gridconsole.packages.pinning import pin
from gridconsole.storage.holdings import sizes_of_uploads
from gridconsole.ui.refusals import Refusal

FIELDS = frozenset(protocol.Staging.__struct_fields__) - {"has_groups"} | {"groups"}
_CACHE_KEYS = 8  # The scheduler looks only for a job's largest files.
_WORTH_FOLLOWING_BYTES = 1024**2


class Staged:
    def __init__(self, owner: User, request: JobRequest) -> None:
        fields = request.model_dump(include=set(FIELDS))
        groups = fields.pop("groups")
        inputs = [each for holder in (fields, *groups) for each in holder["inputs"] or ()]
        self._sizes = sizes_of_uploads(owner, {each["digest"] for each in inputs}) if inputs else {}
        for each in inputs:
            each["size"] = self._sizes[each["digest"]]
        fields["packages"] = pin(owner, request.packages) if request.packages else []
        self._staging = msgspec.convert({**fields, "has_groups": bool(groups)}, protocol.Staging, from_attributes=True)
        self._sizes |= {each.digest: each.size for each in self._staging.packages}
        self._groups = [(each.pop("count"), _variant(position, each)) for position, each in enumerate(groups)]

    @property
    def variants(self) -> list[dict[str, Any]]:
        return [variant for _, variant in self._groups]

    @property
    def columns(self) -> dict[str, Any]:
        staging = self._staging
        sizes = {each.digest: each.size for each in staging.inputs} | {p.digest: p.size for p in staging.packages}
        largest = sorted((each for each in sizes.items() if each[1] >= _WORTH_FOLLOWING_BYTES), key=lambda e: -e[1])
        return {
            "staging": msgspec.to_builtins(staging),
            "is_staged": staging != protocol.Staging(),
            "checkpoints": staging.checkpoint is not None,
            "serves": next((each for each in Job.Serves.values if getattr(staging, each)), ""),
            "cache_keys": ",".join(protocol.cache_key(digest) for digest, _ in largest[:_CACHE_KEYS]),
        }

    def check_against(self, runs: list[range]) -> None:
        described, tasks = sum(count for count, _ in self._groups), count_of(runs)
        if self._groups and described != tasks:
            raise Refusal({"groups": f"describe {described:,} tasks, and the job has {tasks:,}"})

    def save(self, job: Job) -> None:
        if self._sizes:
            JobBlob.objects.bulk_create(JobBlob(job=job, blob_id=digest) for digest in self._sizes)
        if self._groups:
            TaskGroup.objects.bulk_create(self._rows(job))

    def _rows(self, job: Job) -> list[TaskGroup]:
        rows, runs = [], job.runs[::-1]
        for count, variant in self._groups:
            rows.append(TaskGroup(job=job, first=runs[-1].start, variant=variant))
            while count:
                taken = min(count, len(runs[-1]))
                count, rest = count - taken, runs.pop()[taken:]
                runs += [rest] if rest else []
        return rows


def _variant(position: int, fields: dict[str, Any]) -> dict[str, Any]:
    variant = msgspec.convert(fields, protocol.Variant)
    if len(msgspec.msgpack.encode(variant)) > protocol.MAX_VARIANT_BYTES:
        raise Refusal({f"groups.{position}": f"must be at most {format_bytes(protocol.MAX_VARIANT_BYTES)}"})
    return dict(msgspec.to_builtins(variant))
