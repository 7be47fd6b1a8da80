from pydantic import Field, StrictBool

from gridconsole.pools.models import Pool
from gridconsole.ui.inputs import DurationS, Line, Name, NodeAttributes, Request, Text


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


class Join(Request):
    name: Name
    token: Text
