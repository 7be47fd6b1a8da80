from typing import Annotated, ClassVar, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from gridconsole.accounts.requests import Members
from gridconsole.pools.models import Pool
from gridconsole.ui.inputs import DurationS, Line, Name, NodeAttributes, Request, Text
from gridconsole.ui.refusals import Refusal

Watts = Annotated[StrictInt, Field(ge=0, le=1_000_000)]


class NewPool(Request):
    name: Name
    kind: Pool.Kind = Pool.Kind.NATIVE


class NewJoinToken(Request):
    expires_in_s: DurationS = 86400
    node_name: Name | None = Field(None, description="Makes the token good only once, for this name, even if taken.")


class Drain(Request):
    reason: Line = ""


class NodeChange(Request):
    """Only what is given is changed."""

    open_to_all: StrictBool = False
    labels: NodeAttributes = Field({}, description="Names to expression text. They replace all that it has.")


class NodeFilter(Request):
    pool: Text = ""
    state: Text = Field("", description="A node's state, or `down`, `busy`, `idle` or `spare`.")
    q: Text = Field("", description="Part of a name, or a host range.")
    where: Text = Field("", description='An expression on labels and attributes, such as `Rack == "r12"`.')


class OnNodes(Request):
    action: ClassVar[str]

    nodes: Text | None = Field(None, description="A host range such as `gpu[01-16],login1`. Every name must exist.")
    filter: NodeFilter | None = Field(None, description="In place of `nodes`. An empty one matches every node.")

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        if (self.nodes is None) == (self.filter is None):
            raise Refusal({"nodes": "give either nodes or a filter"})
        return self


class DrainNodes(OnNodes):
    action = "drain"
    reason: Line = ""


class ResumeNodes(OnNodes):
    action = "resume"


class EvictNodes(OnNodes):
    action = "evict"
    reason: Line = ""
    drain: StrictBool = Field(True, description="Otherwise the tasks may start again on the same nodes.")


class LabelNodes(OnNodes):
    action = "label"
    labels: NodeAttributes = Field({}, description="Names to expression text. Other labels are kept.")
    remove: list[Line] = Field([], max_length=1000, description="Names of labels.")

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.labels or self.remove):
            raise Refusal({"labels": "give a label to set, or one to remove"})
        return self


class MoveNodes(OnNodes):
    action = "move"
    pool: Name = Field(description="Where they are to go.")
    evict: StrictBool = Field(False, description="Otherwise each waits for its tasks to end.")


class RetireNodes(OnNodes):
    action = "retire"
    reason: Line = ""


class BenchmarkNodes(OnNodes):
    action = "benchmark"


class DeclarePower(OnNodes):
    action = "power"
    idle_power_w: Watts | None
    busy_power_w: Watts | None

    @model_validator(mode="after")
    def _is_a_span(self) -> Self:
        idle, busy = self.idle_power_w, self.busy_power_w
        if (idle is None) != (busy is None):
            raise Refusal({"idle_power_w" if idle is None else "busy_power_w": "give both idle and busy, or neither"})
        if (busy or 0) < (idle or 0):
            raise Refusal({"busy_power_w": "must be at least the idle power"})
        return self


class Join(Request):
    name: Name
    token: Text


class Visibility(Request):
    restricted: StrictBool = Field(description="Otherwise everyone sees the pool, whoever is named.")
    users: Members = []
    projects: Annotated[list[Line], Field(max_length=10_000, fail_fast=True)] = Field(
        [], description="Their members see it."
    )
