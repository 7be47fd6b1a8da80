import time
from datetime import date, datetime
from http import HTTPStatus
from typing import Any

from django.contrib.auth import authenticate
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema, Status
from ninja.security import HttpBearer

from gridconsole.accounts import audit, links, projects, services, tokens
from gridconsole.accounts.allocation import AllocationState, day_of
from gridconsole.accounts.models import ApiToken, Identity, Project, Role, SiteSettings, User
from gridconsole.accounts.permissions import signed_in
from gridconsole.accounts.requests import (
    Credentials,
    NewLink,
    NewProject,
    NewToken,
    NewUser,
    PasswordChange,
    ProjectChange,
    SettingsChange,
    UserChange,
)
from gridconsole.accounts.secrets import bearer
from gridconsole.accounts.sign_on import identities, terms
from gridconsole.ui.refusals import Refusal
from gridconsole.ui.rest import Page, Paging

router = Router(tags=["Accounts"])


class TokenAuth(HttpBearer):
    """A browser's session also serves, but only for reading, so that no other site can act through it."""

    def __call__(self, request: HttpRequest) -> User | None:
        if authorization := request.headers.get("Authorization"):
            return self.authenticate(request, bearer(authorization))
        return request.user if request.method == "GET" and isinstance(request.user, User) else None

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := tokens.user_with_token(token):
            request.user = user
        elif tokens.is_lapsed_token(token):
            raise Refusal(terms.why_lapsed(), HTTPStatus.UNAUTHORIZED)
        return user


class UserOut(Schema):
    name: str = Field(validation_alias="username")
    role: Role
    pools: list[str] | None = Field(
        validation_alias="role_pool_names", description="The only pools in which the role holds. Null for all."
    )
    unix_account: str
    is_active: bool
    last_login: datetime | None


class PasswordLinkOut(Schema):
    password_link: str


class NewUserOut(UserOut, PasswordLinkOut):
    @staticmethod
    def resolve_password_link(user: User) -> str:
        return links.SET_PASSWORD.url_for(user)


class IdentityOut(Schema):
    id: int
    issuer: str
    subject: str
    name: str = Field(description="What the provider last called them.")
    email: str
    user: str | None = Field(None, validation_alias="user.username", description="Null while they wait for an admin.")
    obstacle: str = Field(description="Why they are waiting.")
    seen_at: datetime | None
    access_ends_at: datetime | None = Field(
        None, validation_alias="user.access_ends_at", description="When their tokens stop, unless they sign in again."
    )


class ProjectOut(Schema):
    name: str
    members: list[str]
    field_of_study: str
    allocation_units: int | None
    allocation_starts_on: date | None
    allocation_ends_on: date | None
    used_units: float = Field(description="Since the allocation's first day, or ever if there is none.")
    left_units: float | None
    state: AllocationState = Field(description="New work is held while it is `exhausted`, `upcoming` or `ended`.")
    notice: str = Field(description="Why new work is held, or soon will be.")

    @staticmethod
    def resolve_left_units(project: Project) -> float | None:
        return project.allocation.left_units if project.allocation else None

    @staticmethod
    def resolve_state(project: Project) -> AllocationState:
        return project.allocation.state(day_of(time.time())) if project.allocation else "active"

    @staticmethod
    def resolve_notice(project: Project) -> str:
        return project.allocation.notice(day_of(time.time())) if project.allocation else ""

    @staticmethod
    def resolve_members(project: Project) -> list[str]:
        return [member.username for member in project.members.all()]


class TokenOut(Schema):
    id: int
    user: str = Field(validation_alias="user.username")
    label: str
    created_at: datetime
    last_used_at: datetime | None


class NewTokenOut(Schema):
    id: int
    token: str


class SettingsOut(Schema):
    map_by_same_name: bool


class AuditOut(Schema):
    at: datetime
    actor: str
    action: str
    kind: str
    target: str
    detail: str


class AuditQuery(Paging):
    q: str = Field("", max_length=200)


def _issued(token: ApiToken, secret: str) -> Status[dict[str, Any]]:
    return Status(201, {"id": token.id, "token": secret})


