"""What is valid in asking for join lines, and in answering machines that wait."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictInt

from gridconsole.pools.models import Pool
from gridconsole.pools.requests import NewJoinToken
from gridconsole.ui.inputs import Request

MOST_ANSWERS = 10_000
SCALER = "elastic scaler"  # It makes tokens too. No user can have this name.


class NewJoinLines(NewJoinToken):
    readmits: StrictBool = Field(False, description="Lets a wiped machine take back its offline node without asking.")
    monitor_only: StrictBool = Field(False, description="The lines start an agent that reports, and takes no jobs.")
    allow_upgrades: StrictBool = Field(False, description="The lines start an agent that the console may upgrade.")
    allow_scavenging: StrictBool = Field(
        False, description="With `monitor_only`, in a native pool: it takes jobs once a scavenging rule names it."
    )

    def as_allowed_in(self, pool: Pool) -> Self:
        """An agent can only monitor a node that another scheduler runs."""
        return self.model_copy(update={"monitor_only": True, "allow_scavenging": False}) if pool.is_bridged else self


class JoinAnswers(Request):
    ids: list[Annotated[StrictInt, Field(ge=1, le=2**62)]] = Field(min_length=1, max_length=MOST_ANSWERS)
