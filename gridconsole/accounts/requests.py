from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool, StrictStr

from gridconsole.accounts.models import Role
from gridconsole.ui.inputs import Line, Name, Request, Text, matching


def _not_root(name: str) -> str:
    if name == "root":
        raise ValueError("must not be root: jobs never run as root")
    return name


_ACCOUNT_NAME = r"\w[\w.@-]{0,99}"
Username = Annotated[StrictStr, matching(f"(?a){_ACCOUNT_NAME}", "1 to 100 letters, digits and . _ @ -")]
UnixAccount = Annotated[
    StrictStr, matching(f"(?a)({_ACCOUNT_NAME})?", "the name of a Unix account"), AfterValidator(_not_root)
]
Members = Annotated[list[Line], Field(max_length=10_000, fail_fast=True, description="Users' names.")]
Password = Annotated[Text, Field(max_length=1000)]


class NewUser(Request):
    name: Username
    role: Role = Role.USER
    unix_account: UnixAccount = ""


class UserChange(Request):
    role: Role = Role.USER
    unix_account: UnixAccount = ""
    is_active: StrictBool = True


class NewProject(Request):
    name: Name
    members: Members = []


class ProjectChange(Request):
    members: Members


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
