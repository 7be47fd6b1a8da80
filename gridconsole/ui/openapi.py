"""What the OpenAPI document needs, beyond what django-ninja writes, for a client generated from it to be right."""

import re
from typing import Any

from ninja import Field, NinjaAPI, Schema
from ninja.openapi import schema as ninja_openapi
from ninja.schema import NinjaGenerateJsonSchema
from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef

# Classes whose names would still clash. A class that is both taken and returned may have two shapes.
_NAMES = {
    ("gridconsole.alerts.kinds.Kind", "serialization"): "AlertKind",
    ("gridconsole.alerts.kinds.Kind", "validation"): "AlertKind",
    ("gridconsole.jobs.requests.Group", "validation"): "TaskGroup",
    ("gridconsole.notices.requests.SettingsChange", "validation"): "NoticeSettingsChange",
    ("gridconsole.policy.document.Queue", "serialization"): "QueueSettingsOut",
    ("gridconsole.upgrades.api.StepQuery", "validation"): "RolloutNodeQuery",
    ("gridconsole.upgrades.models.Step.State", "serialization"): "RolloutNodeState",
    ("gridconsole.upgrades.models.Step.State", "validation"): "RolloutNodeState",
}
_REFUSED = {
    "description": "Refused",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}},
}


class _Refusal(Schema):
    model_config = {"title": "Refusal"}

    detail: str = Field(description="A sentence that names the field and the cause.")
    fields: dict[str, str] = Field(description="The same, by field.")


class _DistinctNames(NinjaGenerateJsonSchema):
    """Of two schemas with one name, django-ninja keeps the last, so a job would have the states of something else."""

    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        ref, mode = core_mode_ref
        path, colon, rest = ref.partition(":")
        name = _NAMES.get((path, mode)) or re.sub(r"\b([A-Z]\w*)\.", r"\1", path)  # Job.State is JobState.
        return super().get_defs_ref((CoreRef(name + colon + rest), mode))


# It has no setting for this.
ninja_openapi.NinjaGenerateJsonSchema = _DistinctNames  # type: ignore[misc]


class DescribedAPI(NinjaAPI):
    """Says of every route that it may refuse, and in what shape."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._documents: dict[str, ninja_openapi.OpenAPISchema] = {}

    def get_openapi_schema(
        self, *, path_prefix: str | None = None, path_params: dict[str, Any] | None = None
    ) -> ninja_openapi.OpenAPISchema:
        """The one that is served is written once, since that is slow and anyone may ask for it."""
        if path_prefix is not None:
            return self._write_document(path_prefix)
        if (prefix := self.get_root_path(path_params or {})) not in self._documents:
            self._documents[prefix] = self._write_document(prefix)
        return self._documents[prefix]

    def _write_document(self, prefix: str) -> ninja_openapi.OpenAPISchema:
        document = super().get_openapi_schema(path_prefix=prefix)
        document["components"]["schemas"]["Refusal"] = _Refusal.model_json_schema()
        for operations in document["paths"].values():
            for operation in operations.values():
                operation["responses"]["4XX"] = _REFUSED
        return document
