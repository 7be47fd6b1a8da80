"""What may be asked of a replay."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from gridconsole.ledger.requests import Moment
from gridconsole.policy.requests import PolicyParts
from gridconsole.ui.inputs import Line, Request, Text
from gridconsole.ui.refusals import Refusal
from gridconsole.whatif.machine import MAX_CPUS, MAX_GPUS_IN_A_BAG, NodeGroup

MAX_GROUPS = 100
Groups = Annotated[list[NodeGroup], Field(max_length=MAX_GROUPS)]


class NewReplay(Request):
    """The draft is the current policy on the current hardware, but for what is given here."""

    dataset: Line = ""
    pool: Line = ""
    since: Moment = Field(None, description="Of submission. With no offset, it is in a dataset's zone, or else UTC.")
    until: Moment = Field(None, description="Not included. With neither: all of a dataset, or a pool's last 30 days.")
    base: Literal["current", "default"] = Field("current", description="The policy to start from, or a new pool's.")
    file: Text | None = Field(None, description="A policy file's text, to start from in place of `base`.")
    policy: PolicyParts = Field(PolicyParts(), description="The keys to replace in that. A list is replaced whole.")
    reroute: StrictBool = Field(False, description="Place every job of the draft as if it had named no queue.")
    cpus: Annotated[StrictInt, Field(ge=1, le=MAX_CPUS)] | None = Field(
        None, description="Hardware that is only this many cores, which any job may take in any number."
    )
    gpus: Annotated[StrictInt, Field(ge=0, le=MAX_GPUS_IN_A_BAG)] | None = Field(
        None, description="With `cpus`. By default, as many as there are now."
    )
    nodes: Groups = Field([], description="Hardware in place of the current.")
    add_nodes: Groups = Field([], description="Hardware as well as the current.")
    note: Line = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.dataset) == bool(self.pool):
            raise Refusal({"dataset": "give either a dataset or a pool"})
        if self.gpus is not None and not self.cpus:
            raise Refusal({"gpus": "goes with a number of cores"})
        if self.cpus and (self.nodes or self.add_nodes):
            raise Refusal({"cpus": "give either a number of cores or groups of nodes"})
        if self.nodes and self.add_nodes:
            raise Refusal({"add_nodes": "give either nodes to add or nodes in place of the current"})
        return self
