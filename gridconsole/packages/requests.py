"""What may be asked of packages."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, StrictStr

from gridconsole.storage.requests import Digest
from gridconsole.ui.inputs import DurationS, Line, Name, Request, Text, at_least_s, matching

SCHEMES = ("https", "http", "ssh", "git", "file")
_AS_FOR_SCP = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)[^@\s]+")


def _url(text: str) -> str:
    """No message here repeats any of it, since it may hold a password."""
    url = text.strip()
    if not url.isprintable():
        raise ValueError("must be one line, without control characters")
    if url.startswith("/") or _AS_FOR_SCP.fullmatch(url):
        return url
    try:
        parts = urlsplit(url)
        is_known = url.startswith(tuple(f"{scheme}://" for scheme in SCHEMES)) and parts.port != 0
    except ValueError:
        is_known = False
    if not is_known or (parts.scheme != "file" and not re.match(r"[\w:]", parts.hostname or "")):
        raise ValueError("must be an https, http, ssh, git or file URL, USER@HOST:PATH, or an absolute path")
    if "?" in url or "#" in url or (parts.scheme != "file" and "@" in parts.path):
        raise ValueError("must have no ? or #, and no @ after its host. In a password, write / as %2F, ? as %3F")
    if parts.password is not None and not parts.scheme.startswith("http"):
        raise ValueError("can have a password only with https or http")
    return url


def _folder(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError("must be inside the repository")
    return "/".join(parts)


Label = Annotated[
    StrictStr,
    matching(r"(?a)[^\W_][\w.+-]{0,99}", "1 to 100 letters, digits and . _ + -, starting with a letter or digit"),
]


class Named(Request):
    name: Name


class NewVersion(Request):
    digest: Digest = Field(description="Of a tar or zip archive that you have uploaded.")
    version: Label | None = Field(None, description="By default, the next whole number.")
    unwrap: StrictBool = Field(True, description="An archive of one folder, other than `bin`, gives its contents.")


class PackageChange(Request):
    description: Line = ""
    project: Line | None = Field(None, description="One of the owner's, for `used_by` and `published_by` to mean.")
    used_by: Literal["owner", "project", "everyone"] = "owner"
    published_by: Literal["owner", "project"] = "owner"
    on_every_node: StrictBool = Field(False, description="Nodes fetch it before any job has asked for it.")


class Watch(Request):
    url: Annotated[Text, Field(max_length=2000), AfterValidator(_url)] = Field(
        description="A user and password in it are stored apart, and never shown."
    )
    ref: Annotated[StrictStr, matching(r"(\w[\w./+-]{0,199})?", "the name of a branch or a tag")] = Field(
        "", description="A branch or a tag. By default, the repository's default branch."
    )
    folder: Annotated[Line, AfterValidator(_folder)] = Field("", description="Publish only this part of it.")
    every_s: Annotated[DurationS, at_least_s(10)] = 60
