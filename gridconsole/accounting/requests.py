"""What may be asked of the reports."""

from datetime import datetime
from typing import Annotated, Self, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from gridconsole.accounting.periods import FIRST_YEAR, LAST_YEAR
from gridconsole.client.accounting import Step, Topic
from gridconsole.ledger.requests import Moment, Zone
from gridconsole.policy.document import Rate
from gridconsole.ui.inputs import Line, Request, Text

MAX_ROWS = 100_000
MAX_FIELDS = 20_000
TOPICS: tuple[Topic, ...] = get_args(Topic)


def _in_range(moment: datetime | None) -> datetime | None:
    if moment and not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise ValueError(f"must be in the years {FIRST_YEAR} to {LAST_YEAR}")
    return moment


When = Annotated[Moment, AfterValidator(_in_range)]
Label = Annotated[Text, Field(max_length=1000)]  # A log's names may hold anything.


class Filters(Request):
    dataset: Line = Field("", description="By default, the console's own pools.")
    pool: Label = Field("", description="One pool, or one cluster of a dataset. By default, all together.")
    since: When = Field(None, description="A day or a time. With no offset, it is in `zone`.")
    until: When = Field(None, description="Likewise, and not included.")
    zone: Zone | None = Field(None, description="Where days begin. By default a dataset's own, or else UTC.")
    step: Step | None = Field(None, description="Of what is shown over time. By default, it suits the period.")
    queue: Label = ""
    project: Label = ""
    user: Label = ""
    version: int | None = Field(None, ge=1, le=10**9, description="Compare before and after this policy version.")
    split: When = Field(None, description="Or, before and after this time.")
    other_since: When = Field(None, description="Or, the period with another.")
    other_until: When = None

    @model_validator(mode="after")
    def _one_comparison(self) -> Self:
        if sum(map(bool, (self.version, self.split, self.other_since or self.other_until))) > 1:
            raise ValueError("may compare by only one of version, split, and other_since with other_until")
        return self


class ReportQuery(Filters):
    sections: Line = Field("", description=f"`all`, or some of {', '.join(TOPICS)}, with commas between.")
    limit: int = Field(1000, ge=0, le=MAX_ROWS, description="The most rows of each table.")

    @field_validator("sections")
    @classmethod
    def _are_topics(cls, text: str) -> str:
        if text and not set(text.split(",")) <= {*TOPICS, "all"}:
            raise ValueError(f"must be all, or some of {', '.join(TOPICS)}, with commas between")
        return text

    @property
    def topics(self) -> list[Topic]:
        return [topic for topic in TOPICS if {topic, "all"} & set(self.sections.split(","))]


class TableQuery(Filters):
    table: Line = Field(description="Its `name` in the report, such as `usage-by-user`.")


class TermsChange(Request):
    """What is left out stays as it is."""

    fields_of_study: Annotated[dict[Label, Line], Field(max_length=MAX_FIELDS)] = Field(
        {}, description="By project. Other projects keep theirs, and empty text takes one away."
    )
    units_per_core_hour: Rate | None = Field(None, description="For jobs whose charge the log does not give.")
    units_per_gpu_hour: Rate | None = None