@router.post("/login", auth=None, response={201: NewTokenOut})
def login(request: HttpRequest, body: Credentials) -> Status[dict[str, Any]]:
    """Exchanges a name and password for a new API token. It is throttled like the sign-in page."""
    user = authenticate(request, username=body.name, password=body.password)
    if not isinstance(user, User):
        raise Refusal("The name or the password is wrong.", HTTPStatus.UNAUTHORIZED)
    if user.has_lapsed:
        raise Refusal(terms.why_lapsed(), HTTPStatus.UNAUTHORIZED)
    return _issued(*tokens.create_token(user, body))


@router.get("/me", response=UserOut)
def me(request: HttpRequest) -> User:
    return signed_in(request)


@router.post("/me/password", response={204: None})
def change_password(request: HttpRequest, body: PasswordChange) -> None:
    services.change_password(signed_in(request), body)


@router.get("/users", response=Page[UserOut])
def list_users(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    return paging.of(services.all_users(signed_in(request)))


@router.post("/users", response={201: NewUserOut})
def add_user(request: HttpRequest, body: NewUser) -> User:
    return services.add_user(signed_in(request), body)


@router.patch("/users/{name}", response=UserOut)
def change_user(request: HttpRequest, name: str, body: UserChange) -> User:
    """Only the fields given are changed."""
    return services.change_user(signed_in(request), name, body)


@router.post("/users/{name}/password-link", response={201: PasswordLinkOut})
def password_link(request: HttpRequest, name: str) -> dict[str, str]:
    return {"password_link": services.password_link(signed_in(request), name)}


@router.get("/identities", response=Page[IdentityOut])
def list_identities(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """People at the single sign-on provider: those with an account, and those waiting for an admin."""
    return paging.of(identities.listed(signed_in(request)))


@router.post("/identities", response={201: IdentityOut})
def link_identity(request: HttpRequest, body: NewLink) -> Identity:
    """Lets that person sign in to the account, and removes its password. They need not have tried to yet."""
    return identities.link(signed_in(request), body)


@router.delete("/identities/{int:identity_id}", response={204: None})
def remove_identity(request: HttpRequest, identity_id: int) -> None:
    """If it is linked, the account's sessions end and its tokens are revoked."""
    identities.remove(signed_in(request), identity_id)


@router.get("/projects", response=Page[ProjectOut])
def list_projects(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Your own; for an admin, all."""
    return paging.of(projects.projects_for(signed_in(request)))


@router.post("/projects", response={201: ProjectOut})
def add_project(request: HttpRequest, body: NewProject) -> Project:
    return projects.add_project(signed_in(request), body)


@router.get("/projects/{name}", response=ProjectOut)
def get_project(request: HttpRequest, name: str) -> Project:
    """For its members and admins."""
    return projects.visible_project(signed_in(request), name)


@router.patch("/projects/{name}", response=ProjectOut)
def change_project(request: HttpRequest, name: str, body: ProjectChange) -> Project:
    """Only the fields given are changed. `members` replaces them all."""
    return projects.change_project(signed_in(request), name, body)


@router.delete("/projects/{name}", response={204: None})
def remove_project(request: HttpRequest, name: str) -> None:
    """Refused if a job or a booking names it."""
    projects.remove_project(signed_in(request), name)


@router.get("/settings", response=SettingsOut)
def get_settings(request: HttpRequest) -> SiteSettings:
    return services.site_settings(signed_in(request))


@router.patch("/settings", response=SettingsOut)
def change_settings(request: HttpRequest, body: SettingsChange) -> SiteSettings:
    return services.change_settings(signed_in(request), body)


@router.get("/tokens", response=Page[TokenOut])
def list_tokens(request: HttpRequest, paging: Query[Paging]) -> dict[str, Any]:
    """Your own; for an admin, everyone's."""
    return paging.of(tokens.tokens_for(signed_in(request)))


@router.post("/tokens", response={201: NewTokenOut})
def create_token(request: HttpRequest, body: NewToken = NewToken()) -> Status[dict[str, Any]]:
    return _issued(*tokens.create_token(signed_in(request), body))


@router.delete("/tokens/{int:token_id}", response={204: None})
def revoke_token(request: HttpRequest, token_id: int) -> None:
    tokens.revoke_token(signed_in(request), token_id)


@router.get("/audit", response=Page[AuditOut])
def audit_trail(request: HttpRequest, query: Query[AuditQuery]) -> dict[str, Any]:
    return query.of(audit.search(signed_in(request), query.q))
