from datetime import datetime
from typing import Any

from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from gridconsole.accounts.permissions import signed_in
from gridconsole.pools import enrolment
from gridconsole.pools.join_inputs import JoinAnswers, NewJoinLines
from gridconsole.pools.join_lines import join_lines
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Pools and nodes"])


class JoinTokenOut(Schema):
    id: int
    pool: str = Field(validation_alias="pool.name")
    node_name: str
    readmits: bool
    created_by: str
    expires_at: datetime


class NewJoinTokenOut(Schema):
    id: int
    token: str
    join_line: str = Field(description="For a shell. It installs the agent and runs it in the foreground.")
    systemd: str = Field(description="For a root shell. It writes the unit and the token's file, and starts the unit.")
    systemd_unit: str = Field(description="The unit alone. It reads the token from a file that it names.")
    cloud_init: str = Field(description="A cloud-config that does what `systemd` does.")
    powershell: str = Field(description="For an administrator's PowerShell on Windows. It installs a service.")
    expires_at: datetime


class JoinRequestOut(Schema):
    id: int
    node: str = Field(validation_alias="node.name")
    node_is_online: bool = Field(validation_alias="node.online")
    address: str
    created_at: datetime


class AnsweredOut(Schema):
    nodes: list[str] = Field(description="The name that each request was for. Those no longer open are left out.")


@router.post("/pools/{name}/join-tokens", response={201: NewJoinTokenOut})
def create_join_token(request: HttpRequest, name: str, body: NewJoinLines = NewJoinLines()) -> dict[str, Any]:
    token, secret = enrolment.create_join_token(signed_in(request), name, body)
    lines = join_lines(secret, body.as_allowed_in(token.pool))
    return {"id": token.id, "token": secret, "expires_at": token.expires_at, **lines._asdict()}


@router.get("/join-tokens", response=Page[JoinTokenOut])
def list_join_tokens(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of(enrolment.join_tokens(signed_in(request)))


@router.delete("/join-tokens/{int:token_id}", response={204: None})
def revoke_join_token(request: HttpRequest, token_id: int) -> None:
    enrolment.revoke_join_token(signed_in(request), token_id)


@router.get("/join-requests", response=Page[JoinRequestOut])
def list_join_requests(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Machines that want an existing node's name."""
    return paging.of(enrolment.join_requests(signed_in(request)))


@router.post("/join-requests/{int:request_id}/approve", response={204: None})
def approve_join_request(request: HttpRequest, request_id: int) -> None:
    enrolment.answer_join_request(signed_in(request), request_id, approve=True)


@router.post("/join-requests/{int:request_id}/deny", response={204: None})
def deny_join_request(request: HttpRequest, request_id: int) -> None:
    enrolment.answer_join_request(signed_in(request), request_id, approve=False)


@router.post("/join-requests/approve", response=AnsweredOut)
def approve_join_requests(request: HttpRequest, body: JoinAnswers) -> dict[str, Any]:
    """Many at once, of which no two may want the same name."""
    return {"nodes": enrolment.answer_join_requests(signed_in(request), body, approve=True)}


@router.post("/join-requests/deny", response=AnsweredOut)
def deny_join_requests(request: HttpRequest, body: JoinAnswers) -> dict[str, Any]:
    return {"nodes": enrolment.answer_join_requests(signed_in(request), body, approve=False)}
