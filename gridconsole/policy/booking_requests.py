from datetime import datetime
from typing import Annotated

from pydantic import BeforeValidator, Field, StrictBool

from gridconsole.ui.inputs import DurationS, Line, Name, Request

MAX_PARTS = 1000
YEARS = range(2000, 2200)


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        moment = None
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise ValueError("must be a time with its zone, such as 2030-01-31T09:00Z or 2030-01-31T09:00+01:00")
    if moment.year not in YEARS:
        raise ValueError(f"must be in the years {YEARS[0]} to {YEARS[-1]}")
    return moment


Moment = Annotated[datetime, BeforeValidator(_moment)]


class NewBooking(Request):
    user: Line | None = Field(None, description="Who it is for. Give this, `project` or `maintenance`.")
    project: Line | None = None
    maintenance: StrictBool = Field(False, description="It is for nobody: its nodes are drained in time for it.")
    whole_pool: Name | None = Field(None, description="For maintenance, in place of `nodes`: the name of a pool.")
    nodes: list[Name] = Field([], max_length=MAX_PARTS, description="Whole nodes, with their GPUs.")
    gpus: list[Line] = Field([], max_length=MAX_PARTS, description="Each a UUID, `NODE:NUMBER` or `NODE:UUID`.")
    starts_at: Moment | None = Field(None, description="By default, now.")
    ends_at: Moment | None = Field(None, description="Give this or `duration_s`.")
    duration_s: DurationS | None = None
    note: Line = ""
