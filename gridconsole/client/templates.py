"""Templates: their records, and a method for each of their routes. A name may be `OWNER/NAME`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack

from msgspec import Struct

from gridconsole.client.records import Page
from gridconsole.client.transport import Transport, segment

Values = Mapping[str, str | int | float | bool]


class TemplateParameter(Struct):
    name: str
    type: str
    default: str | None
    choices: list[str]
    help: str


class TemplateRow(Struct):
    name: str
    owner: str
    description: str
    project: str | None
    revision: int
    changed_at: datetime
    parameters: list[TemplateParameter]


class Template(TemplateRow):
    job: dict[str, Any]
    warnings: list[str]


class TemplateJob(Struct):
    id: int
    url: str
    template: str
    warnings: list[str]


class TemplateFields(TypedDict, total=False):
    description: str
    project: str | None
    parameters: Sequence[Mapping[str, Any] | TemplateParameter]
    job: Mapping[str, Any]
    from_job: int
    keep_env: Sequence[str]
    share_env: bool


def _split(reference: str) -> tuple[str, str]:
    owner, _, name = reference.rpartition("/")
    return owner, segment(name)


class TemplateCalls(Transport):
    def templates(self, *, limit: int = 100, offset: int = 0) -> Page[TemplateRow]:
        return self._call(Page[TemplateRow], "GET", "/templates", limit=limit, offset=offset)

    def add_template(self, name: str, **fields: Unpack[TemplateFields]) -> Template:
        return self._call(Template, "POST", "/templates", {"name": name, **fields})

    def template(self, name: str) -> Template:
        owner, name = _split(name)
        return self._call(Template, "GET", f"/templates/{name}", owner=owner)

    def change_template(self, name: str, **fields: Unpack[TemplateFields]) -> Template:
        owner, name = _split(name)
        return self._call(Template, "PATCH", f"/templates/{name}", fields, owner=owner)

    def delete_template(self, name: str) -> None:
        owner, name = _split(name)
        self._send("DELETE", f"/templates/{name}", owner=owner)

    def preview_template(self, name: str, values: Values | None = None) -> dict[str, Any]:
        """What `run_template` would submit, as arguments for `submit`."""
        owner, name = _split(name)
        return self._call(dict[str, Any], "POST", f"/templates/{name}/preview", {"values": values or {}}, owner=owner)

    def run_template(
        self, name: str, values: Values | None = None, *, revision: int | None = None, idempotency_key: str = ""
    ) -> TemplateJob:
        owner, name = _split(name)
        body, headers = {"values": values or {}, "revision": revision}, {"Idempotency-Key": idempotency_key}
        return self._call(TemplateJob, "POST", f"/templates/{name}/run", body, headers, owner=owner)
