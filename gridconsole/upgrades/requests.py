from typing import Annotated

from pydantic import Field, StrictInt

from gridconsole.ui.inputs import DurationS, Name, Request, Text, at_least_s

MOST_AT_A_TIME = 200


class NewRollout(Request):
    nodes: Text | None = Field(None, description="A host range. By default, every node that has another build.")
    pool: Name | None = Field(None, description="Only nodes of this pool.")
    at_a_time: StrictInt = Field(5, ge=1, le=MOST_AT_A_TIME)
    timeout_s: Annotated[DurationS, at_least_s(30)] = Field(
        600, description="How long a node has to come back upgraded."
    )
