import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StrictStr

from gridconsole.accounts.models import Role
from gridconsole.ui.inputs import Line, Name, Request, Text, matching

_YEARS = range(2000, 2200)
SUBJECT_PATTERN = re.compile("[ -~]{1,255}")  # As OpenID Connect limits it.


def _not_root(name: str) -> str:
    if name == "root":
        raise ValueError("must not be root: jobs never run as root")
    return name


def _day(value: object) -> date:
    try:
        day = value if type(value) is date else date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("must be a date, such as 2030-01-31") from None
    if day.year not in _YEARS:
        raise ValueError(f"must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    return day


Day = Annotated[date, BeforeValidator(_day)]
_ACCOUNT_NAME = r"\w[\w.@-]{0,99}"
Username = Annotated[StrictStr, matching(f"(?a){_ACCOUNT_NAME}", "1 to 100 letters, digits and . _ @ -")]
UnixAccount = Annotated[
    StrictStr, matching(f"(?a)({_ACCOUNT_NAME})?", "the name of a Unix account"), AfterValidator(_not_root)
]
Members = Annotated[list[Line], Field(max_length=10_000, fail_fast=True, description="Users' names.")]
RolePools = Annotated[
    Annotated[list[Name], Field(max_length=1000, fail_fast=True)] | None,
    Field(description="The only pools in which the role holds. Null for the whole console; empty for none."),
]
Password = Annotated[Text, Field(max_length=1000)]


class NewUser(Request):
    name: Username
    role: Role = Role.USER
    pools: RolePools = None
    unix_account: UnixAccount = ""


class UserChange(Request):
    role: Role = Role.USER
    pools: RolePools = None
    unix_account: UnixAccount = ""
    is_active: StrictBool = True


class NewLink(Request):
    user: Username
    subject: Annotated[StrictStr, matching(SUBJECT_PATTERN.pattern, "1 to 255 printable ASCII characters")] = Field(
        description="The `sub` claim that the provider gives this person."
    )


class ProjectChange(Request):
    members: Members = []
    field_of_study: Line = ""
    allocation_units: Annotated[StrictInt, Field(ge=0, le=10**12)] | None = Field(
        None, description="The service units that it may use, in all pools together. Null for no limit."
    )
    allocation_starts_on: Day | None = Field(None, description="Usage counts from this day, in UTC. By default, today.")
    allocation_ends_on: Day | None = Field(None, description="Its last day. Null for none.")


class NewProject(ProjectChange):
    name: Name


class SettingsChange(Request):
    map_by_same_name: StrictBool


class NewToken(Request):
    label: Line = ""


class Credentials(NewToken):
    name: Line
    password: Password


class PasswordChange(Request):
    current_password: Password = ""
    password: Password
