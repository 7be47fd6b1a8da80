"""What may be asked of imported history."""

import functools
from datetime import date, datetime
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, StrictStr, model_validator

from gridconsole.formats.accounting.reading import FORMATS
from gridconsole.formats.text import one_line
from gridconsole.storage.requests import Digest
from gridconsole.ui.inputs import Line, Name, Request, matching

MAX_COLUMNS = 500


@functools.cache
def zones() -> dict[str, str]:
    """By their names in lower case."""
    return {name.lower(): name for name in sorted({"UTC", *available_timezones()} - {"localtime", "Factory"})}


def _zone(name: str) -> str:
    if not (found := zones().get(name.strip().lower())):
        raise ValueError("must be the name of a time zone, such as Europe/Berlin, America/Chicago or UTC")
    return found


def _moment(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        moment = datetime.fromisoformat(value) if value else None
    except ValueError:
        raise ValueError("must be a day or a time, such as 2030-01-31 or 2030-01-31T14:00Z") from None
    if moment and not date.min.year < moment.year < date.max.year:
        raise ValueError("is out of range")
    return moment


Zone = Annotated[StrictStr, AfterValidator(_zone)]
Moment = Annotated[datetime | None, BeforeValidator(_moment)]


class DatasetChange(Request):
    zone: Zone | None = Field(None, description="Of the site's clocks.")
    cpus: Annotated[StrictInt, Field(ge=1, le=100_000_000)] | None = Field(None, description="The machine's cores.")
    nodes: Annotated[StrictInt, Field(ge=1, le=1_000_000)] | None = None
    gpus: Annotated[StrictInt, Field(ge=0, le=10_000_000)] | None = None


class ImportOptions(DatasetChange):
    """Without `zone`, it is the dataset's, else the file's own, else UTC."""

    format: Annotated[Line, matching("|".join(FORMATS), f"one of {', '.join(FORMATS)}")] | None = Field(
        None, description=f"One of {', '.join(FORMATS)}. By default it is told from the contents."
    )
    columns: Annotated[list[Line], Field(min_length=1, max_length=MAX_COLUMNS)] | None = Field(
        None, description="For a table that has no header."
    )


class PlannedImport(ImportOptions):
    dataset: Name


class NewImport(ImportOptions):
    digest: Digest = Field(description="Of a log that you have uploaded. The upload is deleted when the import ends.")
    file: Annotated[StrictStr, AfterValidator(lambda name: one_line(name)[-200:])] = Field("", description="Its name.")


class Export(Request):
    dataset: Line = ""
    pool: Line = ""
    format: Literal["csv", "swf"] = "csv"
    since: Moment = Field(None, description="Of submission. With no offset, it is in a dataset's zone, or else UTC.")
    until: Moment = Field(None, description="Likewise, and not included.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.dataset) == bool(self.pool):
            raise ValueError("must name either a dataset or a pool")
        return self
